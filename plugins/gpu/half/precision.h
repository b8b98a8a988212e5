/* Which tensors are stored as float16 at half precision. docs/precision.md states the rule. */
#ifndef MIAI_GPU_HALF_PRECISION_H
#define MIAI_GPU_HALF_PRECISION_H

#include "gpu/builder.h"

/* Fills b->is_f16. The steps must be formed already. For a constant, the flag says how a GEMM packs it. */
void gpu_choose_storage(gpu_builder *b);

/* Whether a Conv, MatMul or Attention may read this input as float16, be it stored so or through gpu_dense_half. */
bool gpu_takes_half(const gpu_builder *b, const miai_node *reader, size_t position);

#endif
