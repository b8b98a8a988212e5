/* Means, Softmax and the three norms. */
#include "core/passes/lower/rules.h"

#include <float.h>
#include <math.h>

/* A norm does not change when its row is scaled, so a row whose squares could overflow is first made smaller. */
typedef struct shrinking {
    double huge_element;
    double factor;
    double least_epsilon;
} shrinking;

static shrinking shrinking_for(miai_dtype dtype) {
    return dtype == MIAI_F64 ? (shrinking){0x1p496, 0x1p-528, DBL_MIN} : (shrinking){0x1p48, 0x1p-80, FLT_MIN};
}

double lower_sum_scale(double count) {
    int exponent = 0;
    double fraction = frexp(count, &exponent);
    return count > 1 ? ldexp(1, (fraction == 0.5) - exponent) : 1;
}

const miai_node *lower_reduce_mean(graph *g, const miai_node *node, const miai_node *const *inputs) {
    double count = (double)miai_node_count(node->inputs[0]) / (double)miai_node_count(node);
    double scale = g->reproducible ? 1 : lower_sum_scale(count);
    const miai_node *terms = g->reproducible ? inputs[0] : build_with_scalar(g, MIAI_OP_MUL, inputs[0], scale);
    const miai_node *sum = build_reduce(g, MIAI_OP_REDUCE_SUM, terms, node->attrs->axes, node->attrs->keepdims != 0);
    return build_with_scalar(g, MIAI_OP_DIV, sum, count * scale);
}

const miai_node *lower_softmax(graph *g, const miai_node *node, const miai_node *const *inputs) {
    miai_ints axes = {1, &node->attrs->axis};
    const miai_node *top = build_reduce(g, MIAI_OP_REDUCE_MAX, inputs[0], axes, true);
    const miai_node *powers = build_unary(g, MIAI_OP_EXP, build_binary(g, MIAI_OP_SUB, inputs[0], top));
    const miai_node *sum = build_reduce(g, MIAI_OP_REDUCE_SUM, powers, axes, true);
    if (g->reproducible && node->dtype == MIAI_F32) {
        return build_binary(g, MIAI_OP_MUL, powers, build_binary(g, MIAI_OP_DIV, build_scalar(g, MIAI_F32, 1), sum));
    }
    return build_binary(g, MIAI_OP_DIV, powers, sum);
}

/* A vector, shaped to broadcast along the node's axis 1. */
static const miai_node *per_channel(graph *g, const miai_node *node, const miai_node *vector) {
    int64_t shape[MIAI_MAX_RANK] = {node->shape[1]};
    for (int axis = 1; axis < node->rank - 1; axis++) {
        shape[axis] = 1;
    }
    return build_reshape_exact(g, vector, node->rank - 1, shape);
}

/* The mean is subtracted first. Folding a large mean into the bias would lose accuracy to cancellation. */
const miai_node *lower_batch_normalization(graph *g, const miai_node *node, const miai_node *const *inputs) {
    const miai_node *variance = build_with_scalar(g, MIAI_OP_ADD, inputs[4], node->attrs->epsilon);
    const miai_node *factor = build_binary(g, MIAI_OP_DIV, inputs[1], build_unary(g, MIAI_OP_SQRT, variance));
    const miai_node *y = build_binary(g, MIAI_OP_SUB, inputs[0], per_channel(g, node, inputs[3]));
    y = build_binary(g, MIAI_OP_MUL, y, per_channel(g, node, factor));
    return build_binary(g, MIAI_OP_ADD, y, per_channel(g, node, inputs[2]));
}

static const miai_node *minus_mean(graph *g, const miai_node *x, miai_ints axes) {
    return build_binary(g, MIAI_OP_SUB, x, build_reduce(g, MIAI_OP_REDUCE_MEAN, x, axes, true));
}

/* Divides each row by its standard deviation, or for RMSNormalization by its root mean square. */
static const miai_node *standardize(graph *g, const miai_node *node, const miai_node *x, miai_ints axes) {
    shrinking shrink = shrinking_for(node->dtype);
    const miai_node *largest = build_reduce(g, MIAI_OP_REDUCE_MAX, build_unary(g, MIAI_OP_ABS, x), axes, true);
    const miai_node *is_usual = build_with_scalar(g, MIAI_OP_LESS, largest, shrink.huge_element);
    const miai_node *one = build_scalar(g, node->dtype, 1);
    x = build_binary(g, MIAI_OP_MUL, x, build_where(g, is_usual, one, build_scalar(g, node->dtype, shrink.factor)));

    /* If epsilon were scaled down with the row, it would underflow, and a constant row would give 0 / 0. */
    const miai_node *epsilon = build_scalar(g, node->dtype, node->attrs->epsilon);
    epsilon = build_where(g, is_usual, epsilon,
                          build_scalar(g, node->dtype, fmin(node->attrs->epsilon, shrink.least_epsilon)));

    if (node->op == MIAI_OP_LAYER_NORMALIZATION) { /* the second pass takes off the first mean's rounding error */
        x = minus_mean(g, minus_mean(g, x, axes), axes);
    }
    const miai_node *variance = build_reduce(g, MIAI_OP_REDUCE_MEAN, build_binary(g, MIAI_OP_MUL, x, x), axes, true);
    const miai_node *deviation = build_unary(g, MIAI_OP_SQRT, build_binary(g, MIAI_OP_ADD, variance, epsilon));
    return build_binary(g, MIAI_OP_DIV, x, deviation);
}

const miai_node *lower_row_normalization(graph *g, const miai_node *node, const miai_node *const *inputs) {
    int64_t axes[MIAI_MAX_RANK];
    size_t count = 0;
    for (int64_t axis = node->attrs->axis; axis < node->rank; axis++) {
        axes[count++] = axis;
    }
    const miai_node *y = standardize(g, node, inputs[0], (miai_ints){count, axes});
    y = build_binary(g, MIAI_OP_MUL, y, inputs[1]);
    return node->input_count > 2 ? build_binary(g, MIAI_OP_ADD, y, inputs[2]) : y;
}
