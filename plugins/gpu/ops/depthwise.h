/* Direct convolution for depthwise layers, and for groups so narrow that a GEMM's tiles would be mostly empty. */
#ifndef MIAI_GPU_OPS_DEPTHWISE_H
#define MIAI_GPU_OPS_DEPTHWISE_H

#include "gpu/builder.h"

bool gpu_depthwise_applies(const miai_node *conv);
void gpu_build_depthwise(gpu_builder *b, const miai_node *conv);

#endif
