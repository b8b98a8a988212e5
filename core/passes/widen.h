/* Keeps float32 between the ops of a model whose tensors are float16 or bfloat16. */
#ifndef MIAI_PASSES_WIDEN_H
#define MIAI_PASSES_WIDEN_H

#include "core/graph/graph.h"

/*
 * In the result all arithmetic on floats is float32, though a MatMulCompressed keeps its weights. Values are rounded to
 * 16 bits only by a Cast that is not `approximate`, and in the outputs. Inputs and outputs keep their types. Constants
 * are widened by Casts, so pass_simplify should follow.
 */
graph *pass_widen(const graph *from, miai_error *error);

#endif
