#include "core/formats/onnx/formula.h"

#include "core/formats/onnx/sizes.h"

#include <stdio.h>

const miai_node *as_scalar(graph *g, const miai_node *x) {
    return x && x->rank == 0 ? x : build_reshape_exact(g, x, 0, NULL);
}

const miai_node *scaled_by(graph *g, const miai_node *x, double factor) {
    return factor == 1 ? x : build_with_scalar(g, MIAI_OP_MUL, x, factor);
}

const miai_node *is_nan(graph *g, const miai_node *x) {
    return build_unary(g, MIAI_OP_BITWISE_NOT, build_binary(g, MIAI_OP_EQUAL, x, x));
}

const miai_node *sign_of(graph *g, const miai_node *x) {
    const miai_node *rest = x;
    if (x && (miai_dtype_is_float(x->dtype) || miai_dtype_is_signed(x->dtype))) {
        rest = build_where(g, build_with_scalar(g, MIAI_OP_LESS, x, 0), scalar_like(g, x, -1), x);
    }
    return build_where(g, build_with_scalar(g, MIAI_OP_GREATER, x, 0), scalar_like(g, x, 1), rest);
}

/* tanh(x / 2) is (exp(x) - 1) / (exp(x) + 1), so nothing needs to cancel. */
const miai_node *exp_minus_one(graph *g, const miai_node *x) {
    const miai_node *ratio = build_unary(g, MIAI_OP_TANH, scaled_by(g, x, 0.5));
    return times(g, ratio, build_with_scalar(g, MIAI_OP_ADD, build_unary(g, MIAI_OP_EXP, x), 1));
}

/* 1 + x rounds away the low bits of x. Scaling the logarithm by x / (sum - 1) makes up for that. */
const miai_node *log_one_plus(graph *g, const miai_node *x) {
    const miai_node *sum = build_with_scalar(g, MIAI_OP_ADD, x, 1);
    const miai_node *kept = build_with_scalar(g, MIAI_OP_SUB, sum, 1);
    const miai_node *rough = build_unary(g, MIAI_OP_LOG, sum);
    const miai_node *corrected = times(g, rough, over(g, x, kept));
    const miai_node *y = build_where(g, build_binary(g, MIAI_OP_EQUAL, kept, x), rough, corrected);
    return build_where(g, build_with_scalar(g, MIAI_OP_EQUAL, sum, 1), x, y);
}

const miai_node *softmax_along(graph *g, const miai_node *x, int axis) {
    return graph_add(g, MIAI_OP_SOFTMAX, &x, 1, &(miai_attrs){.axis = axis});
}

/* Each maximum contributes exp(0) = 1. Those are counted apart, since adding the small terms to 1 would lose them. */
const miai_node *log_sum_exp_shifted(graph *g, const miai_node *shifted, const miai_node *axes) {
    const miai_node *is_top = build_with_scalar(g, MIAI_OP_EQUAL, shifted, 0);
    const miai_node *ones = is_top ? build_cast(g, is_top, shifted->dtype) : NULL;
    const miai_node *tops = reduce_over(g, MIAI_OP_REDUCE_SUM, ones, axes, true);
    const miai_node *powers = build_unary(g, MIAI_OP_EXP, shifted);
    powers = build_where(g, is_top, scalar_like(g, shifted, 0), powers);
    const miai_node *others = reduce_over(g, MIAI_OP_REDUCE_SUM, powers, axes, true);
    return log_one_plus(g, plus(g, others, build_with_scalar(g, MIAI_OP_SUB, tops, 1)));
}

const miai_node *log_softmax_along(graph *g, const miai_node *x, int axis) {
    const miai_node *axes = build_ints(g, INTS(axis));
    const miai_node *shifted = minus(g, x, reduce_over(g, MIAI_OP_REDUCE_MAX, x, axes, true));
    return minus(g, shifted, log_sum_exp_shifted(g, shifted, axes));
}

const miai_node *reduce_over(graph *g, miai_op op, const miai_node *x, const miai_node *axes, bool keepdims) {
    return graph_add(g, op, (const miai_node *[]){x, axes}, axes ? 2 : 1, &(miai_attrs){.keepdims = keepdims});
}

/* Huge and tiny rows are scaled by a power of two, which is exact. */
const miai_node *euclidean_norm(graph *g, const miai_node *x, const miai_node *axes) {
    bool is_double = x && x->dtype == MIAI_F64;
    double huge = is_double ? 0x1p400 : 0x1p40;
    double shrink = is_double ? 0x1p-600 : 0x1p-85;
    const miai_node *largest = reduce_over(g, MIAI_OP_REDUCE_MAX, build_unary(g, MIAI_OP_ABS, x), axes, true);
    const miai_node *is_huge = build_with_scalar(g, MIAI_OP_GREATER, largest, huge);
    const miai_node *is_tiny = build_with_scalar(g, MIAI_OP_LESS, largest, 1 / huge);
    const miai_node *factor = build_where(g, is_huge, scalar_like(g, x, shrink), scalar_like(g, x, 1));
    factor = build_where(g, is_tiny, scalar_like(g, x, 1 / shrink), factor);
    x = times(g, x, factor);
    const miai_node *sum = reduce_over(g, MIAI_OP_REDUCE_SUM, times(g, x, x), axes, true);
    return over(g, build_unary(g, MIAI_OP_SQRT, sum), factor);
}

const miai_node *positions_along(graph *g, const miai_node *x, int axis) {
    return x ? along_axis(g, build_cast(g, count_up(g, size_of(g, x, axis)), MIAI_I32), axis, x->rank) : NULL;
}

const miai_node *position_of_extreme(graph *g, miai_op op, const miai_node *x, int axis, bool last) {
    const miai_node *found = build_binary(g, MIAI_OP_EQUAL, x, build_reduce(g, op, x, INTS(axis), true));
    if (x && miai_dtype_is_float(x->dtype)) {
        found = build_binary(g, MIAI_OP_BITWISE_OR, found, is_nan(g, x));
    }
    const miai_node *never_picked = build_scalar(g, MIAI_I32, last ? -1 : INT32_MAX);
    const miai_node *candidates = build_where(g, found, positions_along(g, x, axis), never_picked);
    return build_reduce(g, last ? MIAI_OP_REDUCE_MAX : MIAI_OP_REDUCE_MIN, candidates, INTS(axis), true);
}

const miai_node *fitting(onnx_call *call, const miai_node *operand, const miai_node *x, const char *name) {
    graph *g = call->g;
    if (!operand || !x || operand->rank == RANK_UNKNOWN || x->rank == RANK_UNKNOWN) {
        return operand;
    }
    char message[96];
    (void)snprintf(message, sizeof message, "the %s is larger than what it applies to", name);
    int skipped = x->rank - operand->rank;
    if (skipped < 0) {
        return onnx_refuse(call, "%s", message);
    }
    for (int axis = 0; axis < operand->rank; axis++) {
        int64_t full = x->shape[skipped + axis];
        /* Broadcasting itself refuses any other size that differs from that of x. */
        if (operand->shape[axis] != 1 && !same_size(operand->shape[axis], full) &&
            (full == 1 || !dim_is_number(full))) {
            const miai_node *size = size_of(g, operand, axis);
            const miai_node *is_one = build_with_scalar(g, MIAI_OP_EQUAL, size, 1);
            const miai_node *is_full = build_binary(g, MIAI_OP_EQUAL, size, size_of(g, x, skipped + axis));
            onnx_require(call, build_binary(g, MIAI_OP_BITWISE_OR, is_one, is_full), message);
        }
    }
    return operand;
}
