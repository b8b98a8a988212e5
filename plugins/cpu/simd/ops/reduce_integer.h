/* Reductions of integers and bools. Their order does not matter, so threads can share even one long reduction. */
#ifndef MIAI_CPU_SIMD_OPS_REDUCE_INTEGER_H
#define MIAI_CPU_SIMD_OPS_REDUCE_INTEGER_H

#include "cpu/simd/builder.h"

typedef struct reduction_sizes {
    size_t outer, reduced, inner;
} reduction_sizes;

/* Returns the last step of the reduction, not yet emitted. `source` has no gaps. */
step *integer_reduction_step(builder *b, const miai_node *node, place source, reduction_sizes sizes);

#endif
