/* Reshape, Transpose, Expand and Slice, which are views wherever possible, and Concat. */
#include "common/strides.h"
#include "cpu/simd/copy.h"
#include "cpu/simd/fusion.h"
#include "cpu/simd/ops/ops.h"
#include "cpu/simd/ops/resample.h"

void plan_view(builder *b, const miai_node *node) {
    if (node->op == MIAI_OP_RESHAPE && fuse_reshape(b, node)) {
        return;
    }
    view source = value_view(b, node->inputs[0]);
    if (view_through(&source, node, &b->values[node->index].stored)) {
        return;
    }
    if (open_depth_to_space(b, node, &source)) {
        return;
    }
    bool keeps_channels = node->rank > 2 && memcmp(node->shape, node->inputs[0]->shape, 2 * sizeof(int64_t)) == 0;
    layout order = keeps_channels ? layout_like(b, node, &source) : ROW_MAJOR;
    bool is_row_major = node->rank < 2 || order.axes[1] == 1;
    view target = view_packed(source, is_row_major ? ROW_MAJOR : layout_channels_last(source.rank));
    target.at = value_allocate(b, node, order).at;
    b->values[node->index].owner = emit_copy(b, source, target);
}

/* The frame of the open step that computes `input`, if the Concat alone reads that value. Otherwise NULL. */
static const frame *open_frame_of(const builder *b, const miai_node *input) {
    const value *head = step_head_of(b, input);
    bool is_open = head->is_open && head->tail == input->index && !b->values[input->index].compute;
    bool is_private = input->use_count == 1 && b->values[input->index].output_number == 0;
    return is_open && is_private && input->dtype == MIAI_F32 ? &head->owner->epilogue.cut : NULL;
}

/* Makes the open step of `input` store its result in its part of the Concat. False if that takes a copy. */
static bool store_in_part(builder *b, const miai_node *input, const view *part) {
    const frame *cut = open_frame_of(b, input);
    frame_strides strides;
    if (!cut || !view_fits(part, cut, &strides)) {
        return false;
    }
    b->values[input->index].stored = *part;
    b->values[input->index].is_placed = true;
    step_close(b, input);
    return true;
}

void plan_concat(builder *b, const miai_node *node) {
    const miai_node *largest = largest_input(node);
    const frame *cut = open_frame_of(b, largest);
    view model = cut ? view_packed(view_of_shape(largest), cut->order) : value_view(b, largest);
    view part = value_allocate(b, node, layout_like(b, node, &model));
    int64_t axis = node->attrs->axis;
    for (size_t i = 0; i < node->input_count; i++) {
        const miai_node *input = node->inputs[i];
        part.shape[axis] = (size_t)input->shape[axis];
        if (part.shape[axis] > 0) {
            b->values[node->index].owner = store_in_part(b, input, &part) ? b->values[input->index].owner
                                                                          : emit_copy(b, value_view(b, input), part);
        }
        part.at.offset += input->shape[axis] * part.strides[axis] * (ptrdiff_t)part.element_size;
    }
}
