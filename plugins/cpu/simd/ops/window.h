/* Depthwise convolution and pools, whose windows slide over each channel alone. Vectors run across the channels. */
#ifndef MIAI_CPU_SIMD_OPS_WINDOW_H
#define MIAI_CPU_SIMD_OPS_WINDOW_H

#include "cpu/simd/builder.h"
#include "cpu/simd/ops/conv_shape.h"

/* Returns a step that is not open yet. */
step *depthwise_step(builder *b, const conv_shape *conv, place image, const miai_node *filters);

#endif
