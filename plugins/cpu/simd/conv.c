/* Conv: the choice of a method, and those that are one matrix product. */
#include "cpu/simd/conv.h"

static conv_shape conv_shape_of(const miai_node *node) {
    const miai_attrs *attrs = node->attrs;
    conv_shape shape = {.samples = (size_t)node->shape[0], .groups = (size_t)attrs->group};
    shape.in_channels = (size_t)node->inputs[0]->shape[1];
    shape.out_channels = (size_t)node->shape[1];
    for (int side = 0; side < 2; side++) {
        shape.in_size[side] = (size_t)node->inputs[0]->shape[2 + side];
        shape.out_size[side] = (size_t)node->shape[2 + side];
        shape.taps[side] = (size_t)node->inputs[1]->shape[2 + side];
        shape.strides[side] = (size_t)attrs->strides.items[side];
        shape.dilations[side] = (size_t)attrs->dilations.items[side];
        shape.pads[side] = (size_t)attrs->pads.items[side];
    }
    return shape;
}

static void gather_line(const conv_shape *conv, const float *line, size_t x, size_t channels, float *to) {
    size_t taps = conv->taps[1];
    if (conv->groups == 1 && conv->dilations[1] == 1 && x < conv->in_size[1] && x + taps <= conv->in_size[1]) {
        memcpy(to, line + x * channels, taps * channels * sizeof *to);
        return;
    }
    for (size_t tap = 0; tap < taps; tap++, x += conv->dilations[1], to += channels) {
        if (x < conv->in_size[1]) {
            memcpy(to, line + x * conv->in_channels, channels * sizeof *to);
        } else {
            memset(to, 0, channels * sizeof *to);
        }
    }
}

static void gather_windows(const gemm_plan *plan, const float *input, size_t group, size_t first, size_t count,
                           float *rows) {
    const conv_shape *conv = &plan->conv;
    size_t channels = conv->in_channels / conv->groups;
    size_t line_floats = conv->taps[1] * channels;
    for (size_t row = first; row < first + count; row++) {
        window_origin at = conv_window(conv, row);
        for (size_t tap = 0; tap < conv->taps[0]; tap++, at.y += conv->dilations[0], rows += line_floats) {
            if (at.y < conv->in_size[0]) {
                const float *line = input + conv_point(conv, at.sample, at.y, 0) * conv->in_channels;
                gather_line(conv, line + group * channels, at.x, channels, rows);
            } else {
                memset(rows, 0, line_floats * sizeof *rows);
            }
        }
    }
}

static bool is_pointwise(const conv_shape *conv) {
    for (int side = 0; side < 2; side++) {
        if (conv->taps[side] != 1 || conv->strides[side] != 1 || conv->in_size[side] != conv->out_size[side]) {
            return false;
        }
    }
    return true;
}

static step *product_step(builder *b, const conv_shape *conv, cpu_knobs knobs, place image, const miai_node *filters) {
    size_t taps = conv->taps[0] * conv->taps[1];
    size_t depth = conv->in_channels / conv->groups * taps;
    size_t columns = conv->out_channels / conv->groups;
    gemm_plan plan = {.segments = 1, .row_stride = conv->in_channels, .conv = *conv, .groups = conv->groups};
    plan.segment_rows = conv->samples * conv->out_size[0] * conv->out_size[1];
    plan.knobs = knobs;
    plan.gather = is_pointwise(conv) ? NULL : gather_windows;
    plan.right = panels_of(b->kernels, depth, columns);
    right_side right = {
        filters, value_packed(b, filters, ROW_MAJOR), 1, {NULL, (ptrdiff_t)depth, (ptrdiff_t)taps, taps, 1}};
    right.source.shape[0] = conv->groups;
    right.source.strides[0] = (ptrdiff_t)(columns * depth);
    return gemm_step(b, plan.gather ? "conv_direct" : "conv_1x1", plan, image, &right);
}

static step *method_step(builder *b, const conv_shape *conv, place image, const miai_node *node) {
    const miai_node *filters = node->inputs[1];
    if (conv->groups > 1 && conv->groups == conv->in_channels && conv->groups == conv->out_channels) {
        return depthwise_step(b, conv, image, filters);
    }
    cpu_knobs knobs = filters->data && winograd_applies(conv)
                          ? choose_winograd_knobs(b, node, winograd_default_tile(b, conv))
                          : choose_product_knobs(b, node);
    return (knobs.winograd_tile ? winograd_step : product_step)(b, conv, knobs, image, filters);
}

void plan_conv(builder *b, const miai_node *node) {
    conv_shape conv = conv_shape_of(node);
    place image = value_packed(b, node->inputs[0], CHANNELS_LAST).at;
    step *made = method_step(b, &conv, image, node);
    step_open(b, made, node, (frame){CHANNELS_LAST, 1, 3});
    if (node->input_count > 2) {
        view bias = value_view(b, node->inputs[2]);
        bias.rank = 3;
        bias.shape[1] = bias.shape[2] = 1;
        step_add_operand(b, made, node, STAGE_ADD, bias);
    }
}
