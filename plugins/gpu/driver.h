/*
 * What plugins/gpu needs from a device API. A GPU backend is one implementation of this table, a prelude that defines
 * the kernel dialect (kernels/README.md), and a miai_backend whose slots are those of gpu.h.
 */
#ifndef MIAI_GPU_DRIVER_H
#define MIAI_GPU_DRIVER_H

#include <miai/backend.h>

#define GPU_MAX_BUFFERS 24     /* arguments of one kernel; Metal allows 31 */
#define GPU_MAX_PARAMETERS 192 /* 32-bit words; with the buffers, within OpenCL's 1024 bytes of arguments */

/* Each driver defines these for itself. */
typedef struct gpu_context gpu_context;
typedef struct gpu_buffer gpu_buffer;
typedef struct gpu_kernel gpu_kernel;
typedef struct gpu_queue gpu_queue;

/* What stands behind the dialect's MATRIX macros. */
typedef enum gpu_matrix_unit {
    GPU_NO_MATRIX_UNIT,
    GPU_SIMD_MATRICES, /* float16 or float32 operands, at the speed of ordinary arithmetic */
    GPU_TENSOR_CORES   /* float16 operands, many times faster */
} gpu_matrix_unit;

/* The capabilities that a device reports. */
typedef struct gpu_limits {
    size_t max_work_group_size;
    size_t local_memory_bytes; /* for one work-group's LOCAL_ARRAYs */
    size_t local_buffer_bytes; /* for its LOCAL_BUFFER, if it has no arrays */
    size_t compute_units;      /* how many work-groups it takes to give each core one */
    size_t buffer_bytes;
    size_t widest_vector;    /* the most floats in a vector type of the language */
    size_t native_vector;    /* the floats in a hardware vector */
    bool is_cpu;             /* work-groups run as loops and local memory is just cache, so defaults differ */
    bool has_many_registers; /* a thread may have about 250 of 32 bits; otherwise count on 128 */
    bool has_int64;
    bool has_bitwise_reductions; /* if false, the backend declines them and the core lowers them */
    bool has_shuffles;           /* each 32 threads of a work-group are a sub-group, with SHUFFLE_XOR */
    gpu_matrix_unit matrix_unit;
} gpu_limits;

typedef struct gpu_dispatch {
    gpu_kernel *kernel;
    gpu_buffer *const *buffers; /* arguments 0 to buffer_count - 1; the parameters are the next one */
    size_t buffer_count;
    const uint32_t *parameters;
    size_t parameter_count; /* at least 1 */
    size_t groups[3];
    size_t work_group_size[3];
    size_t local_bytes; /* of the kernel's LOCAL_BUFFER, or 0. The source has the same number as LOCAL_BYTES */
} gpu_dispatch;

/* A batched GEMM, C[m, n] = A[m, k] B[k, n], on row-major matrices. Offsets and strides count elements. */
typedef struct gpu_gemm_shape {
    size_t batch;
    size_t m;
    size_t n;
    size_t k;
    size_t offset[3]; /* these three arrays are indexed by A, B, C */
    size_t row_stride[3];
    size_t batch_stride[3];
    bool is_f16; /* A and B are float16, not float32. The sums and C are always float32 */
} gpu_gemm_shape;

/* Host memory that the device copies to and from directly. */
typedef struct gpu_pinned_memory {
    void *(*allocate)(gpu_context *context, size_t bytes); /* NULL on failure */
    void (*deallocate)(gpu_context *context, void *memory);
    bool (*contains)(gpu_context *context, const void *memory, size_t bytes);

    /*
     * These stand in for the driver's own, and may be called several times in a run. They copy a part of a buffer, from
     * or to pinned memory or the buffer's host memory.
     */
    miai_status (*upload)(gpu_queue *queue, gpu_buffer *io_buffer, size_t offset, const void *from, size_t bytes,
                          miai_error *error);
    miai_status (*download)(gpu_queue *queue, gpu_buffer *io_buffer, size_t offset, void *to, size_t bytes,
                            miai_error *error);
} gpu_pinned_memory;

/* Any thread may call any function at any time, except that a queue has one caller at a time. */
typedef struct gpu_driver {
    const char *prelude;
    const char *matrix_prelude; /* added for kernels that use the matrix unit; NULL if no device has one */

    void (*close)(gpu_context *context);

    /*
     * `source` starts with the prelude and defines one kernel, called `name`. `work_group_size` receives the largest
     * work-group that the kernel can run with.
     */
    miai_status (*kernel_new)(gpu_context *context, const char *name, const char *source, gpu_kernel **kernel,
                              size_t *work_group_size, miai_error *error);
    void (*kernel_free)(gpu_kernel *kernel);

    /* If `content` is not NULL, it fills the buffer, and kernels only read the buffer. */
    miai_status (*buffer_new)(gpu_context *context, size_t bytes, const void *content, gpu_buffer **buffer,
                              miai_error *error);

    /* Creates a buffer for a run's inputs or outputs, with the host memory that `upload` and `download` use. */
    miai_status (*io_buffer_new)(gpu_context *context, size_t bytes, gpu_buffer **buffer, void **host_memory,
                                 miai_error *error);
    void (*buffer_free)(gpu_buffer *buffer);

    /* Copies the start of a buffer that no run is writing, and returns when that is done. */
    miai_status (*buffer_read)(gpu_context *context, gpu_buffer *buffer, size_t bytes, void *to, miai_error *error);

    miai_status (*queue_new)(gpu_context *context, gpu_queue **queue, miai_error *error);
    void (*queue_free)(gpu_queue *queue);

    /* A run is: begin, upload, any dispatches and library calls, download, commit, wait. Work is done in order, and
     * a transfer of nothing is left out. After a `begin` that succeeded `wait` is always called, even if a call in
     * between failed. */
    miai_status (*begin)(gpu_queue *queue, bool timed, miai_error *error);
    miai_status (*upload)(gpu_queue *queue, gpu_buffer *io_buffer, size_t bytes, miai_error *error);
    miai_status (*dispatch)(gpu_queue *queue, const gpu_dispatch *work, miai_error *error);
    miai_status (*download)(gpu_queue *queue, gpu_buffer *io_buffer, size_t bytes, miai_error *error);
    miai_status (*commit)(gpu_queue *queue, miai_error *error);

    /* `seconds` is NULL, or after a timed run receives the device's time for each dispatch and library call. */
    miai_status (*wait)(gpu_queue *queue, double *seconds, miai_error *error);

    const gpu_pinned_memory *pinned; /* NULL if the driver offers none */

    /* A library's GEMM, which the tuner compares with miai's kernels. The name is NULL if there is no library. */
    const char *library_name;
    bool library_takes_f16;

    /* NULL, or called for each GEMM of a program. Fails with MIAI_ERROR_UNSUPPORTED if the library is absent or
     * declines. */
    miai_status (*library_load)(gpu_context *context, const gpu_gemm_shape *shape, miai_error *error);
    miai_status (*library_gemm)(gpu_queue *queue, const gpu_gemm_shape *shape, gpu_buffer *const buffers[3],
                                miai_error *error);
} gpu_driver;

#endif
