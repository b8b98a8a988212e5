/* Reshape, Transpose, Expand and Slice, which are views wherever possible, and Concat. */
#include "common/strides.h"
#include "cpu/simd/copy.h"
#include "cpu/simd/ops/ops.h"

void plan_view(builder *b, const miai_node *node) {
    view source = value_view(b, node->inputs[0]);
    if (!view_through(&source, node, &b->values[node->index].stored)) {
        view target = view_packed(source, ROW_MAJOR);
        target.at = value_allocate(b, node, ROW_MAJOR).at;
        b->values[node->index].owner = emit_copy(b, source, target);
    }
}

void plan_concat(builder *b, const miai_node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        step_close(b, node->inputs[i]);
    }
    /* NHWC images stay NHWC. */
    view model = value_view(b, largest_input(node));
    bool image = node->rank == 4 && view_is_packed(&model, NHWC) && !view_is_packed(&model, ROW_MAJOR);
    view part = value_allocate(b, node, image ? NHWC : ROW_MAJOR);
    int64_t axis = node->attrs->axis;
    for (size_t i = 0; i < node->input_count; i++) {
        part.shape[axis] = (size_t)node->inputs[i]->shape[axis];
        if (part.shape[axis] > 0) {
            b->values[node->index].owner = emit_copy(b, value_view(b, node->inputs[i]), part);
        }
        part.at.offset += node->inputs[i]->shape[axis] * part.strides[axis] * (ptrdiff_t)part.element_size;
    }
}
