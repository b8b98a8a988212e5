/* Attention on the matrix unit, kernels/matrix_attention.cl. */
#ifndef MIAI_GPU_OPS_MATRIX_ATTENTION_H
#define MIAI_GPU_OPS_MATRIX_ATTENTION_H

#include "gpu/builder.h"

/* Whether the current step, an Attention, can run on the matrix unit. */
bool gpu_matrix_attention_applies(const gpu_builder *b, const miai_node *node);

void gpu_build_matrix_attention(gpu_builder *b, const miai_node *node);

#endif
