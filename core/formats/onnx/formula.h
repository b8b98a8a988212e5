/* Arithmetic that converters share. Failure is sticky, as in graph.h, so every function here takes NULL for a node. */
#ifndef MIAI_FORMATS_ONNX_FORMULA_H
#define MIAI_FORMATS_ONNX_FORMULA_H

#include "core/formats/onnx/casts.h"
#include "core/formats/onnx/convert.h"

static inline const miai_node *plus(graph *g, const miai_node *left, const miai_node *right) {
    return build_binary(g, MIAI_OP_ADD, left, right);
}

static inline const miai_node *minus(graph *g, const miai_node *left, const miai_node *right) {
    return build_binary(g, MIAI_OP_SUB, left, right);
}

static inline const miai_node *times(graph *g, const miai_node *left, const miai_node *right) {
    return build_binary(g, MIAI_OP_MUL, left, right);
}

static inline const miai_node *over(graph *g, const miai_node *left, const miai_node *right) {
    return build_binary(g, MIAI_OP_DIV, left, right);
}

static inline const miai_node *both(graph *g, const miai_node *left, const miai_node *right) {
    return build_binary(g, MIAI_OP_BITWISE_AND, left, right);
}

/* A scalar of x's type. For an integer type the value must be in range. */
static inline const miai_node *scalar_like(graph *g, const miai_node *x, double value) {
    return x ? build_scalar(g, x->dtype, value) : NULL;
}

/* These two add no node if there is nothing to do. */
const miai_node *as_scalar(graph *g, const miai_node *x);
const miai_node *scaled_by(graph *g, const miai_node *x, double factor);

const miai_node *is_nan(graph *g, const miai_node *x);

/* -1 or 1, but a zero or NaN stays as it is. */
const miai_node *sign_of(graph *g, const miai_node *x);

/* For a working type: exp(x) - 1 and log(1 + x), accurate near 0 too. */
const miai_node *exp_minus_one(graph *g, const miai_node *x);
const miai_node *log_one_plus(graph *g, const miai_node *x);

/* For a working type. */
const miai_node *softmax_along(graph *g, const miai_node *x, int axis);
const miai_node *log_softmax_along(graph *g, const miai_node *x, int axis);

/* `axes` is an i64 vector, or NULL for all. */
const miai_node *reduce_over(graph *g, miai_op op, const miai_node *x, const miai_node *axes, bool keepdims);

/* Both take a working type and keep the axes. The norm neither overflows nor underflows on the way. The second gives
 * log(sum(exp(x))) of an x from which the maximum has been subtracted. */
const miai_node *euclidean_norm(graph *g, const miai_node *x, const miai_node *axes);
const miai_node *log_sum_exp_shifted(graph *g, const miai_node *shifted, const miai_node *axes);

/* The i32 positions on an axis of x, shaped to broadcast against it. */
const miai_node *positions_along(graph *g, const miai_node *x, int axis);

/* The i32 position of the first or last extreme on an axis, which is kept with size 1. `op` is ReduceMin or ReduceMax.
 * NaN counts as the extreme. */
const miai_node *position_of_extreme(graph *g, miai_op op, const miai_node *x, int axis, bool last);

/* Whether two sizes are known to be equal before there is a plan. */
static inline bool same_size(int64_t size, int64_t other) {
    return size == other && size != DIM_UNKNOWN;
}

/* Returns `operand`, after requiring that it broadcasts to the shape of x and not the reverse. `name` is for the
 * message. */
const miai_node *fitting(onnx_call *call, const miai_node *operand, const miai_node *x, const char *name);

#endif
