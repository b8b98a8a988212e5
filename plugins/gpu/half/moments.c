#include "gpu/half/moments.h"

/* A rectifier that seems to be always off may not be, so this much of its input's variance is always passed on. */
#define LEAST_RECTIFIED_VARIANCE (1.0 / 64)

moments moments_sum(moments a, moments b) {
    return (moments){a.mean + b.mean, a.variance + b.variance};
}

moments moments_product(moments a, moments b) {
    return (moments){a.mean * b.mean, a.variance * mean_square(b) + a.mean * a.mean * b.variance};
}

moments moments_mixture(const moments *parts, size_t count) {
    moments mixed = {0, 0};
    for (size_t i = 0; i < count; i++) {
        mixed.mean += parts[i].mean / (double)count;
    }
    for (size_t i = 0; i < count; i++) {
        mixed.variance += mean_square((moments){parts[i].mean - mixed.mean, parts[i].variance}) / (double)count;
    }
    return mixed;
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double softplus(double x) {
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

/* Near enough for an estimate. */
static double function_value(miai_op op, double x) {
    switch (op) {
    case MIAI_OP_ABS:
        return fabs(x);
    case MIAI_OP_RELU:
        return fmax(x, 0);
    case MIAI_OP_SOFTPLUS:
        return softplus(x);
    case MIAI_OP_SILU:
        return x * sigmoid(x);
    case MIAI_OP_MISH:
        return x * tanh(softplus(x));
    case MIAI_OP_GELU:
        return x * sigmoid(1.702 * x);
    case MIAI_OP_SIGMOID:
        return sigmoid(x);
    default:
        return tanh(x);
    }
}

/* Samples the function at the middles of eight equally likely ranges, stretched to have a variance of 1. */
static moments through_function(miai_op op, moments x) {
    static const double deviations[] = {-1.663, -0.962, -0.530, -0.171, 0.171, 0.530, 0.962, 1.663};
    moments samples[sizeof deviations / sizeof *deviations];
    for (size_t i = 0; i < sizeof samples / sizeof *samples; i++) {
        samples[i] = (moments){function_value(op, x.mean + deviations[i] * sqrt(x.variance)), 0};
    }
    return moments_mixture(samples, sizeof samples / sizeof *samples);
}

static moments rectified(miai_op op, moments x) {
    if (!isfinite(mean_square(x))) {
        return MOMENTS_UNKNOWN;
    }
    moments result = through_function(op, x);
    return (moments){result.mean, fmax(result.variance, LEAST_RECTIFIED_VARIANCE * x.variance)};
}

static moments squared(moments x) {
    return (moments){mean_square(x), 2 * x.variance * (x.variance + 2 * x.mean * x.mean)};
}

/* Only a divisor that keeps clear of zero says anything about the quotient. */
static moments quotient(moments a, moments b) {
    return b.mean * b.mean > 4 * b.variance ? moments_product(a, (moments){1 / b.mean, 0}) : MOMENTS_UNKNOWN;
}

static moments of_two(const miai_node *node, moments a, moments b) {
    switch (node->op) {
    case MIAI_OP_ADD:
        return moments_sum(a, b);
    case MIAI_OP_SUB:
        return moments_sum(a, (moments){-b.mean, b.variance});
    case MIAI_OP_MUL:
        return node->inputs[0] == node->inputs[1] ? squared(a) : moments_product(a, b);
    case MIAI_OP_DIV:
        return quotient(a, b);
    case MIAI_OP_POW:
        return b.mean == 2 && b.variance == 0 ? squared(a) : MOMENTS_UNKNOWN;
    case MIAI_OP_MIN:
    case MIAI_OP_MAX:
        return moments_mixture((moments[]){a, b}, 2);
    case MIAI_OP_BITWISE_AND:
        return (moments){0, fmin(a.mean < 0 ? INFINITY : mean_square(a), b.mean < 0 ? INFINITY : mean_square(b))};
    default:
        return MOMENTS_UNKNOWN;
    }
}

moments moments_of_elementwise(const miai_node *node, const moments *inputs) {
    moments x = inputs[0];
    switch (node->op) {
    case MIAI_OP_CAST:
    case MIAI_OP_FLOOR:
    case MIAI_OP_ROUND:
        return x;
    case MIAI_OP_NEG:
        return (moments){-x.mean, x.variance};
    case MIAI_OP_SQRT:
        return (moments){pow(mean_square(x), 0.25), sqrt(x.variance) / 16};
    case MIAI_OP_ABS:
    case MIAI_OP_RELU:
    case MIAI_OP_SOFTPLUS:
    case MIAI_OP_SILU:
    case MIAI_OP_MISH:
    case MIAI_OP_GELU:
        return rectified(node->op, x);
    case MIAI_OP_SIGMOID:
    case MIAI_OP_TANH:
    case MIAI_OP_ERF:
    case MIAI_OP_SIN:
        return isfinite(mean_square(x)) ? through_function(node->op, x) : (moments){0, 1};
    case MIAI_OP_COS:
        return (moments){0, 0.5};
    case MIAI_OP_WHERE:
        return moments_mixture(inputs + 1, 2);
    default:
        return node->input_count == 2 ? of_two(node, x, inputs[1]) : MOMENTS_UNKNOWN;
    }
}
