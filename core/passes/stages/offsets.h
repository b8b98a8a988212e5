/* Keeps computed offsets out of the keys of plans. */
#ifndef MIAI_PASSES_STAGES_OFFSETS_H
#define MIAI_PASSES_STAGES_OFFSETS_H

#include "core/graph/graph.h"

/*
 * A Slice or a Range whose start comes from data would need a plan for each start, such as one for each iteration of a
 * loop. This rewrites it so that only its length decides a shape. Takes over `from`, which may be NULL.
 */
graph *pass_split_offsets(graph *from, miai_error *error);

#endif
