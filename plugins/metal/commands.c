/*
 * macOS may kill a command buffer that holds the GPU for a few hundred milliseconds, so a run is committed in parts.
 * They follow each other on one queue, and Metal tracks what each reads and writes. Metal times only whole command
 * buffers, so a timed run gives each dispatch its own, and waits for it.
 */
#include "metal/metal.h"

#include "common/sizes.h"

#include <stdlib.h>
#include <string.h>

/* A thread of a large convolution does about 10^5 operations, so a part has about 3 * 10^10, or else one dispatch. */
#define PART_THREADS ((size_t)1 << 18)
#define PART_DISPATCHES 16

/* A queue holds 64. Staying below that, miai waits where it can see an error, and soon notices a cancellation. */
#define MOST_UNFINISHED_PARTS 32

/* Its objects are retained, because they outlive the autorelease pool. */
typedef struct open_part {
    object commands; /* nil if no part is open */
    object encoder;  /* nil unless the last command is a dispatch */
    size_t dispatch_count;
    size_t thread_count;
} open_part;

struct gpu_queue {
    const gpu_context *owner;
    object queue;
    open_part part;
    object unfinished[MOST_UNFINISHED_PARTS]; /* a ring of the parts that are committed and not yet waited for */
    size_t committed_count;
    size_t finished_count;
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

static void end_dispatches(open_part *part) {
    if (part->encoder) {
        mtl_end_encoding(part->encoder);
        ns_release(part->encoder);
        part->encoder = NULL;
    }
}

static void commit_part(gpu_queue *queue) {
    if (queue->part.commands) {
        end_dispatches(&queue->part);
        mtl_commit(queue->part.commands);
        queue->unfinished[queue->committed_count++ % MOST_UNFINISHED_PARTS] = queue->part.commands;
        queue->part = (open_part){0};
    }
}

/* `seconds` may be NULL. */
static miai_status finish_oldest_part(gpu_queue *queue, double *seconds, miai_error *error) {
    object commands = queue->unfinished[queue->finished_count++ % MOST_UNFINISHED_PARTS];
    mtl_wait_until_completed(commands);
    miai_status status = MIAI_OK;
    if (mtl_status(commands) != MTL_COMMAND_BUFFER_STATUS_COMPLETED) {
        status = metal_fail(queue->owner, "a run", mtl_error(commands), error);
    } else if (seconds) {
        *seconds = mtl_gpu_end_time(commands) - mtl_gpu_start_time(commands);
    }
    ns_release(commands);
    return status;
}

/* Waits for every part, and reports the first that failed. */
static miai_status finish_parts(gpu_queue *queue, miai_error *error) {
    commit_part(queue);
    miai_status status = MIAI_OK;
    while (queue->finished_count < queue->committed_count) {
        miai_status finished = finish_oldest_part(queue, NULL, status == MIAI_OK ? error : NULL);
        status = status == MIAI_OK ? finished : status;
    }
    return status;
}

static miai_status need_part(gpu_queue *queue, miai_error *error) {
    if (queue->part.commands) {
        return MIAI_OK;
    }
    bool is_full = queue->committed_count - queue->finished_count == MOST_UNFINISHED_PARTS;
    miai_status status = is_full ? finish_oldest_part(queue, NULL, error) : MIAI_OK;
    if (status != MIAI_OK) {
        return status;
    }
    object commands = mtl_command_buffer(queue->queue);
    queue->part.commands = commands ? ns_retain(commands) : NULL;
    return commands ? MIAI_OK : metal_fail(queue->owner, "starting a run", NULL, error);
}

static miai_status need_encoder(gpu_queue *queue, miai_error *error) {
    miai_status status = need_part(queue, error);
    if (status != MIAI_OK || queue->part.encoder) {
        return status;
    }
    object encoder = mtl_compute_command_encoder(queue->part.commands);
    queue->part.encoder = encoder ? ns_retain(encoder) : NULL;
    return encoder ? MIAI_OK : metal_fail(queue->owner, "starting a run", NULL, error);
}

miai_status metal_copy(gpu_queue *queue, object from, object to, size_t bytes, miai_error *error) {
    void *pool = objc_pool_push();
    end_dispatches(&queue->part);
    miai_status status = need_part(queue, error);
    object encoder = status == MIAI_OK ? mtl_blit_command_encoder(queue->part.commands) : NULL;
    if (encoder) {
        mtl_copy_from_buffer(encoder, from, 0, to, 0, round_up(bytes, METAL_COPY_UNIT));
        mtl_end_encoding(encoder);
    } else if (status == MIAI_OK) {
        status = metal_fail(queue->owner, "starting a copy", NULL, error);
    }
    objc_pool_pop(pool);
    return status;
}

miai_status metal_upload(gpu_queue *queue, gpu_buffer *io_buffer, size_t bytes, miai_error *error) {
    return io_buffer->staging ? metal_copy(queue, io_buffer->staging, io_buffer->memory, bytes, error) : MIAI_OK;
}

miai_status metal_download(gpu_queue *queue, gpu_buffer *io_buffer, size_t bytes, miai_error *error) {
    return io_buffer->staging ? metal_copy(queue, io_buffer->memory, io_buffer->staging, bytes, error) : MIAI_OK;
}

static void encode(object encoder, const gpu_dispatch *work) {
    mtl_set_compute_pipeline_state(encoder, (object)work->kernel);
    for (size_t i = 0; i < work->buffer_count; i++) {
        mtl_set_buffer(encoder, work->buffers[i]->memory, 0, i);
    }
    mtl_set_bytes(encoder, work->parameters, work->parameter_count * sizeof *work->parameters, work->buffer_count);
    mtl_dispatch_threadgroups(encoder, (mtl_size){work->groups[0], work->groups[1], work->groups[2]},
                              (mtl_size){work->work_group_size[0], work->work_group_size[1], work->work_group_size[2]});
}

static miai_status add_dispatch(gpu_queue *queue, const gpu_dispatch *work, miai_error *error) {
    open_part *part = &queue->part;
    size_t threads = 1;
    for (size_t axis = 0; axis < 3; axis++) {
        threads *= work->groups[axis] * work->work_group_size[axis];
    }
    if (part->dispatch_count == PART_DISPATCHES ||
        (part->dispatch_count > 0 && part->thread_count + threads > PART_THREADS)) {
        commit_part(queue);
    }
    miai_status status = need_encoder(queue, error);
    if (status == MIAI_OK) {
        encode(part->encoder, work);
        part->dispatch_count++;
        part->thread_count += threads;
    }
    return status;
}

static miai_status time_dispatch(gpu_queue *queue, const gpu_dispatch *work, miai_error *error) {
    double *times = realloc(queue->times, (queue->time_count + 1) * sizeof *times);
    if (!times) {
        return queue->owner->host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    queue->times = times;
    miai_status status = finish_parts(queue, error); /* the upload, if there is one */
    status = status == MIAI_OK ? add_dispatch(queue, work, error) : status;
    commit_part(queue);
    return status == MIAI_OK ? finish_oldest_part(queue, &times[queue->time_count++], error) : status;
}

miai_status metal_dispatch(gpu_queue *queue, const gpu_dispatch *work, miai_error *error) {
    void *pool = objc_pool_push();
    miai_status status = queue->timed ? time_dispatch(queue, work, error) : add_dispatch(queue, work, error);
    objc_pool_pop(pool);
    return status;
}

miai_status metal_commit(gpu_queue *queue, miai_error *error) {
    (void)error;
    void *pool = objc_pool_push();
    commit_part(queue);
    objc_pool_pop(pool);
    return MIAI_OK;
}

miai_status metal_wait(gpu_queue *queue, double *seconds, miai_error *error) {
    void *pool = objc_pool_push();
    miai_status status = finish_parts(queue, error);
    objc_pool_pop(pool);
    if (seconds && queue->time_count > 0) {
        memcpy(seconds, queue->times, queue->time_count * sizeof *seconds);
    }
    return status;
}
