/* Reshape, Transpose, Expand and Slice, which are views wherever possible, and Concat. */
#include "common/strides.h"
#include "cpu/simd/copy.h"
#include "cpu/simd/fusion.h"
#include "cpu/simd/ops/ops.h"

void plan_view(builder *b, const miai_node *node) {
    if (node->op == MIAI_OP_RESHAPE && fuse_reshape(b, node)) {
        return;
    }
    view source = value_view(b, node->inputs[0]);
    if (view_through(&source, node, &b->values[node->index].stored)) {
        return;
    }
    bool keeps_channels = node->rank > 2 && memcmp(node->shape, node->inputs[0]->shape, 2 * sizeof(int64_t)) == 0;
    layout order = keeps_channels ? layout_like(b, node, &source) : ROW_MAJOR;
    bool is_row_major = node->rank < 2 || order.axes[1] == 1;
    view target = view_packed(source, is_row_major ? ROW_MAJOR : layout_channels_last(source.rank));
    target.at = value_allocate(b, node, order).at;
    b->values[node->index].owner = emit_copy(b, source, target);
}

void plan_concat(builder *b, const miai_node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        step_close(b, node->inputs[i]);
    }
    view model = value_view(b, largest_input(node));
    view part = value_allocate(b, node, layout_like(b, node, &model));
    int64_t axis = node->attrs->axis;
    for (size_t i = 0; i < node->input_count; i++) {
        part.shape[axis] = (size_t)node->inputs[i]->shape[axis];
        if (part.shape[axis] > 0) {
            b->values[node->index].owner = emit_copy(b, value_view(b, node->inputs[i]), part);
        }
        part.at.offset += node->inputs[i]->shape[axis] * part.strides[axis] * (ptrdiff_t)part.element_size;
    }
}
