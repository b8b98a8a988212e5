/* What the files of the Metal driver share. Each function called from outside has its own autorelease pool. */
#ifndef MIAI_METAL_METAL_H
#define MIAI_METAL_METAL_H

#include "gpu/driver.h"
#include "metal/objc.h"

#include <pthread.h>

/* On macOS, the length of a copy between buffers is a multiple of this. */
#define METAL_COPY_UNIT 4

/* A gpu_kernel is an MTLComputePipelineState. */
struct gpu_context {
    const miai_host *host;
    object device;
    bool has_own_memory;  /* a discrete GPU, which would read shared buffers over the bus */
    gpu_queue *transfers; /* if so: for copies outside a run */
    pthread_mutex_t transfers_lock;
};

struct gpu_buffer {
    object memory;  /* private if the GPU has its own memory, and otherwise shared */
    object staging; /* the shared twin of a private buffer for inputs or outputs; otherwise nil */
};

/* Fails with `action` and the text of an NSError, which may be nil. The caller must have an autorelease pool. */
miai_status metal_fail(const gpu_context *context, const char *action, object cause, miai_error *error);

miai_status metal_list_devices(const miai_host *host, miai_device_info *const *infos, size_t capacity, size_t *count,
                               miai_error *error);

/* Returns the device at `index`, retained, and describes it. Returns nil if the device is gone. */
object metal_take_device(size_t index, gpu_limits *limits, bool *has_own_memory);

miai_status metal_kernel_new(gpu_context *context, const char *name, const char *source, gpu_kernel **kernel,
                             size_t *work_group_size, miai_error *error);
void metal_kernel_free(gpu_kernel *kernel);
miai_status metal_buffer_new(gpu_context *context, size_t bytes, const void *content, gpu_buffer **made,
                             miai_error *error);
miai_status metal_io_buffer_new(gpu_context *context, size_t bytes, gpu_buffer **made, void **host_memory,
                                miai_error *error);
void metal_buffer_free(gpu_buffer *buffer);
miai_status metal_buffer_read(gpu_context *context, gpu_buffer *buffer, size_t bytes, void *to, miai_error *error);

/* Releases inside an autorelease pool, because deallocating an object may autorelease others. */
void metal_release(object owned);

miai_status metal_queue_new(gpu_context *context, gpu_queue **made, miai_error *error);
void metal_queue_free(gpu_queue *queue);
miai_status metal_begin(gpu_queue *queue, bool timed, miai_error *error);
miai_status metal_upload(gpu_queue *queue, gpu_buffer *io_buffer, size_t bytes, miai_error *error);
miai_status metal_download(gpu_queue *queue, gpu_buffer *io_buffer, size_t bytes, miai_error *error);
miai_status metal_dispatch(gpu_queue *queue, const gpu_dispatch *work, miai_error *error);
miai_status metal_commit(gpu_queue *queue, miai_error *error);
miai_status metal_wait(gpu_queue *queue, double *seconds, miai_error *error);

/* Adds a copy between two MTLBuffers to the queue's work. Both have room for whole units. */
miai_status metal_copy(gpu_queue *queue, object from, object to, size_t bytes, miai_error *error);

#endif
