/* A Softmax or a norm over the last axis, between 8-bit tensors: it may read bytes, and has an epilogue. */
#ifndef MIAI_CPU_SIMD_OPS_QUANTISED_ROWS_H
#define MIAI_CPU_SIMD_OPS_QUANTISED_ROWS_H

#include "cpu/simd/builder.h"

/* False if the node's own planner must take it. */
bool plan_quantised_rows(builder *b, const miai_node *node);

#endif
