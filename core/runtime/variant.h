/* A session's graphs for runs that give optional inputs: one for each set of them, made when a run first needs it. */
#ifndef MIAI_RUNTIME_VARIANT_H
#define MIAI_RUNTIME_VARIANT_H

#include "core/graph/graph.h"

#include <miai/miai.h>

/* It lasts, unchanged, as long as its session. The first three are as in miai_session. */
typedef struct variant variant;
struct variant {
    graph *graph;
    bool *decides_shape;
    map input_positions;
    variant *next;
    bool given[]; /* for each optional input */
};

/* Any thread may ask, and only the first to ask for a set allocates. NULL on failure. */
const variant *variant_for(miai_session *session, const bool *given, miai_error *error);

void variants_free(variant *first);

#endif
