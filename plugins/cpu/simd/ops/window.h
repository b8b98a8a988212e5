/* Depthwise convolution and pools, whose windows slide over each channel alone. Vectors run across the channels. */
#ifndef MIAI_CPU_SIMD_OPS_WINDOW_H
#define MIAI_CPU_SIMD_OPS_WINDOW_H

#include "cpu/simd/knobs.h"
#include "cpu/simd/ops/conv_shape.h"

/* Packs the filters as a single panel, with one row for each tap. */
place pack_depthwise_filters(builder *b, step *user, const conv_shape *conv, const miai_node *filters);
/* For filters whose sums are too long for the direct kernel. Returns a step that is not open yet. */
step *long_depthwise_step(builder *b, const conv_shape *conv, cpu_knobs knobs, place image, const miai_node *node);
/* Likewise not open yet. */
step *pool_step(builder *b, const conv_shape *window, cpu_knobs knobs, place image, const miai_node *node);

#endif
