/*
 * For ops that fold a tensor along some axes: it is seen as [outer, length, inner], which is outer * inner lines.
 * kernels/lines.cl is the kernel's side.
 */
#ifndef MIAI_GPU_OPS_SEGMENTED_REDUCE_H
#define MIAI_GPU_OPS_SEGMENTED_REDUCE_H

#include "gpu/call.h"

typedef struct gpu_lines {
    gpu_view view;
    int order[MIAI_MAX_RANK]; /* in which the view is dense */
    size_t outer;
    size_t length;
    size_t inner;
} gpu_lines;

/* Bit i of `axes` says that lines run along axis i. The tensor is copied only if those do not lie together in memory,
 * or if `in_sequence` asks for each line in row-major order and it has another. */
gpu_lines gpu_lines_of(gpu_builder *b, const miai_node *x, unsigned axes, bool in_sequence);

/* Passes the tensor as `x`, defines the macros of lines.cl, and returns the grid. */
gpu_grid gpu_pass_lines(gpu_call *call, const gpu_lines *lines);

/* gpu_pass_epilogue for FINISH_AT, which counts the elements of `result` in `order`. */
void gpu_pass_flat_epilogue(gpu_call *call, const miai_node *result, const int order[MIAI_MAX_RANK]);

#endif
