/* What is behind miai_session. */
#ifndef MIAI_RUNTIME_SESSION_H
#define MIAI_RUNTIME_SESSION_H

#include "core/runtime/plan_cache.h"

struct miai_session {
    miai_config *config;
    miai_pool *pool;
    backend *backends[LIMIT_BACKENDS];
    size_t backend_count;

    const char *source;   /* the model's, for messages */
    graph *graph;         /* folded and simplified, with the model's inputs and outputs */
    bool *decides_shape;  /* for each input */
    map input_positions;  /* by name: the place in graph->inputs */
    map result_positions; /* by name: the place in graph->outputs */

    fold_cache folded;
    plan_cache plans;
    atomic_size_t references; /* the user's, and one for each context and buffer */
    region memory;
};

miai_session *session_retain(miai_session *session);

#endif
