/* Signs, activations and comparisons. */
#include "core/passes/lower/rules.h"

#include <float.h>
#include <math.h>

/* For floats, 0 - x would lose the sign of a zero. */
const miai_node *lower_neg(graph *g, const miai_node *node, const miai_node *const *inputs) {
    if (miai_dtype_is_float(node->dtype)) {
        return build_with_scalar(g, MIAI_OP_MUL, inputs[0], -1);
    }
    return build_binary(g, MIAI_OP_SUB, build_scalar(g, node->dtype, 0), inputs[0]);
}

/* Here 0 - x is right, since it gives +0 for both zeros. */
const miai_node *lower_abs(graph *g, const miai_node *node, const miai_node *const *inputs) {
    const miai_node *zero = build_scalar(g, node->dtype, 0);
    const miai_node *is_positive = build_binary(g, MIAI_OP_LESS, zero, inputs[0]);
    return build_where(g, is_positive, inputs[0], build_binary(g, MIAI_OP_SUB, zero, inputs[0]));
}

const miai_node *lower_relu(graph *g, const miai_node *node, const miai_node *const *inputs) {
    (void)node;
    return build_with_scalar(g, MIAI_OP_MAX, inputs[0], 0);
}

const miai_node *lower_sigmoid(graph *g, const miai_node *node, const miai_node *const *inputs) {
    const miai_node *one = build_scalar(g, node->dtype, 1);
    const miai_node *power = build_unary(g, MIAI_OP_EXP, build_unary(g, MIAI_OP_NEG, inputs[0]));
    return build_binary(g, MIAI_OP_DIV, one, build_binary(g, MIAI_OP_ADD, power, one));
}

/* log(1 + x) for x from 0 to 1. The sum loses x's low bits; x / (sum - 1) says by how much, and makes up for it. */
static const miai_node *log_of_one_plus(graph *g, const miai_node *x) {
    const miai_node *sum = build_with_scalar(g, MIAI_OP_ADD, x, 1);
    const miai_node *correction = build_binary(g, MIAI_OP_DIV, x, build_with_scalar(g, MIAI_OP_SUB, sum, 1));
    const miai_node *corrected = build_binary(g, MIAI_OP_MUL, build_unary(g, MIAI_OP_LOG, sum), correction);
    return build_where(g, build_with_scalar(g, MIAI_OP_EQUAL, sum, 1), x, corrected);
}

/* max(x, 0) + log(1 + exp(-|x|)), in which nothing overflows. */
const miai_node *lower_softplus(graph *g, const miai_node *node, const miai_node *const *inputs) {
    (void)node;
    const miai_node *exponent = build_binary(g, MIAI_OP_MIN, inputs[0], build_unary(g, MIAI_OP_NEG, inputs[0]));
    const miai_node *rest = log_of_one_plus(g, build_unary(g, MIAI_OP_EXP, exponent));
    return build_binary(g, MIAI_OP_ADD, build_unary(g, MIAI_OP_RELU, inputs[0]), rest);
}

/* x times a gate. At -inf the gate is 0, so x is clamped to a finite value to give 0 and not NaN. */
static const miai_node *gated(graph *g, const miai_node *x, const miai_node *gate) {
    return build_binary(g, MIAI_OP_MUL, build_with_scalar(g, MIAI_OP_MAX, x, -FLT_MAX), gate);
}

const miai_node *lower_silu(graph *g, const miai_node *node, const miai_node *const *inputs) {
    (void)node;
    return gated(g, inputs[0], build_unary(g, MIAI_OP_SIGMOID, inputs[0]));
}

const miai_node *lower_mish(graph *g, const miai_node *node, const miai_node *const *inputs) {
    (void)node;
    return gated(g, inputs[0], build_unary(g, MIAI_OP_TANH, build_unary(g, MIAI_OP_SOFTPLUS, inputs[0])));
}

/* (1 + tanh(z)) / 2 is sigmoid(2z), which does not cancel. */
static const miai_node *approximate_gelu_gate(graph *g, const miai_node *x) {
    const double slope = sqrt(8 / 3.14159265358979323846);
    const miai_node *curve = build_with_scalar(g, MIAI_OP_MUL, build_binary(g, MIAI_OP_MUL, x, x), 0.044715 * slope);
    const miai_node *factor = build_with_scalar(g, MIAI_OP_ADD, curve, slope);
    return build_unary(g, MIAI_OP_SIGMOID, build_binary(g, MIAI_OP_MUL, x, factor));
}

static const miai_node *exact_gelu_gate(graph *g, const miai_node *x) {
    const miai_node *error_function = build_unary(g, MIAI_OP_ERF, build_with_scalar(g, MIAI_OP_MUL, x, sqrt(0.5)));
    return build_with_scalar(g, MIAI_OP_MUL, build_with_scalar(g, MIAI_OP_ADD, error_function, 1), 0.5);
}

const miai_node *lower_gelu(graph *g, const miai_node *node, const miai_node *const *inputs) {
    const miai_node *x = inputs[0];
    return gated(g, x, node->attrs->approximate ? approximate_gelu_gate(g, x) : exact_gelu_gate(g, x));
}

const miai_node *lower_greater(graph *g, const miai_node *node, const miai_node *const *inputs) {
    (void)node;
    return build_binary(g, MIAI_OP_LESS, inputs[1], inputs[0]);
}

const miai_node *lower_greater_or_equal(graph *g, const miai_node *node, const miai_node *const *inputs) {
    (void)node;
    return build_binary(g, MIAI_OP_LESS_OR_EQUAL, inputs[1], inputs[0]);
}

/* "Not greater" would be true for NaN. */
const miai_node *lower_less_or_equal(graph *g, const miai_node *node, const miai_node *const *inputs) {
    (void)node;
    const miai_node *is_less = build_binary(g, MIAI_OP_LESS, inputs[0], inputs[1]);
    return build_binary(g, MIAI_OP_BITWISE_OR, is_less, build_binary(g, MIAI_OP_EQUAL, inputs[0], inputs[1]));
}
