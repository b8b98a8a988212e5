/* The backend slots that all GPU drivers share. A driver adds only `list_devices` and `open`. */
#ifndef MIAI_GPU_GPU_H
#define MIAI_GPU_GPU_H

#include "gpu/driver.h"

/*
 * The last part of a driver's `open`: runs the known-answer test and fills `opened`. Takes ownership of `context`, even
 * on failure.
 */
miai_status gpu_open(const miai_host *host, const miai_open_args *args, const gpu_driver *driver, gpu_context *context,
                     const gpu_limits *limits, miai_opened *opened, miai_error *error);

extern const miai_option gpu_options[];

void gpu_close(void *opened);
bool gpu_supports(void *device, const miai_node *node);
miai_status gpu_compile(void *device, const miai_graph *graph, miai_compiled *compiled, miai_error *error);
void gpu_release(void *device, void *compiled);
miai_status gpu_submit(void *opened, const void *compiled, const miai_run_args *args, miai_error *error);
miai_status gpu_wait(void *opened, const void *compiled, const miai_run_args *args, miai_error *error);
void gpu_describe_step(const void *program, size_t index, miai_step *step);
miai_status gpu_stream_new(void *opened, void **made, miai_error *error);
miai_status gpu_stream_reserve(void *device, void *made, const void *compiled, miai_error *error);
void gpu_stream_free(void *opened, void *made);
miai_status gpu_tensor_new(void *opened, size_t bytes, void **tensor, miai_error *error);
miai_status gpu_tensor_read(void *opened, void *tensor, size_t bytes, void *to, miai_error *error);
void gpu_tensor_free(void *opened, void *tensor);

/* The slots `buffer_new` and `buffer_free`, for a driver with pinned memory. */
void *gpu_pinned_new(void *opened, size_t bytes);
void gpu_pinned_free(void *opened, void *memory);

#define GPU_BACKEND_SLOTS                                                                                              \
    .options = gpu_options, .close = gpu_close, .supports = gpu_supports, .compile = gpu_compile,                      \
    .release = gpu_release, .submit = gpu_submit, .wait = gpu_wait, .describe_step = gpu_describe_step,                \
    .stream_new = gpu_stream_new, .stream_reserve = gpu_stream_reserve, .stream_free = gpu_stream_free,                \
    .tensor_new = gpu_tensor_new, .tensor_read = gpu_tensor_read, .tensor_free = gpu_tensor_free,                      \
    .arithmetic_version = MIAI_ARITHMETIC_VERSION

#endif
