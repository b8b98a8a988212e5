/*
 * Convolutions and pools, by im2col. Height and width are unfolded in turn, so a kernel costs KH + KW slices, not
 * KH * KW.
 */
#include "core/passes/lower/rules.h"

#include <math.h>
#include <stdlib.h>

/* How a window moves along the height (side 0) or the width (side 1), which are always a tensor's last two axes. */
typedef struct window {
    int side;
    int64_t taps;
    int64_t dilation;
    int64_t stride;
    int64_t places;
    int64_t padding; /* before the first element */
} window;

static window window_of(const miai_node *node, int side) {
    const miai_attrs *attrs = node->attrs;
    return (window){.side = side,
                    .taps = attrs->kernel_shape.items[side],
                    .dilation = attrs->dilations.items[side],
                    .stride = attrs->strides.items[side],
                    .places = node->shape[2 + side],
                    .padding = attrs->pads.items[side]};
}

/* A tensor of `fill` with the shape of x, except for `size` on `axis`. */
static const miai_node *margin(graph *g, const miai_node *x, const miai_node *fill, int axis, int64_t size) {
    int64_t shape[MIAI_MAX_RANK];
    memcpy(shape, x->shape, sizeof shape);
    shape[axis] = size;
    return build_expand(g, fill, (miai_ints){(size_t)x->rank, shape});
}

/* Pads at the end as far as the last window reaches, which with ceil_mode may be past the stated padding. */
static const miai_node *pad(graph *g, const miai_node *x, const miai_node *fill, window w) {
    if (!x) {
        return NULL;
    }
    int axis = x->rank - 2 + w.side;
    int64_t after = (w.places - 1) * w.stride + (w.taps - 1) * w.dilation + 1 - w.padding - x->shape[axis];
    const miai_node *parts[3];
    size_t count = 0;
    if (w.padding > 0) {
        parts[count++] = margin(g, x, fill, axis, w.padding);
    }
    parts[count++] = x;
    if (after > 0) {
        parts[count++] = margin(g, x, fill, axis, after);
    }
    return count > 1 ? build_concat(g, parts, count, axis) : x;
}

/* [..., H, W] becomes [..., taps, places, W] or [..., taps, H, places]: what each tap meets at each place. */
static const miai_node *unfold(graph *g, const miai_node *x, const miai_node *fill, window w) {
    if (!x) {
        return NULL;
    }
    const miai_node **taps = calloc((size_t)w.taps, sizeof(const miai_node *));
    if (!taps) {
        return graph_no_memory(g);
    }
    int tap_axis = x->rank - 2;
    int64_t shape[MIAI_MAX_RANK];
    memcpy(shape, x->shape, sizeof shape);
    shape[tap_axis] = 1;
    shape[tap_axis + 1] = x->shape[tap_axis];
    shape[tap_axis + 2] = x->shape[tap_axis + 1];
    const miai_node *padded = pad(g, build_reshape_exact(g, x, x->rank + 1, shape), fill, w);
    for (int64_t tap = 0; padded && tap < w.taps; tap++) {
        int64_t first = tap * w.dilation;
        taps[tap] =
            build_slice(g, padded, tap_axis + 1 + w.side, first, first + (w.places - 1) * w.stride + 1, w.stride);
    }
    const miai_node *result = build_concat(g, taps, (size_t)w.taps, tap_axis);
    free((void *)taps);
    return result;
}

/* Fills in the first two operands of a convolution's GEMM: [groups, filters, K] and [batch, groups, K, points]. */
static void conv_matrices(graph *g, const miai_node *node, const miai_node *const *inputs, const miai_node *padding,
                          const miai_node **operands) {
    const miai_node *patches =
        unfold(g, unfold(g, inputs[0], padding, window_of(node, 0)), padding, window_of(node, 1));
    int64_t groups = node->attrs->group;
    int64_t depth = (int64_t)miai_shape_count(3, node->inputs[1]->shape + 1);
    const int64_t filter_shape[] = {groups, node->shape[1] / groups, depth};
    const int64_t patch_shape[] = {node->shape[0], groups, depth, node->shape[2] * node->shape[3]};
    operands[0] = build_reshape_exact(g, inputs[1], 3, filter_shape);
    operands[1] = build_reshape_exact(g, patches, 4, patch_shape);
}

const miai_node *lower_conv(graph *g, const miai_node *node, const miai_node *const *inputs) {
    const miai_node *operands[2];
    conv_matrices(g, node, inputs, build_scalar(g, node->dtype, 0), operands);
    const miai_node *y = graph_add(g, MIAI_OP_MATMUL, operands, 2, NULL);
    y = build_reshape_exact(g, y, node->rank, node->shape);
    return node->input_count > 2 ? build_binary(g, MIAI_OP_ADD, y, build_reshape(g, inputs[2], INTS(-1, 1, 1))) : y;
}

const miai_node *lower_conv_integer(graph *g, const miai_node *node, const miai_node *const *inputs) {
    const miai_node *operands[] = {NULL, NULL, inputs[3], inputs[2]};
    conv_matrices(g, node, inputs, inputs[2], operands);
    if (miai_node_count(node->inputs[3]) > 1) {
        operands[2] = build_reshape(g, inputs[3], INTS(node->attrs->group, -1, 1));
    }
    return build_reshape_exact(g, graph_add(g, MIAI_OP_MATMUL_INTEGER, operands, 4, NULL), node->rank, node->shape);
}

static const miai_node *reduce_window(graph *g, miai_op op, const miai_node *x, const miai_node *fill, window w) {
    return build_reduce(g, op, unfold(g, x, fill, w), INTS(2), false);
}

const miai_node *lower_max_pool(graph *g, const miai_node *node, const miai_node *const *inputs) {
    const miai_node *fill = build_scalar(g, node->dtype, -INFINITY);
    const miai_node *rows = reduce_window(g, MIAI_OP_REDUCE_MAX, inputs[0], fill, window_of(node, 0));
    return reduce_window(g, MIAI_OP_REDUCE_MAX, rows, fill, window_of(node, 1));
}

/* The mean along one side. The divisor is the same sum over a line that is nonzero only where a tap counts. */
static const miai_node *average_along(graph *g, const miai_node *node, const miai_node *x, int side) {
    window w = window_of(node, side);
    const miai_node *zero = build_scalar(g, node->dtype, 0);
    const miai_node *mark = build_scalar(g, node->dtype, lower_sum_scale((double)w.taps));
    const miai_node *sums = reduce_window(g, MIAI_OP_REDUCE_SUM, build_binary(g, MIAI_OP_MUL, x, mark), zero, w);
    int64_t line[] = {1, 1, 1, 1};
    line[2 + side] = node->inputs[0]->shape[2 + side];
    if (node->attrs->count_include_pad) {
        line[2 + side] += w.padding + node->attrs->pads.items[2 + side];
        w.padding = 0;
    }
    const miai_node *marks = build_expand(g, mark, (miai_ints){4, line});
    return build_binary(g, MIAI_OP_DIV, sums, reduce_window(g, MIAI_OP_REDUCE_SUM, marks, zero, w));
}

const miai_node *lower_average_pool(graph *g, const miai_node *node, const miai_node *const *inputs) {
    return average_along(g, node, average_along(g, node, inputs[0], 0), 1);
}
