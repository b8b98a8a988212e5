/* A Conv seen as a GEMM, with its filters as the right-hand side. */
#ifndef MIAI_GPU_OPS_CONV_FILTERS_H
#define MIAI_GPU_OPS_CONV_FILTERS_H

#include "gpu/ops/gemm.h"

/* Returns the sizes of `count` GEMMs that split the output channels between them. The operands are not set. */
gpu_gemm gpu_conv_as_gemm(const miai_node *conv, size_t count);

/* Sets the right-hand side. Constant weights are packed now; other weights are rearranged in each run. */
void gpu_conv_filters(gpu_builder *b, gpu_gemm *gemm, const miai_node *weights, bool as_half);

#endif
