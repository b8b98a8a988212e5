/* Where the values of a graph come from, which decides whether planning or a backend computes them. */
#ifndef MIAI_PASSES_STAGES_ORIGIN_H
#define MIAI_PASSES_STAGES_ORIGIN_H

#include "core/graph/graph.h"

typedef enum value_origin {
    FROM_SIZES,       /* constants and the sizes of tensors: planning folds it */
    FROM_GIVEN_SIZES, /* a few integers, from those and from short lists among the inputs: folded where it is a size */
    FROM_DATA
} value_origin;

/* Fills one origin for each node. An If counts as data if `is_tested` marks its condition; the list may be NULL. */
void find_origins(const graph *g, const bool *is_tested, value_origin *origins);

/* Whether the graph has a loop, or computes a condition or a size from data. Otherwise one plan can run all of it. */
miai_status needs_stages(const graph *g, bool *is_needed, miai_error *error);

/* By node: whether its value decides a shape or a branch. The caller frees the list. NULL when out of memory. */
bool *find_deciding_values(const graph *g, miai_error *error);

#endif
