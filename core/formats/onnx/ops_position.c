/* Ops whose elements follow from their positions. */
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/places.h"
#include "core/formats/onnx/sizes.h"

/* Over the last two axes of x: each element's column minus its row. */
static const miai_node *diagonal_numbers(graph *g, const miai_node *x) {
    const miai_node *rows = along_axis(g, count_up(g, size_of(g, x, x->rank - 2)), 0, 2);
    return build_binary(g, MIAI_OP_SUB, count_up(g, size_of(g, x, x->rank - 1)), rows);
}

static void convert_trilu(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    miai_op side = onnx_flag(call, "upper", true) ? MIAI_OP_GREATER_OR_EQUAL : MIAI_OP_LESS_OR_EQUAL;
    const miai_node *k = onnx_input(call, 1) ? single_integer(g, call->inputs[1]) : size_number(g, 0);
    const miai_node *kept = build_binary(g, side, diagonal_numbers(g, x), k);
    call->outputs[0] = build_where(g, kept, x, build_scalar_bits(g, x->dtype, 0));
}

static void convert_eye_like(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    miai_dtype dtype = onnx_dtype_attr(call, "dtype", x->dtype);
    const miai_node *k = size_number(g, onnx_int(call, "k", 0));
    if (x->rank != 2) {
        onnx_refuse(call, "the input must be a matrix");
    }
    call->outputs[0] = build_cast(g, build_binary(g, MIAI_OP_EQUAL, diagonal_numbers(g, x), k), dtype);
}

/* A negative index counts from the end: in ONNX Runtime, before opset 11 too. An unsigned one is never negative. */
static const miai_node *class_numbers(onnx_call *call, const miai_node *indices, const miai_node *depth) {
    graph *g = call->g;
    const miai_node *wide = build_cast(g, indices, MIAI_I64);
    if (miai_dtype_is_integer(indices->dtype) && !miai_dtype_is_signed(indices->dtype)) {
        return wide;
    }
    const miai_node *from_end = build_binary(g, MIAI_OP_ADD, wide, depth);
    return build_where(g, build_with_scalar(g, MIAI_OP_LESS, wide, 0), from_end, wide);
}

static void convert_one_hot(onnx_call *call) {
    graph *g = call->g;
    const miai_node *indices = call->inputs[0];
    int axis = onnx_axis(call, onnx_int(call, "axis", -1), indices->rank + 1);
    const miai_node *depth = single_integer(g, call->inputs[1]);
    onnx_require(call, build_with_scalar(g, MIAI_OP_GREATER_OR_EQUAL, depth, 0), "the depth is negative");
    const miai_node *wanted = insert_axes(g, class_numbers(call, indices, depth), axis, 1);
    const miai_node *classes = along_axis(g, count_up(g, depth), axis, indices->rank + 1);
    const miai_node *is_on = build_binary(g, MIAI_OP_EQUAL, wanted, classes);
    const miai_node *values = build_reshape(g, call->inputs[2], INTS(2));
    const miai_node *off = build_slice(g, values, 0, 0, 1, 1);
    call->outputs[0] = build_where(g, is_on, build_slice(g, values, 0, 1, 2, 1), off);
}

static void convert_range(onnx_call *call) {
    graph *g = call->g;
    miai_dtype dtype = call->inputs[0]->dtype;
    bool is_half = dtype_is_half(dtype);
    if (!is_half) {
        onnx_ignore_attr(call, "stash_type");
    } else if (onnx_dtype_attr(call, "stash_type", MIAI_F32) != MIAI_F32) {
        onnx_refuse(call, "stash_type must be float");
    }
    const miai_node *bounds[3];
    for (size_t i = 0; i < 3; i++) {
        bounds[i] = widened(g, as_scalar(g, call->inputs[i]));
    }
    const miai_node *range = graph_add(g, MIAI_OP_RANGE, bounds, 3, NULL);
    call->outputs[0] = as_type(g, range, dtype);
}

const onnx_op onnx_position_ops[] = {
    {"Trilu", 14, 1, 2, convert_trilu, 0, false},
    {"EyeLike", 9, 1, 1, convert_eye_like, 0, false},
    {"OneHot", 9, 3, 3, convert_one_hot, 0, false},
    {"Range", 11, 3, 3, convert_range, 0, true},
    {0},
};
