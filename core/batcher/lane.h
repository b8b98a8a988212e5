/* A lane runs one batch at a time on its own context: it joins requests into one run, and splits the results. */
#ifndef MIAI_BATCHER_LANE_H
#define MIAI_BATCHER_LANE_H

#include "core/batcher/request.h"
#include "core/runtime/context.h"

typedef struct lane {
    request_queue *queue;
    system_mutex lock; /* guards the rest against lane_prepare; never held during a callback */
    miai_context *context;
    bool needs_row_check; /* the model accepted none of the usual sizes, so its rows are checked at the first real ones
                           */
    miai_tensor *inputs;  /* the batch's, with their data in `staging` */
    uint8_t *staging;
    size_t staging_bytes;
} lane;

/* Refuses a model that differs from the first session's, or cannot be batched. Call lane_free after a failure too. */
miai_status lane_init(lane *self, request_queue *queue, miai_session *session, const miai_batcher_options *options,
                      miai_error *error);
void lane_free(lane *self);

/* Compiles and reserves memory for every batch size. Any thread may call this. */
miai_status lane_prepare(lane *self, const miai_dim *dims, size_t dim_count, miai_error *error);

/* Runs and answers batches until the queue is closed and empty. */
void lane_serve(lane *self);

#endif
