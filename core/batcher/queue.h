/* The state that a batcher's threads and its requests share. It lives until the batcher and all requests are freed. */
#ifndef MIAI_BATCHER_QUEUE_H
#define MIAI_BATCHER_QUEUE_H

#include "core/base/os/host.h"
#include "core/base/os/thread.h"
#include "core/runtime/session.h"

#include <miai/batcher.h>

typedef struct request_queue {
    miai_session *session; /* the batcher's first; all of them have the same inputs and outputs */
    int64_t largest_batch;
    bool is_inherited; /* by a forked child, which has none of the threads: the queue is closed, and nothing waits */
    system_fork_watch forks;
    atomic_size_t references; /* the batcher's, and one for each request */

    system_mutex lock; /* guards the rest */
    system_condition has_work;
    system_condition drained;
    miai_request *oldest;
    miai_request **end;
    size_t busy_lanes;
    bool closed;
    uint64_t batch_count;
    uint64_t row_count;
} request_queue;

request_queue *queue_new(miai_session *session, int64_t largest_batch, miai_error *error);
request_queue *queue_retain(request_queue *queue);
void queue_release(request_queue *queue);

/* Refuses new requests. Unless the caller is one of its lanes, this waits until all earlier ones are answered. */
void queue_close(request_queue *queue);

/* Fails with MIAI_ERROR_CLOSED. */
miai_status queue_refuse(const request_queue *queue, miai_error *error);

/* A lane marks its thread, so that calls from a callback do not wait for the very thread that they run on. */
void queue_set_served(const request_queue *queue); /* NULL clears the mark */
bool queue_is_served_here(const request_queue *queue);

#endif
