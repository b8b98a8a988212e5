/* The ways to compute a Conv, and what they share. */
#ifndef MIAI_GPU_CONV_H
#define MIAI_GPU_CONV_H

#include "gpu/ops/gemm.h"

/* A Conv as `count` products that share out its output channels, with neither side set yet. */
product gpu_conv_sizes(const miai_node *conv, size_t count);

/* Sets the right side of those: packed if the weights are constant, and else copied in the run. */
void gpu_conv_filters(gpu_builder *b, product *work, const miai_node *weights);

/* Whether Winograd's method applies to a Conv, and the method itself, with a tile of 2 or 4. */
bool gpu_winograd_applies(const miai_node *conv);
void gpu_build_winograd(gpu_builder *b, const miai_node *conv, size_t tile, int64_t width, const int64_t *knobs);

/* The same for the kernel of depthwise convolutions, which has knobs of its own. */
bool gpu_depthwise_applies(const miai_node *conv);
void gpu_build_depthwise(gpu_builder *b, const miai_node *conv);

#endif
