/* Helpers that several ops use to prepare their operands and pass them to a kernel. */
#ifndef MIAI_GPU_OPS_OPERANDS_H
#define MIAI_GPU_OPS_OPERANDS_H

#include "gpu/call.h"

/* Returns a contiguous view of the node in this axis order. Adds a copy if the node's current view is not one. */
gpu_view gpu_dense(gpu_builder *b, const miai_node *node, gpu_order order);

/* Like gpu_dense, but in float16. Ask gpu_takes_half first. */
gpu_view gpu_dense_half(gpu_builder *b, const miai_node *node, gpu_order order);

static inline gpu_view gpu_dense_operand(gpu_builder *b, const miai_node *node, gpu_order order, bool as_half) {
    return (as_half ? gpu_dense_half : gpu_dense)(b, node, order);
}

/* The number of matrices in an operand of a matmul. */
size_t gpu_matrices_of(const miai_node *operand);

/* Returns such an operand as `count` matrices, or as one matrix for the whole batch. Any other broadcast is copied. */
gpu_view gpu_stacked(gpu_builder *b, const miai_node *node, const miai_node *operand, size_t count, bool as_half);

/* Returns the view for gpu_pass_bias. The view has no storage if `bias` is NULL. */
gpu_view gpu_bias_view(gpu_builder *b, const miai_node *bias);

/* Defines HAS_BIAS, and passes the bias if there is one. */
void gpu_pass_bias(gpu_call *call, gpu_view bias);

/* Passes the image sizes, strides, dilations and leading pads of a Conv or a pooling op. */
void gpu_pass_windows(gpu_call *call, const miai_node *node);

#endif
