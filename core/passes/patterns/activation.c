/*
 * Silu, Mish and Gelu. Each is x times a ratio of polynomials in a gate, which is a function of a polynomial in x. A
 * form with other constants, such as x * tanh(softplus(8 x)), becomes the activation between two scalar factors.
 */
#include "core/base/error.h"
#include "core/passes/patterns/arithmetic.h"
#include "core/passes/patterns/rules.h"
#include "plugins/common/math64.h"

#include <math.h>

#define ROOT_HALF 0.70710678118654752
#define ROOT_TWO_OVER_PI 0.79788456080286536
#define GELU_CUBIC (0.044715 * ROOT_TWO_OVER_PI)
#define GATE_DEPTH 6
#define LARGEST_SCALE                                                                                                  \
    0x1p40 /* with more, or less than its inverse, ordinary values would leave the range of a float                    \
            */

typedef struct activation_form {
    miai_op op;
    miai_op gate;
    polynomial argument;
    polynomial numerator;
    polynomial denominator; /* its constant is 1 */
    bool approximate;
    bool through_softplus; /* a Softplus lies between the argument and the gate */
} activation_form;

static const activation_form forms[] = {
    {MIAI_OP_SILU, MIAI_OP_SIGMOID, {{0, 1}}, {{0, 1}}, {{1}}, false, false},
    {MIAI_OP_SILU, MIAI_OP_EXP, {{0, -1}}, {{1}}, {{1, 1}}, false, false},
    {MIAI_OP_SILU, MIAI_OP_EXP, {{0, 1}}, {{0, 1}}, {{1, 1}}, false, false},
    {MIAI_OP_MISH, MIAI_OP_TANH, {{0, 1}}, {{0, 1}}, {{1}}, false, true},
    /* With s = sigmoid(x), tanh(softplus(x)) is (1 - (1 - s)^2) / (1 + (1 - s)^2). */
    {MIAI_OP_MISH, MIAI_OP_SIGMOID, {{0, 1}}, {{0, 1, -0.5}}, {{1, -1, 0.5}}, false, false},
    /* With e = exp(x), it is ((1 + e)^2 - 1) / ((1 + e)^2 + 1). */
    {MIAI_OP_MISH, MIAI_OP_EXP, {{0, 1}}, {{0, 1, 0.5}}, {{1, 1, 0.5}}, false, false},
    {MIAI_OP_GELU, MIAI_OP_ERF, {{0, ROOT_HALF}}, {{0.5, 0.5}}, {{1}}, false, false},
    {MIAI_OP_GELU, MIAI_OP_ERF, {{0, -ROOT_HALF}}, {{0.5, -0.5}}, {{1}}, false, false},
    {MIAI_OP_GELU, MIAI_OP_TANH, {{0, ROOT_TWO_OVER_PI, 0, GELU_CUBIC}}, {{0.5, 0.5}}, {{1}}, true, false},
};

/* outer * op(inner * x) */
typedef struct scaled_activation {
    const activation_form *form;
    double inner, outer;
} scaled_activation;

static bool is_multiple(polynomial found, polynomial exact, double factor, miai_dtype dtype) {
    bool same = true;
    for (int i = 0; i <= MOST_DEGREE; i++) {
        same = same && is_rounding_of(found.terms[i] / factor, exact.terms[i], dtype);
    }
    return same;
}

/* Follows the non-constant operands of binary ops down from a factor, and returns the node below them. */
static const miai_node *gate_under(const miai_node *node) {
    for (int depth = 0; depth < GATE_DEPTH && node->input_count == 2; depth++) {
        node = node->inputs[node->inputs[0]->data ? 1 : 0];
    }
    return node;
}

/* The operand of a Softplus, which may be written as log(1 + exp(x)). NULL for any other node. */
static const miai_node *softplus_operand(const miai_node *node) {
    if (node->op != MIAI_OP_LOG) {
        return node->op == MIAI_OP_SOFTPLUS ? node->inputs[0] : NULL;
    }
    const miai_node *power = gate_under(node->inputs[0]);
    polynomial sum;
    bool fits = power->op == MIAI_OP_EXP && polynomial_of(node->inputs[0], power, &sum) &&
                is_multiple(sum, (polynomial){{1, 1}}, 1, MIAI_F32);
    return fits ? power->inputs[0] : NULL;
}

static double snapped_to_one(double factor, miai_dtype written) {
    return is_rounding_of(factor, 1, written) ? 1 : factor;
}

static bool is_moderate(double factor) {
    return fabs(factor) <= LARGEST_SCALE && fabs(factor) >= 1 / LARGEST_SCALE;
}

/* Whether the gate's argument is the form's, at a multiple of x. Sets `inner`. */
static bool match_argument(const miai_node *gate, const miai_node *x, scaled_activation *found) {
    const miai_node *argument = found->form->through_softplus ? softplus_operand(gate->inputs[0]) : gate->inputs[0];
    polynomial given;
    if (!argument || !polynomial_of(argument, x, &given)) {
        return false;
    }
    polynomial wanted = found->form->argument;
    found->inner = snapped_to_one(given.terms[1] / wanted.terms[1], node_written_type(gate));
    for (int i = 1; i <= MOST_DEGREE; i++) {
        wanted.terms[i] *= math64_pow(found->inner, i);
    }
    return is_moderate(found->inner) && is_multiple(given, wanted, 1, node_written_type(gate));
}

/* Whether the ratio is a multiple of the form's. Sets `outer`. */
static bool match_ratio(fraction ratio, miai_dtype written, scaled_activation *found) {
    const activation_form *form = found->form;
    int lowest = form->numerator.terms[0] == 0;
    double over = ratio.over.terms[lowest] / form->numerator.terms[lowest];
    double under = ratio.under.terms[0];
    if (over == 0 || under == 0) {
        return false;
    }
    found->outer = snapped_to_one(over / under / found->inner, written);
    return is_moderate(found->outer) && is_multiple(ratio.over, form->numerator, over, written) &&
           is_multiple(ratio.under, form->denominator, under, written);
}

/* Whether the product is an activation, if the factor at `position` is x. */
static bool match_product(const factorization *whole, size_t position, scaled_activation *found) {
    const miai_node *gate = gate_under(whole->factors[position == 0]);
    fraction ratio = {{{whole->coefficient}}, {{1}}};
    for (size_t i = 0; i < whole->count; i++) {
        fraction factor;
        if (i != position &&
            !(fraction_of(whole->factors[i], gate, &factor) && fraction_multiply(&ratio, factor, whole->divides[i]))) {
            return false;
        }
    }
    for (found->form = forms; found->form < forms + COUNT_OF(forms); found->form++) {
        if (gate->op == found->form->gate && match_argument(gate, whole->factors[position], found) &&
            match_ratio(ratio, node_written_type(gate), found)) {
            return true;
        }
    }
    return false;
}

static const miai_node *scaled(matcher *r, const miai_node *x, double factor) {
    if (!x || factor == 1) {
        return x;
    }
    const miai_node *inputs[] = {x, build_scalar(r->g, x->dtype, factor)};
    return matcher_add(r, MIAI_OP_MUL, inputs, 2, &(miai_attrs){0});
}

/* In x * (1 + erf) * 0.5, the first product has already become 2 * Gelu. This merges such factors. */
static const miai_node *merge_factors(matcher *r, const miai_node *node, const factorization *whole) {
    const miai_node *only = whole->factors[0];
    bool is_activation = only->op == MIAI_OP_SILU || only->op == MIAI_OP_MISH || only->op == MIAI_OP_GELU;
    bool has_several = node->inputs[0] != only && node->inputs[1] != only;
    return is_activation && has_several && !whole->divides[0] && same_shape(only, node) &&
                   is_moderate(whole->coefficient)
               ? scaled(r, only, snapped_to_one(whole->coefficient, node_written_type(node)))
               : NULL;
}

const miai_node *fuse_activation(matcher *r, const miai_node *node) {
    factorization whole;
    if (!factorize(r, node, &whole) || whole.count == 0) {
        return NULL;
    }
    if (whole.count == 1) {
        return merge_factors(r, node, &whole);
    }
    for (size_t i = 0; i < whole.count; i++) {
        scaled_activation found;
        if (!whole.divides[i] && same_shape(whole.factors[i], node) && match_product(&whole, i, &found)) {
            const miai_node *x = scaled(r, whole.factors[i], found.inner);
            miai_attrs attrs = {.approximate = found.form->approximate};
            return scaled(r, matcher_add(r, found.form->op, &x, 1, &attrs), found.outer);
        }
    }
    return NULL;
}
