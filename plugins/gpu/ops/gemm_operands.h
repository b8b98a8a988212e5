/* What a GEMM computes, and the arguments that its kernels share. */
#ifndef MIAI_GPU_OPS_GEMM_OPERANDS_H
#define MIAI_GPU_OPS_GEMM_OPERANDS_H

#include "gpu/call.h"

/*
 * A batch of GEMMs, [rows, K] by [K, columns], where K = taps * channels. `taps` is the number of positions in a Conv's
 * window, and 1 for a plain matrix. Strides count elements.
 */
typedef struct gpu_gemm {
    size_t batch;
    size_t rows;
    size_t columns;
    size_t taps;
    size_t channels;

    gpu_view lhs;
    size_t lhs_row_stride;
    size_t lhs_batch_stride;
    const miai_node *im2col_of; /* if not NULL, `lhs` is this Conv's NHWC input, and the kernel does im2col */

    gpu_view rhs;
    size_t rhs_row_stride; /* at least `columns`; the kernel may read the padding */
    size_t rhs_batch_stride;
    gpu_view scales;     /* optional: the factor that undoes the scaling of each column of float16 weights */
    const void *packing; /* for the rhs_element_fn */

    /* The epilogue sees the batch's results as one matrix: stacked as rows, or as columns for a grouped Conv. */
    gpu_order order;
    const miai_node *bias;
    gpu_view result; /* if set, it receives the dense sums, and there is no bias or epilogue */
} gpu_gemm;

static inline size_t gpu_gemm_k(const gpu_gemm *gemm) {
    return gemm->taps * gemm->channels;
}

/* Defines SCALED, and passes the scales of float16 weights. */
void gpu_pass_gemm_scales(gpu_call *call, const gpu_gemm *gemm);

/* Passes the operands, their sizes and their strides. */
void gpu_pass_gemm(gpu_call *call, const gpu_gemm *gemm);

/* Passes `result`, or else the bias and what places a sum for the epilogue, which the caller must pass. */
void gpu_pass_gemm_result(gpu_call *call, const gpu_gemm *gemm);

#endif
