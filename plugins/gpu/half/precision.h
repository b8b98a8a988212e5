/* Which tensors are float16 at half precision. docs/precision.md states the rule. */
#ifndef MIAI_GPU_HALF_PRECISION_H
#define MIAI_GPU_HALF_PRECISION_H

#include "gpu/builder.h"

static inline bool gpu_is_view(const miai_node *node) {
    return node->op == MIAI_OP_RESHAPE || node->op == MIAI_OP_TRANSPOSE || node->op == MIAI_OP_EXPAND ||
           node->op == MIAI_OP_SLICE;
}

static inline bool gpu_is_gemm(const miai_node *node) {
    return node->op == MIAI_OP_CONV || node->op == MIAI_OP_MATMUL;
}

/* Whether each result draws on all channels of the input. */
static inline bool gpu_mixes_channels(const miai_node *node) {
    return node->op == MIAI_OP_MATMUL || (node->op == MIAI_OP_CONV && node->attrs->group == 1);
}

/* Returns the node that owns the memory behind a chain of views. */
static inline const miai_node *gpu_owner_of(const miai_node *node) {
    while (gpu_is_view(node)) {
        node = node->inputs[0];
    }
    return node;
}

/* Fills b->is_f16, and adds to the program's `kept_f32`. The steps must be formed already. */
void gpu_choose_storage(gpu_builder *b);

/*
 * Whether a Conv, MatMul or Attention may read this input as float16: stored so, through gpu_dense_half, or as packed
 * weights. It becomes false when the graph is compiled again, if a run has left float16's range there.
 */
bool gpu_takes_half(const gpu_builder *b, const miai_node *reader, size_t position);

/* Whether it does: the input is stored as float16, or a copy has been made. */
bool gpu_reads_half(const gpu_builder *b, const miai_node *reader, size_t position);

/* Logs how much of the arithmetic has 16-bit operands. The steps must be built already. */
void gpu_log_half_share(const gpu_builder *b);

#endif
