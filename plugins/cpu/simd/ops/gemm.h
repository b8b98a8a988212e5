/* Plans the GEMM step behind MatMul and im2col convolution: left rows times packed panels, then an epilogue. */
#ifndef MIAI_CPU_SIMD_OPS_GEMM_H
#define MIAI_CPU_SIMD_OPS_GEMM_H

#include "cpu/simd/ops/gemm_run.h"

/* A batch of right operands. The first `batch_axes` axes of `source` index the batch. */
typedef struct right_side {
    const miai_node *node;
    view source;
    int batch_axes;
    matrix_source strides; /* without `data` */
    miai_op reader;        /* each op packs the same constant differently */
} right_side;

/* Packs `right` into panels for the step `user`: now if it is constant, or else in an earlier step of each run. */
place pack_right(builder *b, step *user, const gemm_plan *gemm, const right_side *right);

/* Packs `right`, and returns a step that is not open yet. */
step *gemm_step(builder *b, const miai_node *node, const char *kernel, gemm_plan plan, place left,
                const right_side *right);

/* The steps of K that one pass sums. Chunks are nearly equal, unless they must be the blocks of the definition. */
size_t gemm_chunk_k(const builder *b, size_t k_size, size_t multiple);

#endif
