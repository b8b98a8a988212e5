/* What is behind miai_session. */
#ifndef MIAI_RUNTIME_SESSION_H
#define MIAI_RUNTIME_SESSION_H

#include "core/passes/optional_inputs.h"
#include "core/runtime/plan_cache.h"
#include "core/runtime/variant.h"

struct miai_session {
    miai_session *lender; /* for a trial: whose config, pool and backends these are */
    miai_config *config;
    miai_pool *pool;
    backend *backends[LIMIT_BACKENDS];
    size_t backend_count;

    const char *source;   /* the model's, for messages */
    graph *graph;         /* folded and simplified, with the model's inputs and outputs */
    bool *decides_shape;  /* for each input */
    const bool *finite;   /* for each result: whether NaN or infinity fails a run. NULL if none does */
    map input_positions;  /* by name: the place in graph->inputs */
    map result_positions; /* by name: the place in graph->outputs */
    int64_t slice_rows;   /* a larger batch runs in slices; 0 if none does */

    optional_inputs *optional; /* the model's, or NULL */
    _Atomic(variant *) variants;

    bool fuses;  /* batch norms are folded and patterns fused; otherwise the graph runs as it is written */
    bool guards; /* plans put guards around each buffer */

    bool declined; /* the latest plan had a node that no backend takes; written under the compile lock */
    fold_cache folded;
    plan_cache plans;
    atomic_size_t references; /* the user's, and one for each context and buffer */
    arena memory;
};

miai_session *session_retain(miai_session *session);

/* A session with open backends and no graph, to lend them to trials. */
miai_session *session_open_backends(const miai_config *config, miai_error *error);

/* As miai_session_new, which always `fuses`. */
miai_session *session_open(const miai_model *model, const miai_config *config, bool fuses, miai_error *error);

/* A session for `g`, with guards, on the lender's backends. One thread may use a lender's trials. */
miai_session *session_for_trial(miai_session *lender, const graph *g, bool fuses, miai_error *error);

/* What a session makes of a model's graph. */
graph *session_prepare_graph(const graph *loaded, bool fuses, miai_error *error);

/* The graph of a session that does not fuse. */
graph *session_graph_as_written(const miai_model *model, miai_error *error);

/* Whether its plans use pass_fuse_patterns. In the other modes of lowering, a fused op might have nowhere to run, or
 * would only be taken apart again. */
bool session_fuses_patterns(const miai_session *session);

#endif
