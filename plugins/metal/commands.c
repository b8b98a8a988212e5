/*
 * A run is one command buffer with one serial encoder. Metal times only whole command buffers, so a timed run gives
 * each dispatch its own, and waits for it.
 */
#include "metal/metal.h"

#include <stdlib.h>
#include <string.h>

struct gpu_queue {
    const gpu_context *owner;
    object queue;
    object commands; /* these two are retained, because they outlive the autorelease pool */
    object encoder;  /* nil once the commands are committed */
    bool timed;
    double *times;
    size_t time_count;
};

miai_status metal_queue_new(gpu_context *context, gpu_queue **made, miai_error *error) {
    void *pool = objc_pool_push();
    gpu_queue *queue = calloc(1, sizeof *queue);
    miai_status status = MIAI_OK;
    if (queue && (queue->queue = mtl_new_command_queue(context->device))) {
        queue->owner = context;
        *made = queue;
    } else {
        status = metal_fail(context, "making a queue", NULL, error);
        free(queue);
    }
    objc_pool_pop(pool);
    return status;
}

void metal_queue_free(gpu_queue *queue) {
    metal_release(queue->queue);
    free(queue->times);
    free(queue);
}

miai_status metal_begin(gpu_queue *queue, bool timed, miai_error *error) {
    (void)error;
    queue->timed = timed;
    queue->time_count = 0;
    return MIAI_OK;
}

/* Memory is shared, so there is nothing to move. */
miai_status metal_transfer(gpu_queue *queue, gpu_buffer *io_buffer, size_t bytes, miai_error *error) {
    (void)queue, (void)io_buffer, (void)bytes, (void)error;
    return MIAI_OK;
}

static miai_status start_commands(gpu_queue *queue, miai_error *error) {
    object commands = mtl_command_buffer(queue->queue);
    object encoder = commands ? mtl_compute_command_encoder(commands) : NULL;
    if (!encoder) {
        return metal_fail(queue->owner, "starting a run", NULL, error);
    }
    queue->commands = ns_retain(commands);
    queue->encoder = ns_retain(encoder);
    return MIAI_OK;
}

static void commit_commands(gpu_queue *queue) {
    if (queue->encoder) {
        mtl_end_encoding(queue->encoder);
        ns_release(queue->encoder);
        queue->encoder = NULL;
        mtl_commit(queue->commands);
    }
}

/* `seconds` may be NULL. */
static miai_status finish_commands(gpu_queue *queue, double *seconds, miai_error *error) {
    commit_commands(queue);
    mtl_wait_until_completed(queue->commands);
    miai_status status = MIAI_OK;
    if (mtl_status(queue->commands) != MTL_COMMAND_BUFFER_STATUS_COMPLETED) {
        status = metal_fail(queue->owner, "a run", mtl_error(queue->commands), error);
    } else if (seconds) {
        *seconds = mtl_gpu_end_time(queue->commands) - mtl_gpu_start_time(queue->commands);
    }
    ns_release(queue->commands);
    queue->commands = NULL;
    return status;
}

static miai_status finish_timed_commands(gpu_queue *queue, miai_error *error) {
    double *times = realloc(queue->times, (queue->time_count + 1) * sizeof *times);
    if (!times) {
        return queue->owner->host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    queue->times = times;
    return finish_commands(queue, &times[queue->time_count++], error);
}

static void encode(object encoder, const gpu_dispatch *work) {
    mtl_set_compute_pipeline_state(encoder, (object)work->kernel);
    for (size_t i = 0; i < work->buffer_count; i++) {
        mtl_set_buffer(encoder, (object)work->buffers[i], 0, i);
    }
    mtl_set_bytes(encoder, work->parameters, work->parameter_count * sizeof *work->parameters, work->buffer_count);
    mtl_dispatch_threadgroups(encoder, (mtl_size){work->groups[0], work->groups[1], work->groups[2]},
                              (mtl_size){work->work_group_size[0], work->work_group_size[1], work->work_group_size[2]});
}

miai_status metal_dispatch(gpu_queue *queue, const gpu_dispatch *work, miai_error *error) {
    void *pool = objc_pool_push();
    miai_status status = queue->commands ? MIAI_OK : start_commands(queue, error);
    if (status == MIAI_OK) {
        encode(queue->encoder, work);
        status = queue->timed ? finish_timed_commands(queue, error) : MIAI_OK;
    }
    objc_pool_pop(pool);
    return status;
}

miai_status metal_commit(gpu_queue *queue, miai_error *error) {
    (void)error;
    void *pool = objc_pool_push();
    commit_commands(queue);
    objc_pool_pop(pool);
    return MIAI_OK;
}

miai_status metal_wait(gpu_queue *queue, double *seconds, miai_error *error) {
    void *pool = objc_pool_push();
    miai_status status = queue->commands ? finish_commands(queue, NULL, error) : MIAI_OK;
    objc_pool_pop(pool);
    if (seconds && queue->time_count > 0) {
        memcpy(seconds, queue->times, queue->time_count * sizeof *seconds);
    }
    return status;
}
