/*
 * The ops around 8-bit tensors. Quantising and dequantising are several nodes each, and join the epilogues of their
 * neighbours, so that only bytes reach memory.
 */
#ifndef MIAI_CPU_SIMD_OPS_QUANTISE_H
#define MIAI_CPU_SIMD_OPS_QUANTISE_H

#include "cpu/simd/builder.h"

/* Plans the node, if it is one of those. Otherwise this does nothing, and returns false. */
bool plan_if_quantised(builder *b, const miai_node *node);

#endif
