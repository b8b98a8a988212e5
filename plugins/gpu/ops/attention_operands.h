/* The arguments that the kernels of Attention share. Tensors are [batch, tokens, heads * size]. */
#ifndef MIAI_GPU_OPS_ATTENTION_OPERANDS_H
#define MIAI_GPU_OPS_ATTENTION_OPERANDS_H

#include "gpu/call.h"

static inline int64_t gpu_key_size(const miai_node *attention) {
    return attention->inputs[1]->shape[2] / attention->attrs->kv_num_heads;
}

static inline int64_t gpu_value_size(const miai_node *attention) {
    return attention->inputs[2]->shape[2] / attention->attrs->kv_num_heads;
}

/*
 * Defines load_NAME and the strides p.NAME_batch and p.NAME_token. A slice of a wider tensor is read in place. With
 * `as_half`, a float32 tensor is converted first. A power of two that divides the result divides each token's index.
 */
size_t gpu_pass_tokens(gpu_call *call, const char *name, const miai_node *node, bool as_half);

/*
 * Passes everything but the epilogue. A head's queries are cut into `blocks`, one for each work-group. A power of two
 * that divides the result divides the index of each head of q, k and v.
 */
size_t gpu_pass_attention(gpu_call *call, const miai_node *node, size_t blocks, bool as_half);

#endif
