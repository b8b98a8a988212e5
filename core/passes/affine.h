/* Batch-norm folding. */
#ifndef MIAI_PASSES_AFFINE_H
#define MIAI_PASSES_AFFINE_H

#include "core/graph/graph.h"

/*
 * Turns each BatchNormalization with constant parameters into a Mul and an Add per channel, and folds those into the
 * constant weights of a Conv or MatMul whose result nothing else reads. The graph must be simplified.
 */
graph *pass_fold_affine(const graph *from, miai_error *error);

#endif
