/* A session's graphs for runs that give optional inputs: one for each set of them, made when a run first needs it. */
#ifndef MIAI_RUNTIME_VARIANT_H
#define MIAI_RUNTIME_VARIANT_H

#include "core/passes/optional_inputs.h"
#include "core/runtime/optimise.h"

#include <stdatomic.h>

/* Immutable, and alive until its list is freed. The first four fields mean what they do in miai_session. */
typedef struct variant variant;
struct variant {
    graph *graph;
    staging *staging;
    bool *decides_shape;
    map input_positions;
    variant *next;
    bool given[]; /* for each optional input */
};

/* Zero is an empty list. */
typedef struct variant_list {
    _Atomic(variant *) first;
} variant_list;

/* Finds or makes the variant in which the `given` inputs are bound. Thread-safe; allocates only when it makes one. */
const variant *variant_for(variant_list *list, const optional_inputs *optional, const bool *given, fusion_level level,
                           bool reproducible, miai_error *error);

void variants_free(variant_list *list);

#endif
