#include "gpu/ops/attention_operands.h"

#include "gpu/ops/operands.h"

#include <stdio.h>

size_t gpu_pass_tokens(gpu_call *call, const char *name, const miai_node *node, bool as_half) {
    gpu_view view = gpu_view_of(call->builder, node);
    if (as_half && !view.is_f16) {
        view = gpu_dense_half(call->builder, node, NULL);
    } else if (view.strides[0] < 0 || view.strides[1] < 0 || view.strides[2] != 1) {
        view = gpu_dense(call->builder, node, NULL);
    }
    gpu_pass_input(call, name, view);
    int64_t starts = view.offset;
    for (size_t axis = 0; axis < 2; axis++) {
        char field[32];
        int64_t stride = node->shape[axis] > 1 ? view.strides[axis] : 0;
        (void)snprintf(field, sizeof field, "%s_%s", name, axis == 0 ? "batch" : "token");
        gpu_pass_uint(call, field, stride);
        starts |= stride;
    }
    return (size_t)starts;
}

/* The mask may have any strides. Its offset is added to the unsigned index, so negative strides wrap correctly. */
static void pass_mask(gpu_call *call, const miai_node *mask) {
    static const char *const strides[] = {"mask_batch", "mask_head", "mask_query", "mask_key"};
    gpu_view view = gpu_broadcast(gpu_view_of(call->builder, mask), mask, mask->rank);
    gpu_define(call, "MASK_VARIES_BY_QUERY", mask->shape[2] > 1);
    gpu_pass_indexed(call, "mask", view, false);
    for (size_t axis = 0; axis < 4; axis++) {
        gpu_pass_uint(call, strides[axis], view.strides[axis]);
    }
}

size_t gpu_pass_attention(gpu_call *call, const miai_node *node, size_t blocks, bool as_half) {
    const miai_attrs *attrs = node->attrs;
    gpu_define(call, "KEY_SIZE", gpu_key_size(node));
    gpu_define(call, "VALUE_SIZE", gpu_value_size(node));
    gpu_define(call, "HAS_MASK", node->input_count > 3);
    size_t starts = (size_t)(gpu_key_size(node) | gpu_value_size(node));
    starts |= gpu_pass_tokens(call, "q", node->inputs[0], as_half);
    starts |= gpu_pass_tokens(call, "k", node->inputs[1], as_half);
    starts |= gpu_pass_tokens(call, "v", node->inputs[2], as_half);
    if (node->input_count > 3) {
        pass_mask(call, node->inputs[3]);
    }
    gpu_pass_uint(call, "queries", node->shape[1]);
    gpu_pass_uint(call, "keys", node->inputs[1]->shape[1]);
    gpu_pass_divisor(call, "blocks", (int64_t)blocks);
    gpu_pass_divisor(call, "heads", attrs->q_num_heads);
    gpu_pass_divisor(call, "heads_per_key", attrs->q_num_heads / attrs->kv_num_heads);
    gpu_pass_float(call, "scale", (float)attrs->scale);
    return starts;
}
