/*
 * Enqueuing a run, and timing its parts. Kernels are recorded, and start together when other work must follow them.
 * Transfers and library calls stay outside the graphs, since a library's can enter one only by capturing the stream.
 */
#include "cuda/context.h"

#include "cuda/cublaslt.h"
#include "cuda/graphs.h"

#include <stdlib.h>

struct gpu_queue {
    gpu_context *owner;
    CUstream stream;
    launch_list recorded;
    graph_cache graphs;
    cublaslt_state *library;
    bool is_timed;
    CUevent *events; /* one before a timed run's first piece of work, and one after each. NULL until first used */
    size_t event_count;
    size_t event_capacity;
};

miai_status cuda_queue_new(gpu_context *context, gpu_queue **made, miai_error *error) {
    gpu_queue *queue = calloc(1, sizeof *queue);
    if (!queue) {
        return cuda_out_of_memory(context, error);
    }
    queue->owner = context;
    cuda_calls calls = cuda_enter_context(context);
    if (CUDA_CALL(&calls, cuStreamCreate, &queue->stream, CU_STREAM_NON_BLOCKING)) {
        *made = queue;
    } else {
        free(queue);
    }
    return cuda_finish(&calls, "making a stream", error);
}

void cuda_queue_free(gpu_queue *queue) {
    cuda_calls calls = cuda_enter_context(queue->owner);
    for (size_t i = 0; i < queue->event_capacity && queue->events[i]; i++) {
        (void)cuda.cuEventDestroy_v2(queue->events[i]);
    }
    graph_cache_free(&queue->graphs);
    cublaslt_state_free(queue->owner, queue->library);
    (void)cuda.cuStreamDestroy_v2(queue->stream);
    cuda_leave(&calls);
    free((void *)queue->events);
    free(queue->recorded.data);
    free(queue);
}

miai_status cuda_begin(gpu_queue *queue, bool timed, miai_error *error) {
    (void)error;
    launch_list_clear(&queue->recorded); /* a run that was cancelled leaves some */
    queue->is_timed = timed;
    queue->event_count = 0;
    return MIAI_OK;
}

/* Makes room for the events around one more piece of work. */
static bool reserve_events(gpu_queue *queue) {
    if (!queue->is_timed || queue->event_count + 2 <= queue->event_capacity) {
        return true;
    }
    size_t capacity = 2 * queue->event_capacity + 16;
    CUevent *larger = (CUevent *)realloc((void *)queue->events, capacity * sizeof(CUevent));
    if (!larger) {
        return false;
    }
    for (queue->events = larger; queue->event_capacity < capacity; queue->event_capacity++) {
        larger[queue->event_capacity] = NULL;
    }
    return true;
}

static void record_event(gpu_queue *queue, cuda_calls *calls) {
    if (!queue->is_timed) {
        return;
    }
    CUevent *event = &queue->events[queue->event_count];
    if (!*event) {
        CUDA_CALL(calls, cuEventCreate, event, CU_EVENT_DEFAULT);
    }
    queue->event_count += CUDA_CALL(calls, cuEventRecord, *event, queue->stream);
}

static void record_first_event(gpu_queue *queue, cuda_calls *calls) {
    if (queue->event_count == 0) {
        record_event(queue, calls);
    }
}

/* Enters the context, and starts the kernels that have been recorded. */
static cuda_calls enter_and_start(gpu_queue *queue) {
    cuda_calls calls = cuda_enter_context(queue->owner);
    graph_cache_start(&queue->graphs, &queue->recorded, &calls, queue->stream);
    launch_list_clear(&queue->recorded);
    return calls;
}

miai_status cuda_upload_part(gpu_queue *queue, gpu_buffer *io_buffer, size_t offset, const void *from, size_t bytes,
                             miai_error *error) {
    cuda_calls calls = enter_and_start(queue);
    CUDA_CALL(&calls, cuMemcpyHtoDAsync_v2, io_buffer->address + offset, from, bytes, queue->stream);
    return cuda_finish(&calls, "uploading the inputs", error);
}

miai_status cuda_upload(gpu_queue *queue, gpu_buffer *io_buffer, size_t bytes, miai_error *error) {
    return cuda_upload_part(queue, io_buffer, 0, io_buffer->host_memory, bytes, error);
}

miai_status cuda_dispatch(gpu_queue *queue, const gpu_dispatch *work, miai_error *error) {
    if (!launch_list_add(&queue->recorded, work) || !reserve_events(queue)) {
        return cuda_out_of_memory(queue->owner, error);
    }
    if (!queue->is_timed) {
        return MIAI_OK;
    }
    cuda_calls calls = cuda_enter_context(queue->owner);
    record_first_event(queue, &calls);
    launch_list_start(&queue->recorded, &calls, queue->stream);
    launch_list_clear(&queue->recorded);
    record_event(queue, &calls);
    return cuda_finish(&calls, "starting a kernel", error);
}

miai_status cuda_library_gemm(gpu_queue *queue, const gpu_gemm_shape *shape, gpu_buffer *const buffers[3],
                              miai_error *error) {
    if (!reserve_events(queue)) {
        return cuda_out_of_memory(queue->owner, error);
    }
    cuda_calls calls = enter_and_start(queue);
    record_first_event(queue, &calls);
    miai_status status = calls.code == CUDA_SUCCESS
                             ? cublaslt_gemm(queue->owner, &queue->library, queue->stream, shape, buffers, error)
                             : MIAI_OK;
    record_event(queue, &calls);
    cuda_leave(&calls);
    return status == MIAI_OK ? cuda_check(&calls, "starting a run", error) : status;
}

miai_status cuda_download_part(gpu_queue *queue, gpu_buffer *io_buffer, size_t offset, void *to, size_t bytes,
                               miai_error *error) {
    cuda_calls calls = enter_and_start(queue);
    CUDA_CALL(&calls, cuMemcpyDtoHAsync_v2, to, io_buffer->address + offset, bytes, queue->stream);
    return cuda_finish(&calls, "starting a run", error);
}

miai_status cuda_download(gpu_queue *queue, gpu_buffer *io_buffer, size_t bytes, miai_error *error) {
    return cuda_download_part(queue, io_buffer, 0, io_buffer->host_memory, bytes, error);
}

miai_status cuda_commit(gpu_queue *queue, miai_error *error) {
    if (queue->recorded.count == 0) {
        return MIAI_OK;
    }
    cuda_calls calls = enter_and_start(queue);
    return cuda_finish(&calls, "starting a run", error);
}

miai_status cuda_wait(gpu_queue *queue, double *seconds, miai_error *error) {
    cuda_calls calls = cuda_enter_context(queue->owner);
    CUDA_CALL(&calls, cuStreamSynchronize, queue->stream);
    for (size_t i = 1; seconds && i < queue->event_count; i++) {
        float milliseconds = 0;
        CUDA_CALL(&calls, cuEventElapsedTime, &milliseconds, queue->events[i - 1], queue->events[i]);
        seconds[i - 1] = 1e-3 * milliseconds;
    }
    return cuda_finish(&calls, "a run", error);
}
