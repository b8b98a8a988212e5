/* A request: it is submitted to the queue, taken into a batch by a lane, and answered. */
#ifndef MIAI_BATCHER_REQUEST_H
#define MIAI_BATCHER_REQUEST_H

#include "core/batcher/queue.h"

struct miai_request {
    request_queue *queue;

    /* Under the queue's lock. */
    system_condition settled;
    bool pending;  /* submitted, and not yet answered */
    size_t visits; /* submissions that a lane is not done with; a callback may submit again before it returns */
    bool refused;  /* miai_request_free has been called */
    bool orphaned; /* it was called from a callback and could not wait, so the last visit frees the request */

    /* These belong to a lane while the request is pending, and otherwise to its user. */
    miai_request *next; /* in the queue, and then in a batch */
    miai_answer_fn answer;
    void *user;
    miai_tensor *inputs;  /* in the model's order */
    miai_tensor *results; /* likewise, with their data in `storage` */
    uint8_t *storage;     /* only grows */
    size_t storage_bytes;
    int64_t *symbol_sizes;
    miai_error outcome;
    arena memory;
};

static inline int64_t request_rows(const miai_request *request) {
    return request->inputs[0].shape[0];
}

miai_request *request_new(request_queue *queue, miai_error *error);

/* Takes the oldest request from the queue, so that none starves, and as many others of the same sizes as fit. Returns
 * them as a list, and adds their number to `*count`. Needs the lock, and a queue that is not empty. */
miai_request *requests_take_batch(request_queue *queue, size_t *count);

/* Hands each request of a batch that has run back to its user. */
void requests_answer(request_queue *queue, miai_request *batch);

#endif
