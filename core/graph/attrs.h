/* Taking a node's attributes into a graph. */
#ifndef MIAI_GRAPH_ATTRS_H
#define MIAI_GRAPH_ATTRS_H

#include "core/graph/ops.h"
#include "core/graph/shape/job.h"

/* Checks and copies the op's own attributes from `given`. If the inputs that stand for attributes are all constant,
 * they become attributes too, and the job's input count drops. */
bool attrs_adopt(shape_job *job, const miai_attrs *given);

/* A copy with its own lists. NULL when out of memory. */
miai_attrs *attrs_copy(arena *memory, miai_op op, const miai_attrs *attrs);

uint64_t attrs_hash(miai_op op, const miai_attrs *attrs, uint64_t seed);

#endif
