/* The fields of miai_session, and the kinds of session that checks use. */
#ifndef MIAI_RUNTIME_SESSION_H
#define MIAI_RUNTIME_SESSION_H

#include "core/passes/optional_inputs.h"
#include "core/runtime/plan_cache.h"
#include "core/runtime/variant.h"

struct miai_session {
    miai_session *parent; /* if not NULL, the session that owns the config, the pool and the backends */
    miai_config *config;
    miai_pool *pool;
    backend *backends[LIMIT_BACKENDS];
    size_t backend_count;

    const char *source;   /* the model's, for messages */
    graph *graph;         /* folded and simplified, with the model's inputs and outputs */
    staging *staging;     /* NULL unless the graph runs in stages */
    bool *decides_shape;  /* for each input; all false with stages, which have their own */
    const bool *finite;   /* for each result: whether NaN or infinity fails a run. NULL if none does */
    map input_positions;  /* by name: the place in graph->inputs */
    map result_positions; /* by name: the place in graph->outputs */
    int64_t slice_rows;   /* a larger batch runs in slices; 0 if none does */

    /* Copies of the model's descriptions. NULL in the sessions that checks use for parts of a model. */
    const miai_tensor_info *inputs;
    const miai_tensor_info *optional_inputs;
    const miai_tensor_info *outputs;

    optional_inputs *optional; /* the model's, or NULL */
    variant_list variants;

    bool fuses; /* batch norms are folded and patterns fused; otherwise the graph runs as it is written */
    planner planner;
    plan_cache plans;
    uint64_t seed;              /* of the first run */
    _Atomic uint64_t run_count; /* in all its contexts */
    atomic_size_t references;   /* the user's, and one for each context and buffer */
    arena memory;
};

miai_session *session_retain(miai_session *session);

/* Fails in a forked child if the session's buffers come from a driver. Nothing may touch them then. */
miai_status buffer_check_supplier(const miai_session *session, miai_error *error);

/* Frees a buffer of `*bytes`, or NULL, and returns a new one of at least `needed`, whose size it sets. */
void *buffer_regrow(miai_session *session, void *buffer, size_t *bytes, size_t needed, miai_error *error);

/* A session with open backends and no graph, to be the parent of guarded sessions. */
miai_session *session_open_backends(const miai_config *config, miai_error *error);

fusion_level session_fusion_level(const miai_session *session);

/* As miai_session_new, which always `fuses`. */
miai_session *session_open(const miai_model *model, const miai_config *config, bool fuses, miai_error *error);

/* A session that runs `g` on its parent's backends, with guard bytes around each buffer. The backends' compilers are
 * shared without a lock, so only one thread may use a parent's children. */
miai_session *session_new_guarded(miai_session *parent, const graph *g, bool fuses, miai_error *error);

/* The graph that a session with this config runs when it does not fuse. The caller frees it. */
graph *session_graph_as_written(const miai_model *model, const miai_config *config, miai_error *error);

#endif
