/* What the files of the CUDA driver share. */
#ifndef MIAI_CUDA_CONTEXT_H
#define MIAI_CUDA_CONTEXT_H

#include "cuda/calls.h"
#include "cuda/devices.h"

#include <pthread.h>

typedef struct pinned_block pinned_block;

struct gpu_context {
    const miai_host *host;
    cuda_device device;
    CUcontext primary;  /* the device's, which the application and other libraries may use too */
    CUstream transfers; /* for copies outside a run. The default stream would wait for the application's work */
    pthread_mutex_t pinned_lock;
    pinned_block *pinned;               /* what `cuda_pinned_new` has handed out */
    const cublaslt_functions *cublaslt; /* these two are NULL until a program needs them */
    cublasLtHandle_t cublaslt_handle;
};

struct gpu_buffer {
    const gpu_context *owner;
    CUdeviceptr address;
    void *host_memory; /* for an input or output buffer */
};

struct gpu_kernel {
    const gpu_context *owner;
    CUmodule module;
    CUfunction function;
};

static inline cuda_calls cuda_enter_context(const gpu_context *context) {
    return cuda_enter(context->host, context->primary);
}

static inline miai_status cuda_out_of_memory(const gpu_context *context, miai_error *error) {
    return context->host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
}

miai_status cuda_kernel_new(gpu_context *context, const char *name, const char *source, gpu_kernel **made,
                            size_t *work_group_size, miai_error *error);
void cuda_kernel_free(gpu_kernel *kernel);

miai_status cuda_buffer_new(gpu_context *context, size_t bytes, const void *content, gpu_buffer **made,
                            miai_error *error);
miai_status cuda_io_buffer_new(gpu_context *context, size_t bytes, gpu_buffer **made, void **host_memory,
                               miai_error *error);
void cuda_buffer_free(gpu_buffer *buffer);
miai_status cuda_buffer_read(gpu_context *context, gpu_buffer *buffer, size_t bytes, void *to, miai_error *error);

void *cuda_pinned_new(gpu_context *context, size_t bytes);
void cuda_pinned_free(gpu_context *context, void *memory);
bool cuda_is_pinned(gpu_context *context, const void *memory, size_t bytes);

miai_status cuda_queue_new(gpu_context *context, gpu_queue **made, miai_error *error);
void cuda_queue_free(gpu_queue *queue);
miai_status cuda_begin(gpu_queue *queue, bool timed, miai_error *error);
miai_status cuda_upload(gpu_queue *queue, gpu_buffer *io_buffer, size_t bytes, miai_error *error);
miai_status cuda_upload_part(gpu_queue *queue, gpu_buffer *io_buffer, size_t offset, const void *from, size_t bytes,
                             miai_error *error);
miai_status cuda_dispatch(gpu_queue *queue, const gpu_dispatch *work, miai_error *error);
miai_status cuda_library_gemm(gpu_queue *queue, const gpu_gemm_shape *shape, gpu_buffer *const buffers[3],
                              miai_error *error);
miai_status cuda_download(gpu_queue *queue, gpu_buffer *io_buffer, size_t bytes, miai_error *error);
miai_status cuda_download_part(gpu_queue *queue, gpu_buffer *io_buffer, size_t offset, void *to, size_t bytes,
                               miai_error *error);
miai_status cuda_commit(gpu_queue *queue, miai_error *error);
miai_status cuda_wait(gpu_queue *queue, double *seconds, miai_error *error);

#endif
