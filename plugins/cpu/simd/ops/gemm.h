/* The step behind MatMul and every convolution but Winograd's: rows times packed matrices, then an epilogue. */
#ifndef MIAI_CPU_SIMD_OPS_GEMM_H
#define MIAI_CPU_SIMD_OPS_GEMM_H

#include "cpu/simd/ops/gemm_run.h"

/* Right sides, as a view whose leading `batch_axes` count them. */
typedef struct right_side {
    const miai_node *node;
    view source;
    int batch_axes;
    matrix_source strides; /* without `data` */
} right_side;

/* Packs `right` for `user`: now if it is constant, or else in a step before. */
place pack_right(builder *b, step *user, const gemm_plan *gemm, const right_side *right);

/* A step that is not open yet. It packs `right`. */
step *gemm_step(builder *b, const miai_node *node, const char *kernel, gemm_plan plan, place left,
                const right_side *right);

#endif
