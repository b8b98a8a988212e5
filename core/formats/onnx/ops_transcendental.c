/* The transcendental functions that miai has no op for. Each formula holds over the whole range of f32 or f64. */
#include "core/formats/onnx/formula.h"

#include "plugins/common/math64.h"

#include <math.h>

#define PI 3.14159265358979323846
#define TAN_OF_EIGHTH_PI 0.41421356237309505

static bool is_double(const miai_node *x) {
    return x && x->dtype == MIAI_F64;
}

static const miai_node *tangent(graph *g, const miai_node *x) {
    const miai_node *sine = build_unary(g, MIAI_OP_SIN, x);
    return over(g, sine, build_unary(g, MIAI_OP_COS, x));
}

/* x - x^3 / 3 + x^5 / 5 - ... For x up to tan(pi / 8), the first term that is left out is lost in rounding. */
static const miai_node *small_arctangent(graph *g, const miai_node *x) {
    int terms = is_double(x) ? 20 : 9;
    const miai_node *square = times(g, x, x);
    const miai_node *sum = scalar_like(g, x, 1.0 / (2 * terms - 1));
    for (int term = terms - 2; term >= 0; term--) {
        sum = times(g, sum, square);
        sum = minus(g, scalar_like(g, x, 1.0 / (2 * term + 1)), sum);
    }
    return times(g, x, sum);
}

/* atan(rise / run), where neither is negative. It is measured from the nearest of 0, pi / 4 and pi / 2. */
static const miai_node *angle_of(graph *g, const miai_node *rise, const miai_node *run) {
    const miai_node *is_flat = build_binary(g, MIAI_OP_LESS, rise, scaled_by(g, run, TAN_OF_EIGHTH_PI));
    const miai_node *is_steep = build_binary(g, MIAI_OP_LESS, run, scaled_by(g, rise, TAN_OF_EIGHTH_PI));
    const miai_node *across = build_where(g, is_steep, build_unary(g, MIAI_OP_NEG, run), minus(g, rise, run));
    const miai_node *along = build_where(g, is_steep, rise, plus(g, rise, run));
    const miai_node *nearest = build_where(g, is_steep, scalar_like(g, run, PI / 2), scalar_like(g, run, PI / 4));
    across = build_where(g, is_flat, rise, across);
    along = build_where(g, is_flat, run, along);
    nearest = build_where(g, is_flat, scalar_like(g, run, 0), nearest);
    return plus(g, nearest, small_arctangent(g, over(g, across, along)));
}

static const miai_node *root_of_one_plus(graph *g, const miai_node *x) {
    return build_unary(g, MIAI_OP_SQRT, build_with_scalar(g, MIAI_OP_ADD, x, 1));
}

static const miai_node *root_of_one_minus(graph *g, const miai_node *x) {
    return build_unary(g, MIAI_OP_SQRT, minus(g, scalar_like(g, x, 1), x));
}

static const miai_node *arctangent(graph *g, const miai_node *x) {
    return angle_of(g, x, scalar_like(g, x, 1));
}

static const miai_node *arcsine(graph *g, const miai_node *x) {
    const miai_node *root = root_of_one_minus(g, x);
    return angle_of(g, x, times(g, root, root_of_one_plus(g, x)));
}

static const miai_node *arccosine(graph *g, const miai_node *x) {
    const miai_node *rise = root_of_one_minus(g, x);
    return scaled_by(g, angle_of(g, rise, root_of_one_plus(g, x)), 2);
}

/* From exp(|x| / 2), since exp(|x|) overflows before the result does. */
static const miai_node *hyperbolic_cosine(graph *g, const miai_node *x) {
    const miai_node *root = build_unary(g, MIAI_OP_EXP, scaled_by(g, build_unary(g, MIAI_OP_ABS, x), 0.5));
    const miai_node *half = times(g, scaled_by(g, root, 0.5), root);
    return plus(g, half, over(g, scalar_like(g, x, 0.25), half));
}

static const miai_node *hyperbolic_sine(graph *g, const miai_node *x) {
    const miai_node *ratio = build_unary(g, MIAI_OP_TANH, x);
    return times(g, ratio, hyperbolic_cosine(g, x));
}

/* log(1 + excess), which for a large x is log(2 * x). */
static const miai_node *area_from_excess(graph *g, const miai_node *x, const miai_node *excess) {
    double one_is_lost = is_double(x) ? 0x1p28 : 0x1p13; /* from here on, x * x + 1 and x * x - 1 are x * x */
    const miai_node *is_large = build_with_scalar(g, MIAI_OP_GREATER, x, one_is_lost);
    const miai_node *large = build_with_scalar(g, MIAI_OP_ADD, build_unary(g, MIAI_OP_LOG, x), MATH64_LN2);
    return build_where(g, is_large, large, log_one_plus(g, excess));
}

static const miai_node *area_sine(graph *g, const miai_node *x) {
    const miai_node *square = times(g, x, x);
    const miai_node *divisor = build_with_scalar(g, MIAI_OP_ADD, root_of_one_plus(g, square), 1);
    return area_from_excess(g, x, plus(g, x, over(g, square, divisor)));
}

static const miai_node *area_cosine(graph *g, const miai_node *x) {
    const miai_node *past_one = build_with_scalar(g, MIAI_OP_SUB, x, 1);
    const miai_node *root = build_unary(g, MIAI_OP_SQRT, past_one);
    return area_from_excess(g, x, plus(g, past_one, times(g, root, root_of_one_plus(g, x))));
}

static const miai_node *area_tangent(graph *g, const miai_node *x) {
    const miai_node *gap = minus(g, scalar_like(g, x, 1), x);
    return scaled_by(g, log_one_plus(g, over(g, plus(g, x, x), gap)), 0.5);
}

enum {
    EXPM1,
    LOG1P,
    TAN,
    ASIN,
    ACOS,
    ATAN,
    SINH,
    COSH,
    ASINH,
    ACOSH,
    ATANH
};

static const struct {
    const miai_node *(*build)(graph *g, const miai_node *x);
    bool by_symmetry; /* the function is odd, and `build` is only for x >= 0 */
} formulas[] = {
    [EXPM1] = {exp_minus_one, false},  [LOG1P] = {log_one_plus, false},     [TAN] = {tangent, false},
    [ASIN] = {arcsine, true},          [ACOS] = {arccosine, false},         [ATAN] = {arctangent, true},
    [SINH] = {hyperbolic_sine, false}, [COSH] = {hyperbolic_cosine, false}, [ASINH] = {area_sine, true},
    [ACOSH] = {area_cosine, false},    [ATANH] = {area_tangent, true},
};

static void convert_formula(onnx_call *call) {
    graph *g = call->g;
    bool by_symmetry = formulas[call->variant].by_symmetry;
    const miai_node *x = as_single(g, call->inputs[0]);
    const miai_node *y = formulas[call->variant].build(g, by_symmetry ? build_unary(g, MIAI_OP_ABS, x) : x);
    call->outputs[0] = as_type(g, by_symmetry ? times(g, y, sign_of(g, x)) : y, call->inputs[0]->dtype);
}

const onnx_op onnx_transcendental_ops[] = {
    {"Expm1", 29, 1, 1, convert_formula, EXPM1, true}, {"Log1p", 29, 1, 1, convert_formula, LOG1P, true},
    {"Tan", 7, 1, 1, convert_formula, TAN, true},      {"Asin", 7, 1, 1, convert_formula, ASIN, true},
    {"Acos", 7, 1, 1, convert_formula, ACOS, true},    {"Atan", 7, 1, 1, convert_formula, ATAN, true},
    {"Sinh", 9, 1, 1, convert_formula, SINH, true},    {"Cosh", 9, 1, 1, convert_formula, COSH, true},
    {"Asinh", 9, 1, 1, convert_formula, ASINH, true},  {"Acosh", 9, 1, 1, convert_formula, ACOSH, true},
    {"Atanh", 9, 1, 1, convert_formula, ATANH, true},  {0},
};
