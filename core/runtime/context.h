/* A context: one thread's memory and streams, and the choice of a plan for its inputs. run.c runs that plan. */
#ifndef MIAI_RUNTIME_CONTEXT_H
#define MIAI_RUNTIME_CONTEXT_H

#include "core/runtime/session.h"

typedef enum context_state {
    CONTEXT_IDLE,
    CONTEXT_IN_FLIGHT,
    CONTEXT_HAS_RESULTS
} context_state;

/* Called before and after a plan runs. A sliced batch makes one pair of calls per slice. */
typedef struct plan_observer {
    void (*before)(void *user, miai_context *context);
    void (*after)(void *user, miai_context *context);
    void *user;
} plan_observer;

struct miai_context {
    miai_session *session;
    context_state state;
    void *streams[LIMIT_BACKENDS];
    size_t stream_count; /* how many backends have been asked for a stream */

    bool *wanted; /* for each of the model's results */
    cached_plan *current;
    cached_plan **prepared; /* the oldest first */
    size_t prepared_count;
    size_t prepared_capacity;

    /* These only grow, so a warm run allocates nothing. */
    uint8_t *arena;
    size_t arena_bytes;
    void **addresses; /* one stage's inputs, then its outputs */
    size_t address_capacity;

    /* The graph for the last call's inputs: the session's own, or a variant if some inputs were optional. */
    const graph *graph;
    const bool *decides_shape;
    bool *given; /* for each optional input */

    miai_tensor *inputs;  /* the last call's, in the model's order */
    miai_tensor *shapes;  /* the same, with data only where it decides a shape */
    miai_tensor *results; /* in the model's order */
    int64_t *symbol_sizes;
    uint8_t *key;
    size_t symbol_capacity;
    size_t key_capacity;

    /* For a batch that runs in slices. */
    bool is_sliced;      /* the last run was sliced, so `results` point into `joined` */
    miai_tensor *whole;  /* the whole batch's inputs, in the model's order */
    miai_tensor *sliced; /* one slice's inputs */
    uint8_t *joined;
    size_t joined_bytes;

    miai_run_args last_args; /* of the stage that is in flight */
    double last_start;
    double *step_seconds;   /* while profiling: room for each of the plan's steps */
    plan_observer observer; /* zero for none */
    arena memory;
};

/* Checks the inputs, makes their plan the current one, and reserves its memory. */
miai_status context_bind(miai_context *context, const miai_tensor *inputs, size_t count, miai_error *error);

/* Makes room in `joined` for `rows` rows of each of the current plan's results. */
miai_status context_reserve_joined(miai_context *context, int64_t rows, miai_error *error);
size_t joined_result_bytes(const miai_node *result, int64_t rows);

/* Refuses a NULL context, and one with a run in flight. */
miai_status context_check_idle(const miai_context *context, miai_error *error);

#endif
