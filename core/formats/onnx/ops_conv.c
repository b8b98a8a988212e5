/* Convolutions of one to three spatial axes, and their transposes, all from miai's 2-D Conv. */
#include "core/formats/onnx/ops_conv.h"

#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/window.h"

#include "core/base/limit.h"

/* The most convolutions that one ConvTranspose may become. Without dilation it needs at most two for each side. */
#define MOST_PHASE_GROUPS 4096

typedef struct convolution {
    window w;
    int64_t group;
    const miai_node *x;
    const miai_node *weights;
    const miai_node *bias;   /* or NULL */
    const miai_node *x_zero; /* these two are NULL for floats */
    const miai_node *weights_zero;
} convolution;

static bool read_attributes(onnx_call *call, convolution *c) {
    c->group = onnx_int(call, "group", 1);
    if (c->group < 1 || c->group > LIMIT_DIMENSION) {
        onnx_refuse(call, "group cannot be %lld", (long long)c->group);
    }
    return window_read(call, c->weights, &c->w);
}

static bool read_convolution(onnx_call *call, convolution *c) {
    *c = (convolution){.x = call->inputs[0], .weights = call->inputs[1], .bias = onnx_input(call, 2)};
    if (!miai_dtype_is_float(c->x->dtype)) {
        onnx_refuse(call, "type %s is not supported", miai_dtype_name(c->x->dtype));
    }
    return read_attributes(call, c);
}

/* A 2-D Conv over the window's last two spatial axes, or over its only one. */
static const miai_node *convolve_plane(graph *g, const convolution *c, const miai_node *x, const miai_node *weights) {
    plane sides = window_plane(&c->w, c->w.sides - 2, c->w.sides - 1);
    miai_attrs attrs = plane_attrs(&sides);
    attrs.group = c->group;
    if (c->x_zero) {
        return graph_add(g, MIAI_OP_CONV_INTEGER, NODES(x, weights, c->x_zero, c->weights_zero), &attrs);
    }
    return graph_add(g, MIAI_OP_CONV, (const miai_node *[]){x, weights, c->bias}, c->bias ? 3 : 2, &attrs);
}

/* A 3-D convolution as a 2-D one: each depth slice of the result is an image, whose channels are the input slices under
 * its window. */
static const miai_node *convolve_volume(onnx_call *call, const convolution *c) {
    graph *g = call->g;
    const window *w = &c->w;
    const miai_node *x = pad_axis(call, c->x, 2, size_number(g, w->before[0]), size_number(g, w->after[0]),
                                  c->x_zero ? c->x_zero : build_scalar(g, c->x->dtype, 0));
    const miai_node *in[MIAI_MAX_RANK];
    sizes_of(g, x, in);
    const miai_node *travel = build_with_scalar(g, MIAI_OP_SUB, in[2], (double)window_extent(w, 0));
    onnx_require(call, build_with_scalar(g, MIAI_OP_GREATER_OR_EQUAL, travel, 0),
                 "the window is larger than the padded input");
    const miai_node *layers =
        build_with_scalar(g, MIAI_OP_ADD, build_with_scalar(g, MIAI_OP_DIV, travel, (double)w->strides[0]), 1);
    x = build_transpose(g, build_gather(g, x, window_taps(g, w, 0, layers), 2), INTS(0, 2, 1, 3, 4, 5));
    x = reshape_to(g, x, NODES(size_product(g, x, 0, 2), size_product(g, x, 2, 4), in[3], in[4]));
    const miai_node *weights = c->weights;
    weights = reshape_to(
        g, weights, NODES(size_of(g, weights, 0), size_product(g, weights, 1, 3), shape_between(g, weights, 3, 5)));
    const miai_node *y = convolve_plane(g, c, x, weights);
    return build_transpose(g, reshape_to(g, y, NODES(in[0], layers, shape_between(g, y, 1, 4))), INTS(0, 2, 1, 3, 4));
}

/* window_settle must have been called. */
static const miai_node *convolve(onnx_call *call, const convolution *c) {
    graph *g = call->g;
    if (onnx_failed(call)) {
        return NULL;
    }
    if (c->w.sides == 1) {
        return remove_axis(g, convolve_plane(g, c, insert_axes(g, c->x, 2, 1), insert_axes(g, c->weights, 2, 1)), 2);
    }
    if (c->w.sides == 2) {
        return convolve_plane(g, c, c->x, c->weights);
    }
    return window_need_kernel(call, &c->w) ? convolve_volume(call, c) : NULL;
}

static void convert_conv(onnx_call *call) {
    convolution c;
    if (read_convolution(call, &c)) {
        c.w.same = SAME_FOR_CONV;
        c.x = window_settle(call, &c.w, c.x, 0);
        call->outputs[0] = convolve(call, &c);
    }
}

const miai_node *convolve_integers(onnx_call *call, const miai_node *x, const miai_node *weights,
                                   const miai_node *x_zero, const miai_node *weights_zero) {
    convolution c = {.weights = weights, .x_zero = as_scalar(call->g, x_zero), .weights_zero = weights_zero};
    if (onnx_failed(call) || !read_attributes(call, &c)) {
        return NULL;
    }
    c.w.same = SAME_FOR_CONV;
    c.x = window_settle_with(call, &c.w, x, c.x_zero);
    return convolve(call, &c);
}

static const miai_node *causal_history(graph *g, const miai_node *x, const miai_node *given, const miai_node *length) {
    const miai_node *shape = shape_join(g, NODES(shape_between(g, x, 0, 2), length));
    return given ? reshape_to(g, given, NODES(shape)) : expand_to(g, build_scalar(g, x->dtype, 0), NODES(shape));
}

static void convert_causal_conv(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    const miai_node *weights = call->inputs[1];
    int64_t dilation = call->opset >= 29 ? onnx_int(call, "dilation", 1) : 1;
    bool silu = onnx_choice(call, "activation", (const char *[]){"none", "silu", "swish", NULL}, 0) != 0;
    if (x->rank != 3 || weights->rank != 3 || !node_is_sized(weights) || dilation < 1 || dilation > LIMIT_DIMENSION) {
        onnx_refuse(call, "it needs an input of rank 3, weights of rank 3 with fixed sizes, and a positive dilation");
        return;
    }
    const miai_node *kept = size_number(g, (weights->shape[2] - 1) * dilation);
    const miai_node *samples = build_concat(g, NODES(causal_history(g, x, onnx_input(call, 3), kept), x), 2);
    const miai_node *length = size_of(g, x, 2);
    /* One extra window keeps the convolution defined for an empty input. */
    window w = {.sides = 1, .kernel = {weights->shape[2]}, .strides = {1}, .dilations = {dilation}};
    w.after[0] = x->shape[2] > 0 ? 0 : 1;
    const miai_node *y =
        convolve(call, &(convolution){w, weights->shape[0], samples, weights, .bias = onnx_input(call, 2)});
    y = w.after[0] ? slice_between(g, y, 2, size_number(g, 0), length) : y;
    call->outputs[0] = silu ? build_unary(g, MIAI_OP_SILU, y) : y;
    if (onnx_wants_output(call, 1)) {
        call->outputs[1] = slice_between(g, samples, 2, length, build_binary(g, MIAI_OP_ADD, length, kept));
    }
}

/*
 * ---- ConvTranspose ----
 *
 * Output element q * stride + phase is an ordinary convolution of the input at q, with those taps that fall on the
 * phase. Neighbouring phases that read the same input elements are the channels of one Conv. So nothing is multiplied
 * by an inserted zero.
 */

typedef struct phase {
    int64_t taps;
    int64_t first_tap;
    int64_t lag; /* the first tap reads the input at q - lag */
} phase;

typedef struct phase_group {
    const phase *first;
    int64_t count;
} phase_group;

typedef struct transposed {
    onnx_call *call;
    convolution whole; /* its weights are [output channels, input channels of a group, kernel...] */
    const phase *phases[MAX_SIDES];
    int64_t common[MAX_SIDES];           /* the greatest common divisor of stride and dilation */
    const miai_node *lengths[MAX_SIDES]; /* how many values q takes */
    phase_group chosen[MAX_SIDES];
    int groups_built;
} transposed;

static int64_t longest_lag(const window *w, int side) {
    return (window_extent(w, side) - 1) / w->strides[side];
}

static void find_phases(transposed *t, int side) {
    graph *g = t->call->g;
    const window *w = &t->whole.w;
    int64_t stride = w->strides[side];
    phase *phases = onnx_scratch(t->call, (size_t)stride, sizeof *phases);
    for (int64_t tap = w->kernel[side] - 1; phases && tap >= 0; tap--) {
        int64_t offset = tap * w->dilations[side];
        phase *p = &phases[offset % stride];
        *p = (phase){p->taps + 1, tap, offset / stride};
    }
    int64_t spacing = 1; /* of the taps that fall on one phase */
    while (spacing * w->dilations[side] % stride != 0) {
        spacing++;
    }
    t->phases[side] = phases;
    t->common[side] = stride / spacing;
    t->lengths[side] =
        build_with_scalar(g, MIAI_OP_ADD, size_of(g, t->whole.x, 2 + side), (double)longest_lag(w, side));
}

/* The taps of each chosen phase of a side, last first. */
static const miai_node *chosen_taps(const transposed *t, int side) {
    phase_group group = t->chosen[side];
    int64_t taps = group.first->taps;
    int64_t spacing = t->whole.w.strides[side] / t->common[side];
    size_t count = (size_t)(group.count * taps);
    int64_t *items = onnx_scratch(t->call, count, sizeof *items);
    for (int64_t i = 0; items && i < (int64_t)count; i++) {
        items[i] = group.first[i / taps].first_tap + (taps - 1 - i % taps) * spacing;
    }
    return items ? graph_constant(t->call->g, MIAI_I64, 2, (const int64_t[]){group.count, taps}, items) : NULL;
}

static const miai_node *group_outputs(const transposed *t) {
    graph *g = t->call->g;
    return build_binary(g, MIAI_OP_DIV, size_of(g, t->whole.weights, 0), size_number(g, t->whole.group));
}

/* [batch, groups * phases * output channels of a group, lengths...] for the chosen phases. With phases before channels,
 * an NHWC result along one axis is interleaved already. */
static const miai_node *convolve_chosen(const transposed *t) {
    graph *g = t->call->g;
    int sides = t->whole.w.sides;
    convolution c = {{.sides = sides}, t->whole.group, t->whole.x, .weights = t->whole.weights};
    int64_t order[MIAI_MAX_RANK] = {0};
    order[1 + sides] = 1;
    for (int side = sides - 1; side >= 0; side--) {
        const phase *p = t->chosen[side].first;
        c.w.kernel[side] = p->taps;
        c.w.strides[side] = 1;
        c.w.dilations[side] = p->taps > 1 ? t->whole.w.dilations[side] / t->common[side] : 1;
        c.w.before[side] = p->lag + window_extent(&c.w, side) - 1;
        c.w.after[side] = longest_lag(&t->whole.w, side) - p->lag;
        c.weights = build_gather(g, c.weights, chosen_taps(t, side), 2 + side);
        order[1 + side] = 2 + 2 * side;
        order[2 + sides + side] = 3 + 2 * side;
    }
    const miai_node *split = build_transpose(g, c.weights, (miai_ints){2 + 2 * (size_t)sides, order});
    const miai_node *filter = shape_between(g, split, 1 + sides, 2 + 2 * sides);
    const miai_node *grouped = reshape_to(
        g, split, NODES(size_number(g, c.group), group_outputs(t), size_product(g, split, 1, 1 + sides), filter));
    int64_t swapped[MIAI_MAX_RANK] = {0, 2, 1, 3, 4, 5, 6};
    grouped = build_transpose(g, grouped, (miai_ints){4 + (size_t)sides, swapped});
    c.weights = reshape_to(g, grouped, NODES(size_product(g, split, 0, 1 + sides), filter));
    return convolve(t->call, &c);
}

/* The same as [batch * groups, output channels of a group, phases..., lengths...]. A phase without a tap is 0. */
static const miai_node *build_chosen(transposed *t) {
    graph *g = t->call->g;
    int sides = t->whole.w.sides;
    if (++t->groups_built > MOST_PHASE_GROUPS) {
        return onnx_refuse(t->call, "these strides and dilations need more than %d convolutions", MOST_PHASE_GROUPS);
    }
    const miai_node *sizes[MIAI_MAX_RANK] = {scaled_by(g, size_of(g, t->whole.x, 0), (double)t->whole.group)};
    int64_t order[MIAI_MAX_RANK] = {0, 1 + sides};
    sizes[1 + sides] = group_outputs(t);
    bool empty = false;
    for (int side = 0; side < sides; side++) {
        sizes[1 + side] = size_number(g, t->chosen[side].count);
        sizes[2 + sides + side] = t->lengths[side];
        order[2 + side] = 1 + side;
        order[2 + sides + side] = 2 + sides + side;
        empty = empty || t->chosen[side].first->taps == 0;
    }
    size_t rank = 2 + 2 * (size_t)sides;
    const miai_node *y = empty ? expand_to(g, build_scalar(g, t->whole.x->dtype, 0), sizes, rank)
                               : reshape_to(g, convolve_chosen(t), sizes, rank);
    return build_transpose(g, y, (miai_ints){rank, order});
}

/* Joins all phases of this side and the later ones. */
static const miai_node *build_phases(transposed *t, int side) { // NOLINT(misc-no-recursion): once for each side
    if (side == t->whole.w.sides) {
        return build_chosen(t);
    }
    int64_t stride = t->whole.w.strides[side];
    int64_t most = 2 * t->whole.w.kernel[side] + 1;
    const miai_node **parts =
        (const miai_node **)onnx_scratch(t->call, (size_t)(most < stride ? most : stride), sizeof(miai_node *));
    size_t count = 0;
    for (int64_t start = 0, end = 0; start < stride && !onnx_failed(t->call); start = end) {
        const phase *p = t->phases[side];
        while (end < stride && p[end].taps == p[start].taps && p[end].lag == p[start].lag) {
            end++;
        }
        t->chosen[side] = (phase_group){&p[start], end - start};
        parts[count++] = build_phases(t, side + 1);
    }
    return onnx_failed(t->call) ? NULL : build_concat(t->call->g, parts, count, 2 + side);
}

static const miai_node *interleave_phases(const transposed *t, const miai_node *phases) {
    graph *g = t->call->g;
    const window *w = &t->whole.w;
    int64_t order[MIAI_MAX_RANK] = {0, 1};
    const miai_node *sizes[MIAI_MAX_RANK] = {size_of(g, t->whole.x, 0), size_of(g, t->whole.weights, 0)};
    for (int side = 0; side < w->sides; side++) {
        order[2 + 2 * side] = 2 + w->sides + side;
        order[3 + 2 * side] = 2 + side;
        sizes[2 + side] = build_with_scalar(g, MIAI_OP_MUL, t->lengths[side], (double)w->strides[side]);
    }
    return reshape_to(g, build_transpose(g, phases, (miai_ints){2 + 2 * (size_t)w->sides, order}), sizes,
                      2 + (size_t)w->sides);
}

/* Cuts a side of the interleaved phases to the size that the attributes ask for, or lengthens it with zeros. */
static const miai_node *trim_side(const transposed *t, const miai_node *y, int side, int64_t output_padding,
                                  miai_ints output_shape) {
    graph *g = t->call->g;
    const window *w = &t->whole.w;
    int64_t stride = w->strides[side];
    int64_t surplus = output_padding + window_extent(w, side) - stride; /* without pads, over size * stride */
    int64_t same = surplus > 0 ? surplus : 0; /* ONNX Runtime does not lengthen a result to size * stride */
    const miai_node *total =
        size_number(g, w->padding >= AUTO_PAD_SAME_UPPER ? same : w->before[side] + w->after[side]);
    if (output_shape.count) {
        const miai_node *scaled = build_with_scalar(g, MIAI_OP_MUL, size_of(g, t->whole.x, 2 + side), (double)stride);
        total = build_binary(g, MIAI_OP_SUB, build_with_scalar(g, MIAI_OP_ADD, scaled, (double)surplus),
                             size_number(g, output_shape.items[side]));
    }
    bool stated = !output_shape.count && w->padding < AUTO_PAD_SAME_UPPER;
    const miai_node *before = stated ? size_number(g, w->before[side]) : window_share_before(g, w, total);
    const miai_node *growth =
        build_binary(g, MIAI_OP_SUB, size_number(g, surplus - longest_lag(w, side) * stride), total);
    return pad_axis(t->call, y, 2 + side, build_unary(g, MIAI_OP_NEG, before),
                    build_binary(g, MIAI_OP_ADD, growth, before), build_scalar(g, t->whole.x->dtype, 0));
}

/* [input channels, output channels of a group, kernel...] in the layout of Conv. */
static const miai_node *swap_channels(graph *g, const miai_node *weights, int64_t group) {
    const miai_node *groups = size_number(g, group);
    const miai_node *inputs = build_binary(g, MIAI_OP_DIV, size_of(g, weights, 0), groups);
    const miai_node *outputs = size_of(g, weights, 1);
    const miai_node *split =
        reshape_to(g, weights, NODES(groups, inputs, outputs, size_product(g, weights, 2, weights->rank)));
    return reshape_to(
        g, build_transpose(g, split, INTS(0, 2, 1, 3)),
        NODES(build_binary(g, MIAI_OP_MUL, groups, outputs), inputs, shape_between(g, weights, 2, weights->rank)));
}

static void convert_conv_transpose(onnx_call *call) {
    graph *g = call->g;
    transposed t = {.call = call};
    const window *w = &t.whole.w;
    int64_t output_padding[MAX_SIDES];
    miai_ints output_shape = onnx_ints(call, "output_shape");
    if (!read_convolution(call, &t.whole) || !window_need_kernel(call, w) ||
        !window_list(call, "output_padding", w->sides, 0, output_padding)) {
        return;
    }
    if (output_shape.count && output_shape.count != (size_t)w->sides) {
        onnx_refuse(call, "output_shape must have %d sizes", w->sides);
    }
    t.whole.weights = swap_channels(g, t.whole.weights, t.whole.group);
    for (int side = 0; side < w->sides; side++) {
        find_phases(&t, side);
    }
    const miai_node *y = interleave_phases(&t, build_phases(&t, 0));
    for (int side = 0; y && side < w->sides; side++) {
        y = trim_side(&t, y, side, output_padding[side], output_shape);
    }
    if (y && t.whole.bias) {
        const miai_node *bias = reshape_to(g, t.whole.bias, NODES(size_of(g, y, 1)));
        y = build_binary(g, MIAI_OP_ADD, y, along_axis(g, bias, 1, y->rank));
    }
    call->outputs[0] = y;
}

/* ---- Col2Im ---- */

typedef struct column_side {
    const miai_node *size;
    const miai_node *taps;
    const miai_node *places;
} column_side;

/* The Gather indices of Col2Im, as [windows, size]: tap * places + place for each window that covers an element of the
 * image. Other entries are out of range, so that Gather gives 0. */
static const miai_node *covering_taps(graph *g, const window *w, int side, column_side s) {
    double stride = (double)w->strides[side];
    double dilation = (double)w->dilations[side];
    const miai_node *reach = build_with_scalar(g, MIAI_OP_MUL, build_with_scalar(g, MIAI_OP_SUB, s.taps, 1), dilation);
    const miai_node *windows = build_with_scalar(g, MIAI_OP_ADD, build_with_scalar(g, MIAI_OP_DIV, reach, stride), 1);
    const miai_node *lags = insert_axes(g, count_up(g, build_binary(g, MIAI_OP_MIN, windows, s.places)), 1, 1);
    const miai_node *at = build_with_scalar(g, MIAI_OP_ADD, count_up(g, s.size), (double)w->before[side]);
    const miai_node *latest = build_binary(g, MIAI_OP_MIN, build_with_scalar(g, MIAI_OP_DIV, at, stride),
                                           build_with_scalar(g, MIAI_OP_SUB, s.places, 1));
    const miai_node *place = build_binary(g, MIAI_OP_SUB, latest, lags);
    const miai_node *offset = build_binary(g, MIAI_OP_SUB, at, build_with_scalar(g, MIAI_OP_MUL, place, stride));
    const miai_node *on_tap =
        build_with_scalar(g, MIAI_OP_EQUAL, build_with_scalar(g, MIAI_OP_MOD, offset, dilation), 0);
    const miai_node *valid = both(g, on_tap, build_with_scalar(g, MIAI_OP_GREATER_OR_EQUAL, place, 0));
    const miai_node *row = build_binary(g, MIAI_OP_MUL, build_with_scalar(g, MIAI_OP_DIV, offset, dilation), s.places);
    return build_where(g, valid, build_binary(g, MIAI_OP_ADD, row, place), size_number(g, INT32_MAX));
}

static column_side read_column_side(onnx_call *call, const window *w, int side) {
    graph *g = call->g;
    column_side s = {size_at(g, list_of_length(call, call->inputs[1], MIAI_I64, w->sides, "image_shape"), side),
                     size_at(g, list_of_length(call, call->inputs[2], MIAI_I64, w->sides, "block_shape"), side), NULL};
    const miai_node *reach =
        build_with_scalar(g, MIAI_OP_MUL, build_with_scalar(g, MIAI_OP_SUB, s.taps, 1), (double)w->dilations[side]);
    const miai_node *room =
        build_with_scalar(g, MIAI_OP_ADD, s.size, (double)(w->before[side] + w->after[side] + w->strides[side] - 1));
    s.places = build_with_scalar(g, MIAI_OP_DIV, build_binary(g, MIAI_OP_SUB, room, reach), (double)w->strides[side]);
    return s;
}

static void convert_col2im(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    window w;
    if (x->rank != 3 || call->inputs[1]->rank != 1 || !node_is_sized(call->inputs[1])) {
        onnx_refuse(call, "it needs an input of rank 3, and an image_shape of a fixed length");
    }
    if (onnx_failed(call) || !window_read_steps(call, (int)call->inputs[1]->shape[0], &w)) {
        return;
    }
    column_side sides[MAX_SIDES];
    const miai_node *taps = size_number(g, 1);
    const miai_node *places = taps;
    for (int side = 0; side < w.sides; side++) {
        sides[side] = read_column_side(call, &w, side);
        taps = build_binary(g, MIAI_OP_MUL, taps, sides[side].taps);
        places = build_binary(g, MIAI_OP_MUL, places, sides[side].places);
    }
    onnx_require(call, build_binary(g, MIAI_OP_EQUAL, places, size_of(g, x, 2)),
                 "the input has the wrong number of blocks");
    const miai_node *channels = build_binary(g, MIAI_OP_DIV, size_of(g, x, 1), taps);
    const miai_node *rows = build_binary(g, MIAI_OP_MUL, size_of(g, x, 0), channels);
    const miai_node *y = widened(g, x);
    for (int side = 0; side < w.sides; side++) {
        column_side s = sides[side];
        taps = build_binary(g, MIAI_OP_DIV, taps, s.taps);
        places = build_binary(g, MIAI_OP_DIV, places, s.places);
        y = build_transpose(g, reshape_to(g, y, NODES(rows, s.taps, taps, s.places, places)), INTS(0, 1, 3, 2, 4));
        y = reshape_to(g, y, NODES(rows, build_binary(g, MIAI_OP_MUL, s.taps, s.places), taps, places));
        y = build_reduce(g, MIAI_OP_REDUCE_SUM, build_gather(g, y, covering_taps(g, &w, side, s), 1), INTS(1), false);
        rows = build_binary(g, MIAI_OP_MUL, rows, s.size);
    }
    call->outputs[0] = as_type(g, reshape_to(g, y, NODES(size_of(g, x, 0), channels, call->inputs[1])), x->dtype);
}

const onnx_op onnx_conv_ops[] = {
    {"CausalConvWithState", 27, 2, 4, convert_causal_conv, 0, false},
    {"Col2Im", 18, 3, 3, convert_col2im, 0, false},
    {"Conv", 1, 2, 3, convert_conv, 0, false},
    {"ConvTranspose", 1, 2, 3, convert_conv_transpose, 0, false},
    {0},
};
