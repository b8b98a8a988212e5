/* Reductions, ArgMin and ArgMax. */
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/sizes.h"

#include <math.h>

typedef struct reduction {
    graph *g;
    const miai_node *axes; /* NULL for all */
    bool keepdims;
    bool over_no_axes; /* nothing is reduced, but the steps before and after still apply */
} reduction;

static reduction read_reduction(onnx_call *call) {
    reduction r = {call->g, onnx_input(call, 1), onnx_flag(call, "keepdims", true), false};
    bool none_if_empty = onnx_flag(call, "noop_with_empty_axes", false);
    miai_ints listed = onnx_ints(call, "axes");
    if (r.axes && listed.count) {
        onnx_refuse(call, "axes are given both as an attribute and as an input");
    } else if (listed.count) {
        r.axes = build_ints(r.g, listed);
    } else if (r.axes && r.axes->rank == 0) {
        r.axes = build_reshape(r.g, r.axes, INTS(1));
    }
    int64_t count = r.axes && r.axes->rank == 1 ? r.axes->shape[0] : DIM_UNKNOWN;
    if (r.axes && none_if_empty && !dim_is_number(count)) {
        onnx_refuse(call, "noop_with_empty_axes is only supported with a fixed number of axes");
    }
    r.axes = count == 0 ? NULL : r.axes;
    r.over_no_axes = none_if_empty && !r.axes;
    return r;
}

static const miai_node *reduce(const reduction *r, miai_op op, const miai_node *x) {
    return r->over_no_axes ? x : reduce_over(r->g, op, x, r->axes, r->keepdims);
}

/* For a value that was computed with the axes kept. */
static const miai_node *drop_kept_axes(const reduction *r, const miai_node *x) {
    return r->keepdims ? x : reduce(r, MIAI_OP_REDUCE_MAX, x);
}

static void convert_plain(onnx_call *call) {
    reduction r = read_reduction(call);
    miai_op op = (miai_op)call->variant;
    if (call->inputs[0]->dtype == MIAI_BOOL && (op == MIAI_OP_REDUCE_MIN || op == MIAI_OP_REDUCE_MAX)) {
        op = op == MIAI_OP_REDUCE_MIN ? MIAI_OP_REDUCE_AND : MIAI_OP_REDUCE_OR;
    }
    call->outputs[0] = reduce(&r, op, call->inputs[0]);
}

/* The mean of integers rounds toward zero. */
static const miai_node *mean(const reduction *r, const miai_node *x) {
    graph *g = r->g;
    if (miai_dtype_is_float(x->dtype)) {
        return reduce(r, MIAI_OP_REDUCE_MEAN, x);
    }
    x = as_type(g, x, miai_dtype_is_signed(x->dtype) ? MIAI_I64 : MIAI_U64);
    const miai_node *sum = reduce(r, MIAI_OP_REDUCE_SUM, x);
    const miai_node *terms = reduce_over(g, MIAI_OP_REDUCE_PROD, shape_of(g, x), NULL, false);
    const miai_node *sums = reduce_over(g, MIAI_OP_REDUCE_PROD, shape_of(g, sum), NULL, false);
    return sum ? over(g, sum, as_type(g, over(g, terms, sums), sum->dtype)) : NULL;
}

static const miai_node *sum_of_magnitudes(const reduction *r, const miai_node *x) {
    return reduce(r, MIAI_OP_REDUCE_SUM, build_unary(r->g, MIAI_OP_ABS, x));
}

static const miai_node *sum_of_squares(const reduction *r, const miai_node *x) {
    x = widened(r->g, x);
    return reduce(r, MIAI_OP_REDUCE_SUM, times(r->g, x, x));
}

static const miai_node *length(const reduction *r, const miai_node *x) {
    x = as_single(r->g, x);
    return r->over_no_axes ? build_unary(r->g, MIAI_OP_ABS, x) : drop_kept_axes(r, euclidean_norm(r->g, x, r->axes));
}

static const miai_node *log_of_sum(const reduction *r, const miai_node *x) {
    return build_unary(r->g, MIAI_OP_LOG, reduce(r, MIAI_OP_REDUCE_SUM, as_single(r->g, x)));
}

/* The maximum is subtracted first, unless it is infinite. */
static const miai_node *log_of_sum_of_powers(const reduction *r, const miai_node *x) {
    graph *g = r->g;
    x = as_single(g, x);
    if (r->over_no_axes) {
        return x;
    }
    const miai_node *top = reduce_over(g, MIAI_OP_REDUCE_MAX, x, r->axes, true);
    const miai_node *is_finite = build_with_scalar(g, MIAI_OP_LESS, build_unary(g, MIAI_OP_ABS, top), INFINITY);
    top = build_where(g, is_finite, top, scalar_like(g, x, 0));
    return drop_kept_axes(r, plus(g, log_sum_exp_shifted(g, minus(g, x, top), r->axes), top));
}

enum {
    MEAN,
    L1,
    L2,
    SUM_SQUARE,
    LOG_SUM,
    LOG_SUM_EXP
};

static const miai_node *(*const formulas[])(const reduction *r, const miai_node *x) = {
    [MEAN] = mean,          [L1] = sum_of_magnitudes,
    [L2] = length,          [SUM_SQUARE] = sum_of_squares,
    [LOG_SUM] = log_of_sum, [LOG_SUM_EXP] = log_of_sum_of_powers,
};

static void convert_formula(onnx_call *call) {
    reduction r = read_reduction(call);
    call->outputs[0] = as_type(r.g, formulas[call->variant](&r, call->inputs[0]), call->inputs[0]->dtype);
}

static void convert_arg_extreme(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    int axis = onnx_axis(call, onnx_int(call, "axis", 0), x->rank);
    bool last = onnx_flag(call, "select_last_index", false);
    if (onnx_failed(call)) {
        return;
    }
    onnx_require(call, build_with_scalar(g, MIAI_OP_GREATER, size_of(g, x, axis), 0), "the axis is empty");
    const miai_node *y = build_cast(g, position_of_extreme(g, (miai_op)call->variant, x, axis, last), MIAI_I64);
    call->outputs[0] = onnx_flag(call, "keepdims", true) ? y : remove_axis(g, y, axis);
}

/* No opset has both forms of the axes, so one row serves all. */
const onnx_op onnx_reduction_ops[] = {
    {"ReduceSum", 1, 1, 2, convert_plain, MIAI_OP_REDUCE_SUM, true},
    {"ReduceProd", 1, 1, 2, convert_plain, MIAI_OP_REDUCE_PROD, true},
    {"ReduceMin", 1, 1, 2, convert_plain, MIAI_OP_REDUCE_MIN, true},
    {"ReduceMax", 1, 1, 2, convert_plain, MIAI_OP_REDUCE_MAX, true},
    {"ReduceMean", 1, 1, 2, convert_formula, MEAN, true},
    {"ReduceL1", 1, 1, 2, convert_formula, L1, true},
    {"ReduceL2", 1, 1, 2, convert_formula, L2, true},
    {"ReduceSumSquare", 1, 1, 2, convert_formula, SUM_SQUARE, true},
    {"ReduceLogSum", 1, 1, 2, convert_formula, LOG_SUM, true},
    {"ReduceLogSumExp", 1, 1, 2, convert_formula, LOG_SUM_EXP, true},
    {"ArgMin", 1, 1, 1, convert_arg_extreme, MIAI_OP_REDUCE_MIN, false},
    {"ArgMax", 1, 1, 1, convert_arg_extreme, MIAI_OP_REDUCE_MAX, false},
    {0},
};
