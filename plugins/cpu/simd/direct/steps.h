/* Plans the steps of direct convolution. Each function returns an open step, or NULL if its method does not apply. */
#ifndef MIAI_CPU_SIMD_DIRECT_STEPS_H
#define MIAI_CPU_SIMD_DIRECT_STEPS_H

#include "cpu/simd/knobs.h"
#include "cpu/simd/ops/conv_shape.h"

/* The filters must be constant. The result is NHWC. */
step *open_dense_conv(builder *b, const conv_shape *conv, cpu_knobs knobs, const miai_node *node);
/* For layers with so few output channels in a group that this is the fastest method. The result is NCHW. */
step *open_planar_conv(builder *b, const conv_shape *conv, const miai_node *node);
/* The result is NHWC. */
step *open_depthwise_conv(builder *b, const conv_shape *conv, const miai_node *node);
/* For lines that fill a tile, after a light layer. The result is NHWC. */
step *open_max_pool(builder *b, const conv_shape *window, const miai_node *node);

#endif
