#include "gpu/ops/operands.h"

#include "gpu/epilogue.h"

static bool is_dense(const miai_node *node, gpu_view view, gpu_order order) {
    int64_t strides[MIAI_MAX_RANK];
    strides_dense(node->rank, node->shape, order, strides);
    bool differs = false;
    for (int axis = 0; axis < node->rank; axis++) {
        differs |= node->shape[axis] > 1 && strides[axis] != view.strides[axis];
    }
    return !differs || miai_node_count(node) == 0;
}

static gpu_view dense_copy(gpu_builder *b, const miai_node *node, gpu_order order, bool is_f16) {
    gpu_view source = gpu_view_of(b, node);
    gpu_view copy = gpu_temporary(b, source.dtype, is_f16, miai_node_count(node));
    strides_dense(node->rank, node->shape, order, copy.strides);
    gpu_copy(b, node, source, copy, order);
    return copy;
}

gpu_view gpu_dense(gpu_builder *b, const miai_node *node, gpu_order order) {
    gpu_view view = gpu_view_of(b, node);
    if (!is_dense(node, view, order)) {
        return dense_copy(b, node, order, view.is_f16);
    }
    strides_dense(node->rank, node->shape, order, view.strides);
    return view;
}

gpu_view gpu_dense_half(gpu_builder *b, const miai_node *node, gpu_order order) {
    if (gpu_view_of(b, node).is_f16) {
        return gpu_dense(b, node, order);
    }
    gpu_view *copy = &b->half_copies[node->index];
    if (!copy->storage || !is_dense(node, *copy, order)) {
        *copy = dense_copy(b, node, order, true);
    }
    return *copy;
}

size_t gpu_matrices_of(const miai_node *operand) {
    return miai_shape_count(operand->rank > 2 ? operand->rank - 2 : 0, operand->shape);
}

gpu_view gpu_stacked(gpu_builder *b, const miai_node *node, const miai_node *operand, size_t count, bool as_half) {
    if (gpu_matrices_of(operand) == 1 || gpu_matrices_of(operand) >= count || miai_node_count(operand) == 0) {
        return gpu_dense_operand(b, operand, NULL, as_half);
    }
    miai_node whole = *node;
    whole.rank += (node->inputs[0]->rank == 1) + (node->inputs[1]->rank == 1);
    whole.shape[whole.rank - 2] = operand->shape[operand->rank - 2];
    whole.shape[whole.rank - 1] = operand->shape[operand->rank - 1];
    gpu_view spread =
        gpu_broadcast(as_half ? gpu_dense_half(b, operand, NULL) : gpu_view_of(b, operand), operand, whole.rank);
    gpu_view copy = gpu_temporary(b, operand->dtype, spread.is_f16, miai_node_count(&whole));
    strides_dense(whole.rank, whole.shape, NULL, copy.strides);
    gpu_copy(b, &whole, spread, copy, NULL);
    return copy;
}

gpu_view gpu_bias_view(gpu_builder *b, const miai_node *bias) {
    return bias ? gpu_dense(b, bias, NULL) : (gpu_view){0};
}

void gpu_pass_bias(gpu_call *call, gpu_view bias) {
    gpu_define(call, "HAS_BIAS", bias.storage != NULL);
    if (bias.storage) {
        gpu_pass_input(call, "bias", bias);
    }
}

void gpu_pass_windows(gpu_call *call, const miai_node *node) {
    const miai_attrs *attrs = node->attrs;
    gpu_pass_uint(call, "height", node->inputs[0]->shape[2]);
    gpu_pass_uint(call, "width", node->inputs[0]->shape[3]);
    gpu_pass_divisor(call, "out_height", node->shape[2]);
    gpu_pass_divisor(call, "out_width", node->shape[3]);
    gpu_pass_divisor(call, "taps_across", attrs->kernel_shape.items[1]);
    gpu_pass_uint(call, "stride_y", attrs->strides.items[0]);
    gpu_pass_uint(call, "stride_x", attrs->strides.items[1]);
    gpu_pass_uint(call, "dilation_y", attrs->dilations.items[0]);
    gpu_pass_uint(call, "dilation_x", attrs->dilations.items[1]);
    gpu_pass_uint(call, "pad_y", attrs->pads.items[0]);
    gpu_pass_uint(call, "pad_x", attrs->pads.items[1]);
}
