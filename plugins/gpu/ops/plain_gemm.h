/* The GEMM on ordinary arithmetic, kernels/gemm.cl and tiled_gemm.cl. Every device has it, and it takes every shape. */
#ifndef MIAI_GPU_OPS_PLAIN_GEMM_H
#define MIAI_GPU_OPS_PLAIN_GEMM_H

#include "gpu/ops/gemm_knobs.h"
#include "gpu/ops/gemm_operands.h"

/* Fills these kernels' knobs and their defaults, and the default algorithm. */
void gpu_plain_gemm_knobs(const gpu_builder *b, const gpu_gemm *gemm, gemm_knob_set *set);

void gpu_plain_gemm(gpu_builder *b, const gpu_gemm *gemm, const int64_t *knobs);

#endif
