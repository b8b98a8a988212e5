/* The ops that read shapes, or that rearrange elements without looking at them. */
#include "core/formats/onnx/axes.h"

#define LARGEST_BLOCK 32768

static void convert_shape(onnx_call *call) {
    const miai_node *shape = shape_of(call->g, call->inputs[0]);
    bool part = call->opset >= 15 && (onnx_has_attr(call, "start") || onnx_has_attr(call, "end"));
    call->outputs[0] =
        part ? build_slice(call->g, shape, 0, onnx_int(call, "start", 0), onnx_int(call, "end", INT64_MAX), 1) : shape;
}

static void convert_size(onnx_call *call) {
    call->outputs[0] = size_product(call->g, call->inputs[0], 0, call->inputs[0]->rank);
}

/* Import assumes that a symbolic size in a Reshape's target is not 0, and folds what follows from that. But a 0 means
 * "copy the input's axis", so the run must fail if such a size is 0 and that axis is not empty. */
static void require_no_late_copy(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    int64_t target[KNOWN_MAX];
    size_t count = 0;
    node_known_values(call->inputs[1], target, &count);
    for (int axis = 0; axis < x->rank && axis < (int)count; axis++) {
        if (!dim_is_number(target[axis]) && target[axis] != DIM_UNKNOWN && target[axis] != x->shape[axis]) {
            const miai_node *is_given = build_cast(g, size_at(g, call->inputs[1], axis), MIAI_BOOL);
            const miai_node *is_empty = build_with_scalar(g, MIAI_OP_EQUAL, size_of(g, x, axis), 0);
            onnx_require(call, build_binary(g, MIAI_OP_BITWISE_OR, is_given, is_empty),
                         "a computed size is 0, which without allowzero would copy another size from the input");
        }
    }
}

static void convert_reshape(onnx_call *call) {
    miai_attrs attrs = {.allowzero = call->opset >= 14 && onnx_flag(call, "allowzero", false)};
    call->outputs[0] = graph_add(call->g, MIAI_OP_RESHAPE, call->inputs, 2, &attrs);
    if (!attrs.allowzero && call->inputs[1]->rank == 1) {
        require_no_late_copy(call);
    }
}

static void convert_flatten(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    int64_t given = onnx_int(call, "axis", 1);
    int axis = given == x->rank ? x->rank : onnx_axis(call, given, x->rank);
    call->outputs[0] = reshape_to(g, x, NODES(size_product(g, x, 0, axis), size_product(g, x, axis, x->rank)));
}

/* ---- Squeeze and Unsqueeze ---- */

/* The list that is an attribute before opset 13, and the second input from then on. NULL if there is none. */
static const miai_node *moved_list(onnx_call *call, const char *name) {
    if (call->opset >= 13) {
        return onnx_input(call, 1);
    }
    return onnx_has_attr(call, name) ? build_ints(call->g, onnx_ints(call, name)) : NULL;
}

/* Marks the axes of a constant list. False if it is not constant, or is refused. */
static bool mark_constant_axes(onnx_call *call, const miai_node *list, int rank, bool marked[MIAI_MAX_RANK]) {
    int64_t items[MIAI_MAX_RANK];
    int axes[MIAI_MAX_RANK];
    size_t count = 0;
    if (!constant_ints(list, items, MIAI_MAX_RANK, &count) ||
        !distinct_axes(call, (miai_ints){count, items}, rank, axes)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        marked[axes[i]] = true;
    }
    return true;
}

/* An i64 vector with 1 for each axis that the list does not name. */
static const miai_node *unlisted_axes(onnx_call *call, const miai_node *list, int rank) {
    const miai_node *listed = build_reduce(call->g, MIAI_OP_REDUCE_SUM, mark_axes(call, list, rank), INTS(0), false);
    return build_cast(call->g, build_with_scalar(call->g, MIAI_OP_EQUAL, listed, 0), MIAI_I64);
}

/* For each of `rank` marks, the sum of those before it. */
static const miai_node *marks_before(graph *g, const miai_node *marks, int rank) {
    const miai_node *places = count_up(g, size_number(g, rank));
    const miai_node *earlier = build_binary(g, MIAI_OP_LESS, places, insert_axes(g, places, 1, 1));
    return build_reduce(g, MIAI_OP_REDUCE_SUM, build_where(g, earlier, marks, size_number(g, 0)), INTS(1), false);
}

static const miai_node *squeeze_in_plan(onnx_call *call, const miai_node *x, const miai_node *list) {
    graph *g = call->g;
    const miai_node *shape = shape_of(g, x);
    const miai_node *single = build_with_scalar(g, MIAI_OP_EQUAL, shape, 1);
    const miai_node *kept = NULL;
    const miai_node *rank = NULL;
    if (list) {
        kept = unlisted_axes(call, list, x->rank);
        rank = build_binary(g, MIAI_OP_SUB, size_number(g, x->rank), size_product(g, list, 0, list->rank));
        onnx_require(call, build_binary(g, MIAI_OP_BITWISE_OR, single, build_cast(g, kept, MIAI_BOOL)),
                     "only an axis of size 1 can be removed");
    } else {
        kept = build_cast(g, build_unary(g, MIAI_OP_BITWISE_NOT, single), MIAI_I64);
        rank = build_reduce(g, MIAI_OP_REDUCE_SUM, kept, INTS(0), false);
    }
    const miai_node *lands =
        build_binary(g, MIAI_OP_EQUAL, marks_before(g, kept, x->rank), insert_axes(g, count_up(g, rank), 1, 1));
    const miai_node *sizes = build_where(g, lands, build_binary(g, MIAI_OP_MUL, shape, kept), size_number(g, 0));
    return reshape_to(g, x, NODES(build_reduce(g, MIAI_OP_REDUCE_SUM, sizes, INTS(1), false)));
}

static void convert_squeeze(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    const miai_node *list = moved_list(call, "axes");
    if (list && node_is_sized(list) && miai_node_count(list) == 0) {
        list = NULL; /* ONNX Runtime takes an empty list for none */
    }
    bool goes[MIAI_MAX_RANK] = {false};
    if (list ? !mark_constant_axes(call, list, x->rank, goes) : !node_is_sized(x)) {
        call->outputs[0] = squeeze_in_plan(call, x, list);
        return;
    }
    const miai_node *sizes[MIAI_MAX_RANK];
    size_t rank = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        if (goes[axis]) {
            onnx_require(call, build_with_scalar(g, MIAI_OP_EQUAL, size_of(g, x, axis), 1),
                         "only an axis of size 1 can be removed");
        } else if (list || x->shape[axis] != 1) {
            sizes[rank++] = size_of(g, x, axis);
        }
    }
    call->outputs[0] = rank ? reshape_to(g, x, sizes, rank) : build_reshape_exact(g, x, 0, NULL);
}

static const miai_node *unsqueeze_in_plan(onnx_call *call, const miai_node *x, const miai_node *list, int rank) {
    graph *g = call->g;
    const miai_node *old = unlisted_axes(call, list, rank);
    const miai_node *sizes = build_gather(g, shape_of(g, x), marks_before(g, old, rank), 0);
    return reshape_to(g, x, NODES(build_where(g, build_cast(g, old, MIAI_BOOL), sizes, size_number(g, 1))));
}

static void convert_unsqueeze(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    const miai_node *list = moved_list(call, "axes");
    if (!list || !node_is_sized(list)) {
        onnx_refuse(call, "axes must be a list of a fixed length");
        return;
    }
    if (miai_node_count(list) > (size_t)(MIAI_MAX_RANK - x->rank)) {
        onnx_refuse(call, "the result's rank is past the limit of %d", MIAI_MAX_RANK);
        return;
    }
    int rank = x->rank + (int)miai_node_count(list);
    bool added[MIAI_MAX_RANK] = {false};
    if (!mark_constant_axes(call, list, rank, added)) {
        call->outputs[0] = unsqueeze_in_plan(call, x, list, rank);
        return;
    }
    const miai_node *sizes[MIAI_MAX_RANK];
    for (int axis = 0, old = 0; axis < rank; axis++) {
        sizes[axis] = added[axis] ? size_number(g, 1) : size_of(g, x, old++);
    }
    call->outputs[0] = rank ? reshape_to(g, x, sizes, (size_t)rank) : x;
}

/* ---- Copies and cuts ---- */

static void convert_transpose(onnx_call *call) {
    call->outputs[0] = build_transpose(call->g, call->inputs[0], onnx_ints(call, "perm"));
}

static void convert_expand(onnx_call *call) {
    call->outputs[0] = graph_add(call->g, MIAI_OP_EXPAND, call->inputs, 2, NULL);
}

static void convert_constant_of_shape(onnx_call *call) {
    graph *g = call->g;
    const miai_node *value = onnx_tensor_attr(call, "value");
    if (value && miai_node_count(value) != 1) {
        onnx_refuse(call, "value must have one element");
    }
    value = value ? build_reshape_exact(g, value, 0, NULL) : build_scalar(g, MIAI_F32, 0);
    call->outputs[0] = build_binary(g, MIAI_OP_EXPAND, value, call->inputs[0]);
}

static void convert_tile(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    const miai_node *repeats = list_of_length(call, call->inputs[1], MIAI_I64, x->rank, "repeats");
    const miai_node *one = size_number(g, 1);
    for (int axis = x->rank - 1; axis >= 0 && !onnx_failed(call); axis--) {
        const miai_node *times = size_at(g, repeats, axis);
        if (size_is(times, 1)) {
            continue;
        }
        const miai_node *sizes[MIAI_MAX_RANK];
        sizes_of(g, x, sizes);
        sizes[axis] = build_binary(g, MIAI_OP_MUL, sizes[axis], times);
        const miai_node *rows =
            reshape_to(g, x, NODES(size_product(g, x, 0, axis), one, size_product(g, x, axis, x->rank)));
        x = reshape_to(g, expand_to(g, rows, NODES(one, times, one)), sizes, (size_t)x->rank);
    }
    call->outputs[0] = x;
}

static void convert_concat(onnx_call *call) {
    if (!onnx_has_attr(call, "axis")) {
        onnx_refuse(call, "axis is required");
    }
    call->outputs[0] = build_concat(call->g, call->inputs, call->input_count, onnx_int(call, "axis", 0));
}

/* The size of each part of an axis that is split evenly. With num_outputs the last one may be smaller. */
static const miai_node *even_part(onnx_call *call, const miai_node *size) {
    graph *g = call->g;
    int64_t parts = (int64_t)call->output_count;
    if (call->opset >= 18 && onnx_has_attr(call, "num_outputs")) {
        if (onnx_int(call, "num_outputs", 0) != parts) {
            return onnx_refuse(call, "num_outputs differs from the number of outputs, %lld", (long long)parts);
        }
        size = build_with_scalar(g, MIAI_OP_ADD, size, (double)(parts - 1));
    } else {
        const miai_node *rest = build_with_scalar(g, MIAI_OP_MOD, size, (double)parts);
        onnx_require(call, build_with_scalar(g, MIAI_OP_EQUAL, rest, 0), "the axis does not split into equal parts");
    }
    return build_with_scalar(g, MIAI_OP_DIV, size, (double)parts);
}

static void convert_split(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    int axis = onnx_axis(call, onnx_int(call, "axis", 0), x->rank);
    const miai_node *parts = moved_list(call, "split");
    if (onnx_failed(call)) {
        return;
    }
    const miai_node *size = size_of(g, x, axis);
    const miai_node *even = NULL;
    if (parts && !(parts->rank == 1 && parts->shape[0] == 0)) {
        parts = list_of_length(call, parts, MIAI_I64, (int64_t)call->output_count, "split");
        onnx_require(call, build_with_scalar(g, MIAI_OP_GREATER_OR_EQUAL, parts, 0), "a part's size is negative");
        onnx_require(call, build_binary(g, MIAI_OP_LESS_OR_EQUAL, parts, size), "a part is larger than the axis");
    } else {
        even = even_part(call, size);
    }
    const miai_node *start = size_number(g, 0);
    for (size_t i = 0; i < call->output_count && !onnx_failed(call); i++) {
        const miai_node *end = build_binary(g, MIAI_OP_ADD, start, even ? even : size_at(g, parts, (int64_t)i));
        if (i + 1 == call->output_count) {
            onnx_require(call, build_binary(g, even ? MIAI_OP_LESS_OR_EQUAL : MIAI_OP_EQUAL, even ? start : end, size),
                         "the parts do not add up to the size of the axis");
        }
        call->outputs[i] = slice_between(g, x, axis, start, end);
        start = end;
    }
}

static void convert_slice_by_attributes(onnx_call *call) {
    miai_attrs attrs = {
        .starts = onnx_ints(call, "starts"), .ends = onnx_ints(call, "ends"), .axes = onnx_ints(call, "axes")};
    if (!onnx_has_attr(call, "starts")) {
        onnx_refuse(call, "starts is required");
    }
    call->outputs[0] = graph_add(call->g, MIAI_OP_SLICE, call->inputs, 1, &attrs);
}

static bool all_go_forward(const miai_node *steps) {
    int64_t items[MIAI_MAX_RANK];
    size_t count = 0;
    bool forward = constant_ints(steps, items, MIAI_MAX_RANK, &count);
    for (size_t i = 0; forward && i < count; i++) {
        forward = items[i] > 0;
    }
    return forward;
}

/* To ONNX Runtime the largest i32 or i64 means "to the end" in either direction. ONNX's text makes a backward slice
 * with such an end empty. */
static const miai_node *open_backward_ends(graph *g, const miai_node *ends, const miai_node *steps) {
    /* Slice refuses what does not fit, which broadcasting would hide. */
    bool lengths_differ =
        node_is_sized(ends) && node_is_sized(steps) && miai_node_count(ends) != miai_node_count(steps);
    if (all_go_forward(steps) || !miai_dtype_is_signed(ends->dtype) || lengths_differ) {
        return ends;
    }
    ends = build_cast(g, ends, MIAI_I64);
    const miai_node *is_open =
        build_binary(g, MIAI_OP_BITWISE_OR, build_binary(g, MIAI_OP_EQUAL, ends, size_number(g, INT32_MAX)),
                     build_binary(g, MIAI_OP_EQUAL, ends, size_number(g, INT64_MAX)));
    is_open = build_binary(g, MIAI_OP_BITWISE_AND, is_open, build_with_scalar(g, MIAI_OP_LESS, steps, 0));
    return build_where(g, is_open, size_number(g, INT64_MIN), ends);
}

static void convert_slice(onnx_call *call) {
    graph *g = call->g;
    const miai_node *inputs[] = {call->inputs[0], call->inputs[1], call->inputs[2], onnx_input(call, 3),
                                 onnx_input(call, 4)};
    size_t count = inputs[3] ? 4 : 3;
    if (inputs[4]) {
        inputs[3] = inputs[3] ? inputs[3] : count_up(g, size_at(g, shape_of(g, inputs[1]), 0));
        inputs[2] = open_backward_ends(g, inputs[2], inputs[4]);
        count = 5;
    }
    call->outputs[0] = graph_add(g, MIAI_OP_SLICE, inputs, count, NULL);
}

/* ---- Blocks of an image ---- */

/* The block size, or NULL. `channel_first` is whether the elements of a block are neighbours in depth. */
static const miai_node *read_block(onnx_call *call, int mode_since, bool *channel_first) {
    int64_t side = onnx_int(call, "blocksize", 0);
    *channel_first = call->opset >= mode_since && onnx_choice(call, "mode", (const char *[]){"DCR", "CRD", NULL}, 0);
    if (side < 1 || side > LARGEST_BLOCK) {
        return onnx_refuse(call, "blocksize must be from 1 to %d", LARGEST_BLOCK);
    }
    return call->inputs[0]->rank == 4 ? size_number(call->g, side) : onnx_refuse(call, "the input must have rank 4");
}

static void convert_depth_to_space(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    bool channel_first = false;
    const miai_node *side = read_block(call, 11, &channel_first);
    const miai_node *size[MIAI_MAX_RANK];
    sizes_of(g, x, size);
    const miai_node *depth = build_binary(g, MIAI_OP_DIV, size[1], build_binary(g, MIAI_OP_MUL, side, side));
    if (channel_first) {
        x = build_transpose(g, reshape_to(g, x, NODES(size[0], depth, side, side, size[2], size[3])),
                            INTS(0, 1, 4, 2, 5, 3));
    } else {
        x = build_transpose(g, reshape_to(g, x, NODES(size[0], side, side, depth, size[2], size[3])),
                            INTS(0, 3, 4, 1, 5, 2));
    }
    const miai_node *height = build_binary(g, MIAI_OP_MUL, size[2], side);
    call->outputs[0] = reshape_to(g, x, NODES(size[0], depth, height, build_binary(g, MIAI_OP_MUL, size[3], side)));
}

static void convert_space_to_depth(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    bool channel_first = false;
    const miai_node *side = read_block(call, 28, &channel_first);
    const miai_node *size[MIAI_MAX_RANK];
    sizes_of(g, x, size);
    const miai_node *depth = build_binary(g, MIAI_OP_MUL, size[1], build_binary(g, MIAI_OP_MUL, side, side));
    const miai_node *height = build_binary(g, MIAI_OP_DIV, size[2], side);
    const miai_node *width = build_binary(g, MIAI_OP_DIV, size[3], side);
    x = reshape_to(g, x, NODES(size[0], size[1], height, side, width, side));
    x = build_transpose(g, x, channel_first ? INTS(0, 1, 3, 5, 2, 4) : INTS(0, 3, 5, 1, 2, 4));
    call->outputs[0] = reshape_to(g, x, NODES(size[0], depth, height, width));
}

const onnx_op onnx_shape_ops[] = {
    {"Concat", 4, 1, SIZE_MAX, convert_concat, 0, true},
    {"ConstantOfShape", 9, 1, 1, convert_constant_of_shape, 0, true},
    {"DepthToSpace", 1, 1, 1, convert_depth_to_space, 0, false},
    {"Expand", 8, 2, 2, convert_expand, 0, true},
    {"Flatten", 1, 1, 1, convert_flatten, 0, false},
    {"Reshape", 5, 2, 2, convert_reshape, 0, true},
    {"Shape", 1, 1, 1, convert_shape, 0, true},
    {"Size", 1, 1, 1, convert_size, 0, false},
    {"Slice", 1, 1, 1, convert_slice_by_attributes, 0, true},
    {"Slice", 10, 3, 5, convert_slice, 0, true},
    {"SpaceToDepth", 1, 1, 1, convert_space_to_depth, 0, false},
    {"Split", 2, 1, 1, convert_split, 0, false},
    {"Split", 13, 1, 2, convert_split, 0, false},
    {"Squeeze", 1, 1, 1, convert_squeeze, 0, false},
    {"Squeeze", 13, 1, 2, convert_squeeze, 0, false},
    {"Tile", 6, 2, 2, convert_tile, 0, false},
    {"Transpose", 1, 1, 1, convert_transpose, 0, true},
    {"Unsqueeze", 1, 1, 1, convert_unsqueeze, 0, false},
    {"Unsqueeze", 13, 2, 2, convert_unsqueeze, 0, false},
    {0},
};
