/* The planners. Each one turns a node into steps, or into a view of its input. */
#ifndef MIAI_CPU_SIMD_OPS_OPS_H
#define MIAI_CPU_SIMD_OPS_OPS_H

#include "cpu/simd/builder.h"

void plan_arg_sort(builder *b, const miai_node *node);
void plan_attention(builder *b, const miai_node *node);
void plan_concat(builder *b, const miai_node *node);
void plan_conv(builder *b, const miai_node *node);
void plan_conv_integer(builder *b, const miai_node *node);
void plan_cumulative_sum(builder *b, const miai_node *node);
void plan_determinant(builder *b, const miai_node *node);
void plan_dft(builder *b, const miai_node *node);
void plan_float64(builder *b, const miai_node *node);
void plan_gather(builder *b, const miai_node *node);
void plan_map(builder *b, const miai_node *node);
void plan_matmul(builder *b, const miai_node *node);
void plan_matmul_integer(builder *b, const miai_node *node);
void plan_norm(builder *b, const miai_node *node);
void plan_pool(builder *b, const miai_node *node);
void plan_recurrent(builder *b, const miai_node *node);
void plan_reduction(builder *b, const miai_node *node);
void plan_roi_align(builder *b, const miai_node *node);
void plan_rotary_embedding(builder *b, const miai_node *node);
void plan_scalar(builder *b, const miai_node *node);
void plan_scatter(builder *b, const miai_node *node);
void plan_softmax(builder *b, const miai_node *node);
void plan_view(builder *b, const miai_node *node);

/* Whether plan_float64 takes this op. */
bool has_float64_kernel(const miai_node *node);

#endif
