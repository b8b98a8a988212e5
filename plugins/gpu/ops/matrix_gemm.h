/* The GEMM on the matrix unit, kernels/matrix_gemm.cl. It is also the convolution, as an implicit GEMM. */
#ifndef MIAI_GPU_OPS_MATRIX_GEMM_H
#define MIAI_GPU_OPS_MATRIX_GEMM_H

#include "gpu/ops/gemm_knobs.h"
#include "gpu/ops/gemm_operands.h"

/* Whether the current step can run on the matrix unit, as a GEMM of these sizes. */
bool gpu_matrix_gemm_applies(const gpu_builder *b, const gpu_gemm *gemm);

/* Fills KNOB_MATRIX_TILE and its default. */
void gpu_matrix_gemm_knob(const gpu_builder *b, const gpu_gemm *gemm, gemm_knob_set *set);

void gpu_matrix_gemm(gpu_builder *b, const gpu_gemm *gemm, const int64_t *knobs);

#endif
