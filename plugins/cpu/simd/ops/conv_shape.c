#include "cpu/simd/ops/conv_shape.h"

conv_shape conv_shape_of(const miai_node *node) {
    bool is_conv = node->op == MIAI_OP_CONV || node->op == MIAI_OP_CONV_INTEGER;
    const miai_attrs *attrs = node->attrs;
    conv_shape shape = {.samples = (size_t)node->shape[0], .groups = (size_t)(is_conv ? attrs->group : node->shape[1])};
    shape.in_channels = (size_t)node->inputs[0]->shape[1];
    shape.out_channels = (size_t)node->shape[1];
    for (int side = 0; side < 2; side++) {
        shape.in_size[side] = (size_t)node->inputs[0]->shape[2 + side];
        shape.out_size[side] = (size_t)node->shape[2 + side];
        shape.taps[side] = (size_t)(is_conv ? node->inputs[1]->shape[2 + side] : attrs->kernel_shape.items[side]);
        shape.strides[side] = (size_t)attrs->strides.items[side];
        shape.dilations[side] = (size_t)attrs->dilations.items[side];
        shape.pads[side] = (size_t)attrs->pads.items[side];
    }
    return shape;
}

bool conv_lay_flat(conv_shape *conv) {
    if (conv->in_size[1] != 1 || conv->out_size[1] != 1 || conv->taps[1] != 1 || conv->pads[1] != 0) {
        return false;
    }
    size_t *pairs[] = {conv->in_size, conv->out_size, conv->taps, conv->strides, conv->dilations, conv->pads};
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++) {
        size_t vertical = pairs[i][0];
        pairs[i][0] = pairs[i][1];
        pairs[i][1] = vertical;
    }
    return true;
}

bool conv_is_pointwise(const conv_shape *conv) {
    for (int side = 0; side < 2; side++) {
        if (conv->taps[side] != 1 || conv->strides[side] != 1 || conv->in_size[side] != conv->out_size[side]) {
            return false;
        }
    }
    return true;
}

bool conv_is_depthwise(const conv_shape *conv) {
    return conv->groups > 1 && conv->groups == conv->in_channels && conv->groups == conv->out_channels;
}

window_origin conv_window(const conv_shape *conv, size_t output_point) {
    size_t line = output_point / conv->out_size[1];
    size_t column = output_point % conv->out_size[1];
    window_origin at = {line / conv->out_size[0], line % conv->out_size[0] * conv->strides[0] - conv->pads[0],
                        column * conv->strides[1] - conv->pads[1], 1};
    size_t last_tap = at.x + (conv->taps[1] - 1) * conv->dilations[1];
    if (at.x < conv->in_size[1] && last_tap < conv->in_size[1]) {
        at.alike = smaller(divide_up(conv->in_size[1] - last_tap, conv->strides[1]), conv->out_size[1] - column);
    }
    return at;
}
