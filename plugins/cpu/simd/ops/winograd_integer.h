/* 3x3 ConvInteger by Winograd's method, with exact sums. int8/int8.h says why they are. */
#ifndef MIAI_CPU_SIMD_OPS_WINOGRAD_INTEGER_H
#define MIAI_CPU_SIMD_OPS_WINOGRAD_INTEGER_H

#include "cpu/simd/builder.h"
#include "cpu/simd/ops/conv_shape.h"

/* The step, for the caller to open. NULL if the method does not apply, or would be no faster. */
step *winograd_integer_step(builder *b, const miai_node *node, const conv_shape *conv, place image);

#endif
