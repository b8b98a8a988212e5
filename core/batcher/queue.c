#include "core/batcher/queue.h"

#include "core/base/error.h"

#include <stdlib.h>

static _Thread_local const request_queue *served_queue;

void queue_set_served(const request_queue *queue) {
    served_queue = queue;
}

bool queue_is_served_here(const request_queue *queue) {
    return served_queue == queue;
}

miai_status queue_refuse(const request_queue *queue, miai_error *error) {
    return error_set(error, MIAI_ERROR_CLOSED, "the batcher is closed%s",
                     queue->is_inherited ? ", as its threads stayed behind when this process was forked; make a new "
                                           "one on the same sessions"
                                         : "");
}

static void close_in_child(void *user) {
    request_queue *queue = user;
    queue->is_inherited = true;
    queue->closed = true;
    queue->oldest = NULL;
    system_condition_init(&queue->has_work);
    system_condition_init(&queue->drained);
}

request_queue *queue_new(miai_session *session, int64_t largest_batch, miai_error *error) {
    request_queue *queue = malloc(sizeof *queue);
    if (!queue) {
        error_no_memory(error);
        return NULL;
    }
    *queue = (request_queue){
        .session = session_retain(session),
        .largest_batch = largest_batch,
        .references = 1,
        .end = &queue->oldest,
        .forks = {.lock = &queue->lock, .in_child = close_in_child, .user = queue},
    };
    system_mutex_init(&queue->lock);
    system_condition_init(&queue->has_work);
    system_condition_init(&queue->drained);
    system_watch_forks(&queue->forks);
    return queue;
}

request_queue *queue_retain(request_queue *queue) {
    atomic_fetch_add(&queue->references, 1);
    return queue;
}

void queue_release(request_queue *queue) {
    if (atomic_fetch_sub(&queue->references, 1) == 1) {
        system_unwatch_forks(&queue->forks);
        system_condition_destroy(&queue->drained);
        system_condition_destroy(&queue->has_work);
        system_mutex_destroy(&queue->lock);
        miai_session_free(queue->session);
        free(queue);
    }
}

void queue_close(request_queue *queue) {
    system_mutex_lock(&queue->lock);
    queue->closed = true;
    system_condition_broadcast(&queue->has_work);
    while (!queue_is_served_here(queue) && !queue->is_inherited && (queue->oldest || queue->busy_lanes > 0)) {
        system_condition_wait(&queue->drained, &queue->lock);
    }
    system_mutex_unlock(&queue->lock);
}
