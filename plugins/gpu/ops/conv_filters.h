/* The ways to compute a Conv, and what they share. */
#ifndef MIAI_GPU_OPS_CONV_FILTERS_H
#define MIAI_GPU_OPS_CONV_FILTERS_H

#include "gpu/ops/gemm.h"

/* A Conv as `count` products that share out its output channels, with neither side set yet. */
product gpu_conv_sizes(const miai_node *conv, size_t count);

/* Sets the right side of those: packed if the weights are constant, and else copied in the run. */
void gpu_conv_filters(gpu_builder *b, product *work, const miai_node *weights);

#endif
