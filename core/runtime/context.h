/* A context: one thread's memory and streams, and the choice of a plan for its inputs. run.c runs that plan. */
#ifndef MIAI_RUNTIME_CONTEXT_H
#define MIAI_RUNTIME_CONTEXT_H

#include "core/runtime/slots.h"
#include "core/runtime/user_value.h"

typedef enum context_state {
    CONTEXT_IDLE,
    CONTEXT_IN_FLIGHT,
    CONTEXT_HAS_RESULTS
} context_state;

/* Called before and after a plan runs. Each slice, stage and iteration makes a pair of calls. */
typedef struct plan_observer {
    void (*before)(void *user, miai_context *context);
    void (*after)(void *user, miai_context *context);
    void *user;
} plan_observer;

/* What the current plan was made from: the model's graph, or one of its stages. */
typedef struct running_graph {
    const graph *graph;
    const miai_tensor *inputs; /* in that graph's order */
    miai_tensor *shapes;       /* the same, with data only where it decides a shape */
    size_t stage;
} running_graph;

typedef struct memory_span {
    void *data;
    size_t bytes;
} memory_span;

/* The caller's memory for one result. */
typedef struct destination {
    memory_span bound; /* from miai_context_bind_output */
    memory_span used;  /* by the last run: the start of `bound`, or what the allocator gave */
    bool is_direct;    /* kernels write to `used`; if it overlaps an input, it gets a copy after the run instead */
    bool is_chosen;    /* by this run */
} destination;

struct miai_context {
    miai_session *session;
    context_state state;
    void *streams[LIMIT_BACKENDS];
    size_t stream_count; /* how many backends have been asked for a stream */

    uint64_t run_seed; /* the value of RunSeed in the last run */
    bool keeps_seed;   /* for checks: every run draws the same numbers */

    bool *wanted;         /* for each of the model's results */
    cached_plan *current; /* `held`, or that of a stage; NULL before the first stage */
    running_graph running;
    cached_plan *held;      /* the last plan of a whole graph */
    cached_plan **prepared; /* the oldest first */
    size_t prepared_count;
    size_t prepared_capacity;

    /* These only grow, so a warm run allocates nothing. */
    uint8_t *arena;
    size_t arena_bytes;
    void **addresses; /* one segment's inputs and outputs, then their tensors on its device */
    size_t address_capacity;
    void *
        *redirected; /* by node index: the caller's memory that stands in for the node's place in the arena, or NULL */
    size_t redirected_capacity;

    destination *destinations; /* for each of the model's results */
    miai_output_fn allocate_output;
    void *allocator_user;
    miai_cancel_fn is_cancelled;
    void *cancel_user;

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

    /* For values, and other tensors that may be on a device. */
    miai_value **input_values;  /* for each of the model's inputs, then the optional ones */
    miai_value **output_values; /* for each of its results */
    size_t value_count;         /* of the bindings in both */
    bool *is_listed;            /* like `input_values`: the caller gave this input */
    miai_tensor *merged;        /* the caller's inputs, then the bound ones */
    twin_list value_twins;      /* those that this run reads or writes */
    bool keeps_tensors;         /* some backend does */

    /* The memory of the last results is set aside here while they are inputs. */
    memory_span lent_arena;
    memory_span lent_joined;

    /* For a graph that runs in stages. */
    const staging *staging; /* NULL for any other */
    slot_table *slots;
    slot_table *slot_tables;
    int64_t iteration_count; /* of all loops in this run */

    /* For a batch that runs in slices. */
    bool is_sliced;      /* the last run was sliced */
    int64_t first_row;   /* of the slice that runs; 0 for a whole batch */
    miai_tensor *whole;  /* the whole batch's inputs, in the model's order */
    miai_tensor *sliced; /* one slice's inputs */
    uint8_t *joined;     /* the whole batch's results, but for those in the caller's memory */
    size_t joined_bytes;

    miai_run_args last_args; /* of the segment that is in flight */
    double last_start;
    double *step_seconds;         /* while profiling: room for each of the plan's steps */
    miai_step_split *step_splits; /* likewise, while a profile asks how the steps divide */
    plan_observer observer;       /* zero for none */
    arena memory;
};

/* Makes the plan for `running` the current one, and reserves its memory. It replaces the one in `held`. */
miai_status context_choose_plan(miai_context *context, cached_plan **held, const bool *decides_shape,
                                const bool *wanted, miai_error *error);

/* Checks the inputs and chooses their plan. For a graph in stages it leaves `current` NULL. */
miai_status context_bind(miai_context *context, const miai_tensor *inputs, size_t count, miai_error *error);

/* Makes room in `joined` for `rows` rows of each of the current plan's results. */
miai_status context_reserve_joined(miai_context *context, int64_t rows, miai_error *error);
size_t joined_result_bytes(const miai_node *result, int64_t rows);

/* Whether `data` points into memory that the next run may overwrite or move. */
bool context_owns(const miai_context *context, const void *data);

/* If `data` is one of the last results, gives the next run other memory than that. */
void context_set_aside(miai_context *context, const void *data);

/* The twin of a tensor at this address, or NULL if it is only ever on the host. */
twin *context_twin_at(const miai_context *context, const void *address);

/* Call this before the core itself reads a tensor that a run may have left on a device. */
miai_status context_fetch(const miai_context *context, const void *address, miai_error *error);

/* Copies such a tensor to the host's memory, unless the two addresses are the same. */
miai_status context_copy(const miai_context *context, void *to, const void *from, size_t bytes, miai_error *error);

/* An observer reads a run's tensors, so they are all kept on the host. */
static inline bool context_is_observed(const miai_context *context) {
    return context->observer.before || context->observer.after;
}

/* Finds a result's position by its name, or fails with a suggestion. */
miai_status context_find_output(const miai_context *context, const char *name, size_t *position, miai_error *error);

/* Refuses a NULL context, and one with a run in flight. */
miai_status context_check_idle(const miai_context *context, miai_error *error);

#endif
