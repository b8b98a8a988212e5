/* Pad and CenterCropPad, one axis at a time. A constant margin is a Concat, and any other a Gather. */
#include "core/formats/onnx/axes.h"

typedef enum pad_mode {
    PAD_CONSTANT,
    PAD_REFLECT,
    PAD_EDGE,
    PAD_WRAP
} pad_mode;

/* For each position, inside the axis or in its padding, the index of the element to read. */
static const miai_node *source_places(graph *g, pad_mode mode, const miai_node *places, const miai_node *size) {
    const miai_node *last = build_with_scalar(g, MIAI_OP_SUB, size, 1);
    if (mode == PAD_EDGE) {
        return build_binary(g, MIAI_OP_MIN, build_with_scalar(g, MIAI_OP_MAX, places, 0), last);
    }
    if (mode == PAD_WRAP) {
        return build_binary(g, MIAI_OP_MOD, places, size);
    }
    const miai_node *period = build_with_scalar(g, MIAI_OP_MUL, last, 2);
    const miai_node *phase = build_binary(g, MIAI_OP_MOD, places, period);
    return build_binary(g, MIAI_OP_MIN, phase, build_binary(g, MIAI_OP_SUB, period, phase));
}

/* Negative pads are applied first, so that the padding repeats none of the elements that they remove. */
static const miai_node *pad_with_own_elements(onnx_call *call, const miai_node *x, int axis, const miai_node *before,
                                              const miai_node *after, pad_mode mode) {
    graph *g = call->g;
    const miai_node *cut_before = build_with_scalar(g, MIAI_OP_MIN, before, 0);
    x = pad_axis(call, x, axis, cut_before, build_with_scalar(g, MIAI_OP_MIN, after, 0), build_scalar(g, x->dtype, 0));
    before = build_with_scalar(g, MIAI_OP_MAX, before, 0);
    const miai_node *growth = build_binary(g, MIAI_OP_ADD, before, build_with_scalar(g, MIAI_OP_MAX, after, 0));
    if (!x || size_is(growth, 0)) {
        return x;
    }
    const miai_node *size = size_of(g, x, axis);
    onnx_require(call, build_binary(g, MIAI_OP_LESS_OR_EQUAL, build_with_scalar(g, MIAI_OP_MIN, growth, 1), size),
                 "an empty axis can only be padded with a constant");
    const miai_node *places =
        build_binary(g, MIAI_OP_SUB, count_up(g, build_binary(g, MIAI_OP_ADD, size, growth)), before);
    return build_gather(g, x, source_places(g, mode, places, size), axis);
}

/* `pads` has two entries for each axis of the input. */
static void pad_all_axes(onnx_call *call, const miai_node *pads, const miai_node *fill) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    const char *const modes[] = {"constant", "reflect", "edge", call->opset >= 19 ? "wrap" : NULL, NULL};
    pad_mode mode = (pad_mode)onnx_choice(call, "mode", modes, PAD_CONSTANT);
    pads = list_of_length(call, pads, MIAI_I64, 2 * (int64_t)x->rank, "pads");
    /* Clamps the pads so that no sum of them overflows. A pad past the limit on sizes still is past it. */
    pads = build_with_scalar(g, MIAI_OP_MAX, build_with_scalar(g, MIAI_OP_MIN, pads, 0x1p40), -0x1p40);
    for (int axis = 0; !onnx_failed(call) && axis < x->rank; axis++) {
        const miai_node *before = size_at(g, pads, axis);
        const miai_node *after = size_at(g, pads, x->rank + axis);
        x = mode == PAD_CONSTANT ? pad_axis(call, x, axis, before, after, fill)
                                 : pad_with_own_elements(call, x, axis, before, after, mode);
    }
    call->outputs[0] = x;
}

static void convert_pad_by_attributes(onnx_call *call) {
    graph *g = call->g;
    const miai_node *fill = build_scalar(g, MIAI_F32, onnx_real(call, "value", 0));
    pad_all_axes(call, build_ints(g, onnx_ints(call, call->opset < 2 ? "paddings" : "pads")),
                 build_cast(g, fill, call->inputs[0]->dtype));
}

/* Pads for some axes, as pads for all. */
static const miai_node *spread_pads(onnx_call *call, const miai_node *pads, const miai_node *list, int rank) {
    graph *g = call->g;
    int64_t items[MIAI_MAX_RANK];
    int axes[MIAI_MAX_RANK];
    size_t count = 0;
    if (!constant_ints(list, items, MIAI_MAX_RANK, &count)) {
        const miai_node *pairs =
            reshape_to(g, pads, NODES(size_number(g, 2), size_product(g, list, 0, list->rank), size_number(g, 1)));
        const miai_node *placed = build_binary(g, MIAI_OP_MUL, pairs, mark_axes(call, list, rank));
        return build_reshape(g, build_reduce(g, MIAI_OP_REDUCE_SUM, placed, INTS(1), false), INTS(-1));
    }
    if (!distinct_axes(call, (miai_ints){count, items}, rank, axes)) {
        return NULL;
    }
    int64_t sources[2 * MIAI_MAX_RANK] = {0}; /* the first is a 0 put before the pads */
    for (size_t i = 0; i < count; i++) {
        sources[axes[i]] = (int64_t)(1 + i);
        sources[rank + axes[i]] = (int64_t)(1 + count + i);
    }
    pads = shape_join(g, NODES(size_number(g, 0), list_of_length(call, pads, MIAI_I64, 2 * (int64_t)count, "pads")));
    return build_gather(g, pads, build_ints(g, (miai_ints){2 * (size_t)rank, sources}), 0);
}

static void convert_pad(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    const miai_node *value = onnx_input(call, 2);
    const miai_node *axes = onnx_input(call, 3);
    bool given = value && !(value->rank == 1 && value->shape[0] == 0);
    pad_all_axes(call, axes ? spread_pads(call, call->inputs[1], axes, x->rank) : call->inputs[1],
                 given ? build_reshape_exact(g, value, 0, NULL) : build_scalar(g, x->dtype, 0));
}

static void convert_center_crop_pad(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    int axes[MIAI_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    miai_ints listed = onnx_ints(call, "axes");
    size_t count = listed.count ? listed.count : (size_t)x->rank;
    distinct_axes(call, listed, x->rank, axes);
    const miai_node *targets = list_of_length(call, call->inputs[1], MIAI_I64, (int64_t)count, "shape");
    for (size_t i = 0; i < count && !onnx_failed(call); i++) {
        const miai_node *growth = build_binary(g, MIAI_OP_SUB, size_at(g, targets, (int64_t)i), size_of(g, x, axes[i]));
        /* Div rounds toward zero, so an odd element is added or taken at the end. */
        const miai_node *before = build_with_scalar(g, MIAI_OP_DIV, growth, 2);
        x = pad_axis(call, x, axes[i], before, build_binary(g, MIAI_OP_SUB, growth, before),
                     build_scalar(g, x->dtype, 0));
    }
    call->outputs[0] = x;
}

const onnx_op onnx_pad_ops[] = {
    {"CenterCropPad", 18, 2, 2, convert_center_crop_pad, 0, false},
    {"Pad", 1, 1, 1, convert_pad_by_attributes, 0, false},
    {"Pad", 11, 2, 3, convert_pad, 0, false},
    {"Pad", 18, 2, 4, convert_pad, 0, false},
    {0},
};
