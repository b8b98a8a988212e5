/* What is behind miai_batcher and miai_request. */
#ifndef MIAI_BATCHER_BATCHER_H
#define MIAI_BATCHER_BATCHER_H

#include "core/runtime/context.h"

#include <miai/batcher.h>

/* A thread with a context, which has one batch in flight at a time. */
typedef struct lane {
    miai_batcher *batcher;
    pthread_t thread;
    bool frees_batcher; /* a callback on this thread asked for that */

    pthread_mutex_t lock; /* guards the rest against miai_batcher_prepare; never held in a callback */
    miai_context *context;
    bool needs_row_check; /* the model took none of the usual sizes, so it is checked at the first real ones */
    miai_tensor *inputs;  /* the batch's, with their data in `staging` */
    uint8_t *staging;
    size_t staging_bytes;
} lane;

struct miai_batcher {
    miai_session *session; /* the first: it stands for all in names and shapes */
    int64_t largest_batch;
    lane *lanes;
    size_t lane_count;
    size_t thread_count; /* of the lanes that were started */
    bool is_inherited;   /* by a forked child, which has none of its threads: it is closed, and nothing waits */
    system_fork_watch forks;
    atomic_size_t references; /* the user's, and one for each request */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t has_work;
    pthread_cond_t drained;
    miai_request *oldest;
    miai_request **queue_end;
    size_t busy_lanes;
    bool closed;
    uint64_t batch_count;
    uint64_t row_count;
};

struct miai_request {
    miai_batcher *batcher;

    /* Under the batcher's lock. */
    pthread_cond_t settled;
    bool pending;  /* submitted, and not yet answered */
    size_t visits; /* submissions that a lane has yet to let go of: a callback may submit again before it returns */
    bool refused;  /* miai_request_free has been called */
    bool orphaned; /* and did not wait, so the last visit frees it */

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

/* ---- batcher.c ---- */

/* Whether the caller is a callback of this batcher. */
bool batcher_owns_thread(const miai_batcher *batcher);
void batcher_release(miai_batcher *batcher);

/* The error of a closed batcher. */
miai_status batcher_refuse(const miai_batcher *batcher, miai_error *error);

/* ---- batcher_request.c ---- */

/* Hands each request of a batch that has run back to its user. */
void requests_answer(miai_batcher *batcher, miai_request *batch);

/* ---- batcher_lane.c ---- */

/* Refuses a model that is not like the first session's, and inputs or chosen outputs that have no rows. */
miai_status lane_choose_outputs(lane *self, const miai_batcher_options *options, miai_error *error);

miai_status lane_prepare(lane *self, const miai_dim *dims, size_t dim_count, miai_error *error);

/* Gives an outcome, and results if that is good, to the first `count` requests of a list. */
void lane_run(lane *self, miai_request *batch, size_t count);

#endif
