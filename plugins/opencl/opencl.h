/* What the files of the OpenCL driver share. */
#ifndef MIAI_OPENCL_OPENCL_H
#define MIAI_OPENCL_OPENCL_H

#include "gpu/driver.h"
#include "opencl/loader.h"

#include <pthread.h>
#include <stdatomic.h>

struct gpu_context {
    const miai_host *host;
    cl_device_id device;
    cl_context context;
    cl_command_queue mapping_queue;
    const char *build_options;
    atomic_bool used_library;
};

struct gpu_buffer {
    const gpu_context *owner;
    cl_mem memory;
    cl_mem pinned; /* for an input or output buffer: host memory that stays mapped */
    void *host_memory;
};

struct gpu_kernel {
    cl_program program;
    cl_kernel kernel;
    pthread_mutex_t lock; /* held from setting the arguments until the kernel is enqueued */
};

/* A command's part in timing. A launch lasts from the start of one command to the end of the same or a later one. */
typedef enum command_role {
    COMMAND_UNTIMED = 0,
    COMMAND_STARTS_LAUNCH = 1,
    COMMAND_ENDS_LAUNCH = 2,
    COMMAND_IS_LAUNCH = COMMAND_STARTS_LAUNCH | COMMAND_ENDS_LAUNCH
} command_role;

/* The most commands that one call of the driver's table keeps. */
#define OPENCL_COMMANDS_PER_CALL 3

struct gpu_queue {
    gpu_context *owner;
    cl_command_queue plain;
    cl_command_queue profiling; /* created on first use, because profiling slows some drivers */
    cl_command_queue current;
    cl_event *events; /* of each command of the run, since only its own event need tell that a command was aborted */
    command_role *roles;
    size_t command_count;
    size_t command_capacity;
};

/* Turns an OpenCL error code into a message about `action`, such as "compiling a kernel". CL_SUCCESS gives MIAI_OK. */
miai_status opencl_check(const miai_host *host, cl_int code, const char *action, miai_error *error);

/* All devices of all platforms, in the loader's order. Nothing else here may be called until this has succeeded. */
#define OPENCL_MAX_DEVICES 32
miai_status opencl_find_devices(const miai_host *host, cl_device_id *devices, size_t *count, miai_error *error);
miai_status opencl_list_devices(const miai_host *host, miai_device_info *const *infos, size_t capacity, size_t *count,
                                miai_error *error);
gpu_limits opencl_limits(cl_device_id device);
const char *opencl_build_options(cl_device_id device);

/* Fails if the device or its compiler is older than OpenCL 1.2. */
miai_status opencl_check_version(const miai_host *host, cl_device_id device, miai_error *error);

void opencl_warn_of_known_faults(const miai_host *host, cl_device_id device);

/* Why the device cannot be reproducible, by its own account, or NULL. */
const char *opencl_arithmetic_fault(cl_device_id device);

miai_status opencl_kernel_new(gpu_context *context, const char *name, const char *source, gpu_kernel **made,
                              size_t *work_group_size, miai_error *error);
void opencl_kernel_free(gpu_kernel *kernel);

miai_status opencl_buffer_new(gpu_context *context, size_t bytes, const void *content, gpu_buffer **made,
                              miai_error *error);
miai_status opencl_io_buffer_new(gpu_context *context, size_t bytes, gpu_buffer **made, void **host_memory,
                                 miai_error *error);
void opencl_buffer_free(gpu_buffer *buffer);
miai_status opencl_buffer_read(gpu_context *context, gpu_buffer *buffer, size_t bytes, void *to, miai_error *error);

miai_status opencl_queue_new(gpu_context *context, gpu_queue **made, miai_error *error);
void opencl_queue_free(gpu_queue *queue);
miai_status opencl_begin(gpu_queue *queue, bool timed, miai_error *error);
miai_status opencl_upload(gpu_queue *queue, gpu_buffer *io_buffer, size_t bytes, miai_error *error);
miai_status opencl_dispatch(gpu_queue *queue, const gpu_dispatch *work, miai_error *error);
miai_status opencl_download(gpu_queue *queue, gpu_buffer *io_buffer, size_t bytes, miai_error *error);
miai_status opencl_commit(gpu_queue *queue, miai_error *error);
miai_status opencl_wait(gpu_queue *queue, double *seconds, miai_error *error);

/* Call the first before enqueuing, and the second with each command's event, or NULL if it was not enqueued. */
miai_status opencl_reserve_commands(gpu_queue *queue, miai_error *error);
void opencl_keep_command(gpu_queue *queue, cl_event event, command_role role);

/* Waits for the last of these commands of one queue. Returns the error of the first that was aborted. */
cl_int opencl_await(const cl_event *events, size_t count);

miai_status opencl_clblast_load(gpu_context *context, const gpu_gemm_shape *shape, miai_error *error);
miai_status opencl_clblast_gemm(gpu_queue *queue, const gpu_gemm_shape *shape, gpu_buffer *const buffers[3],
                                miai_error *error);

/* Releases the programs that CLBlast has cached, which keep the context alive. */
void opencl_clblast_close(gpu_context *context);

#endif
