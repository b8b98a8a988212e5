/* Ops that combine each element with those before it along an axis. */
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/places.h"
#include "core/formats/onnx/sizes.h"

/* log(exp(a) + exp(b)). Equal operands count as 0 apart, even if they are infinite. */
static const miai_node *log_add_exp(graph *g, const miai_node *a, const miai_node *b) {
    const miai_node *larger = build_binary(g, MIAI_OP_MAX, a, b);
    const miai_node *gap = build_binary(g, MIAI_OP_SUB, build_binary(g, MIAI_OP_MIN, a, b), larger);
    const miai_node *zero = scalar_like(g, a, 0);
    gap = build_where(g, build_binary(g, MIAI_OP_EQUAL, a, b), zero, gap);
    return build_binary(g, MIAI_OP_ADD, larger, build_unary(g, MIAI_OP_SOFTPLUS, gap));
}

/* Scans 16-bit floats in f32, so that each result is rounded only once. */
static const miai_node *scan_wide(graph *g, const miai_node *x, int axis, build_combine_fn combine) {
    return x ? as_type(g, build_scan(g, widened(g, x), axis, combine), x->dtype) : NULL;
}

/* x as [outer, length, inner], around an axis that only a plan knows. */
static const miai_node *around_axis(onnx_call *call, const miai_node *x, const miai_node *axis) {
    graph *g = call->g;
    const miai_node *rank = size_number(g, x->rank);
    require_up_to(call, build_binary(g, MIAI_OP_ADD, axis, rank), size_number(g, 2 * (int64_t)x->rank - 1),
                  "the axis is out of range");
    const miai_node *sizes = shape_of(g, x);
    const miai_node *bounds[4] = {size_number(g, 0)};
    bounds[1] = build_binary(g, MIAI_OP_MOD, axis, rank);
    bounds[2] = build_with_scalar(g, MIAI_OP_ADD, bounds[1], 1);
    bounds[3] = rank;
    const miai_node *parts[3];
    for (size_t i = 0; i < 3; i++) {
        const miai_node *own = slice_between(g, sizes, 0, bounds[i], bounds[i + 1]);
        parts[i] = build_reduce(g, MIAI_OP_REDUCE_PROD, own, INTS(0), true);
    }
    return reshape_to(g, x, parts, 3);
}

static const miai_node *flipped(graph *g, const miai_node *x, int axis) {
    return build_slice(g, x, axis, -1, INT64_MIN, -1);
}

/* Shifts the elements one position along the axis, and puts `first` in front. */
static const miai_node *delayed(graph *g, const miai_node *x, int axis, double first) {
    const miai_node *front = build_slice(g, x, axis, 0, 1, 1);
    if (!front) {
        return NULL;
    }
    const miai_node *value = build_scalar(g, x->dtype, first);
    front = expand_to(g, value, NODES(shape_of(g, front)));
    return build_concat(g, NODES(front, build_slice(g, x, axis, 0, -1, 1)), axis);
}

/* The variant is Add or Mul. */
static void convert_cumulative(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    bool reverse = onnx_flag(call, "reverse", false);
    bool exclusive = onnx_flag(call, "exclusive", false);
    const miai_node *given = single_integer(g, call->inputs[1]);
    int64_t number = 0;
    size_t count = 0;
    bool is_known = constant_ints(given, &number, 1, &count) || x->rank == 0;
    int axis = is_known ? onnx_axis(call, number, x->rank) : 1;
    const miai_node *y = is_known ? x : around_axis(call, x, given);
    if (onnx_failed(call)) {
        return;
    }
    y = reverse ? flipped(g, y, axis) : y;
    y = exclusive ? delayed(g, y, axis, call->variant == MIAI_OP_MUL) : y;
    y = call->variant == MIAI_OP_MUL ? scan_wide(g, y, axis, times)
                                     : graph_add(g, MIAI_OP_CUM_SUM, &y, 1, &(miai_attrs){.axis = axis});
    y = reverse ? flipped(g, y, axis) : y;
    call->outputs[0] = reshape_to(g, y, NODES(shape_of(g, x)));
}

static void convert_log_cum_sum_exp(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    int axis = onnx_axis(call, onnx_int(call, "axis", 0), x->rank);
    if (!miai_dtype_is_float(x->dtype)) {
        onnx_refuse(call, "the input must be of a float type");
    }
    const miai_node *y = onnx_failed(call) ? NULL : scan_wide(g, x, axis, log_add_exp);
    call->outputs[0] = reshape_to(g, y, NODES(shape_of(g, x)));
}

const onnx_op onnx_cumulative_ops[] = {
    {"CumSum", 11, 2, 2, convert_cumulative, MIAI_OP_ADD, false},
    {"CumProd", 26, 2, 2, convert_cumulative, MIAI_OP_MUL, false},
    {"LogCumSumExp", 29, 1, 1, convert_log_cum_sum_exp, 0, false},
    {0},
};
