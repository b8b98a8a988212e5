/*
 * Evaluates shape arithmetic (Shape, Gather, Concat, Mul, ...) symbolically, so that a model's outputs have named sizes
 * before it is planned. Plans do not rely on this: there the same nodes are constant-folded.
 */
#ifndef MIAI_GRAPH_SHAPE_KNOWN_H
#define MIAI_GRAPH_SHAPE_KNOWN_H

#include "core/graph/shape/job.h"

/* The elements of the node that is being added, as dims, or NULL if they cannot be told yet. */
const int64_t *known_infer(shape_job *job);

#endif
