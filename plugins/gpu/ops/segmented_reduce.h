/*
 * The host side of kernels/segmented_reduce.cl, which reductions, Softmax and the norms share. A segment is the
 * elements that reduce to one value. The tensor is seen as [outer, length, inner]: outer * inner segments of `length`
 * elements each.
 */
#ifndef MIAI_GPU_OPS_SEGMENTED_REDUCE_H
#define MIAI_GPU_OPS_SEGMENTED_REDUCE_H

#include "gpu/call.h"

typedef struct gpu_segments {
    gpu_view view;
    int order[MIAI_MAX_RANK]; /* the axis order in which the view is contiguous */
    size_t outer;
    size_t length;
    size_t inner;
    bool is_serial; /* one thread must take a whole segment, in order */
} gpu_segments;

/*
 * Bit i of `axes` is set if axis i is reduced. The tensor is copied only if the reduced axes are not adjacent in
 * memory, or if `row_major` asks for each segment in row-major order and the tensor has another.
 */
gpu_segments gpu_segments_of(gpu_builder *b, const miai_node *x, unsigned axes, bool row_major);

/* Passes the tensor as `x`, defines the macros of segmented_reduce.cl, and returns the grid. */
gpu_grid gpu_pass_segments(gpu_call *call, const gpu_segments *segments);

/* Like gpu_pass_epilogue, but for EPILOGUE_AT, which takes a flat index into `result` with its axes in `order`. */
void gpu_pass_flat_epilogue(gpu_call *call, const miai_node *result, const int order[MIAI_MAX_RANK]);

#endif
