/* Silu, Mish and Gelu. Each is x times a ratio of polynomials in a gate, which is a function of a polynomial in x. */
#include "core/base/error.h"
#include "core/passes/patterns/arithmetic.h"
#include "core/passes/patterns/rules.h"

#define ROOT_HALF 0.70710678118654752
#define ROOT_TWO_OVER_PI 0.79788456080286536
#define GELU_CUBIC (0.044715 * ROOT_TWO_OVER_PI)
#define GATE_DEPTH 4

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
    {MIAI_OP_MISH, MIAI_OP_TANH, {{0, 1}}, {{0, 1}}, {{1}}, false, true},
    /* With s = sigmoid(x), tanh(softplus(x)) is (1 - (1 - s)^2) / (1 + (1 - s)^2). */
    {MIAI_OP_MISH, MIAI_OP_SIGMOID, {{0, 1}}, {{0, 1, -0.5}}, {{1, -1, 0.5}}, false, false},
    {MIAI_OP_GELU, MIAI_OP_ERF, {{0, ROOT_HALF}}, {{0.5, 0.5}}, {{1}}, false, false},
    {MIAI_OP_GELU, MIAI_OP_ERF, {{0, -ROOT_HALF}}, {{0.5, -0.5}}, {{1}}, false, false},
    {MIAI_OP_GELU, MIAI_OP_TANH, {{0, ROOT_TWO_OVER_PI, 0, GELU_CUBIC}}, {{0.5, 0.5}}, {{1}}, true, false},
};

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

static bool has_argument(const activation_form *form, const miai_node *gate, const miai_node *x) {
    const miai_node *argument = gate->inputs[0];
    if (form->through_softplus && argument->op != MIAI_OP_SOFTPLUS) {
        return false;
    }
    polynomial found;
    return polynomial_of(form->through_softplus ? argument->inputs[0] : argument, x, &found) &&
           is_multiple(found, form->argument, 1, node_written_type(gate));
}

/* The activation that the product matches if the factor at `position` is x, or NULL. */
static const activation_form *form_of(const factorization *whole, size_t position) {
    const miai_node *x = whole->factors[position];
    const miai_node *gate = gate_under(whole->factors[position == 0]);
    polynomial ratio[2] = {{{whole->coefficient}}, {{1}}};
    for (size_t i = 0; i < whole->count; i++) {
        polynomial factor;
        if (i != position && !(polynomial_of(whole->factors[i], gate, &factor) &&
                               polynomial_multiply(&ratio[whole->divides[i]], factor))) {
            return NULL;
        }
    }
    double common = ratio[1].terms[0];
    miai_dtype written = node_written_type(gate);
    for (const activation_form *form = forms; common != 0 && form < forms + COUNT_OF(forms); form++) {
        if (gate->op == form->gate && is_multiple(ratio[0], form->numerator, common, written) &&
            is_multiple(ratio[1], form->denominator, common, written) && has_argument(form, gate, x)) {
            return form;
        }
    }
    return NULL;
}

const miai_node *fuse_activation(matcher *r, const miai_node *node) {
    factorization whole;
    if (!factorize(r, node, &whole) || whole.count < 2) {
        return NULL;
    }
    for (size_t i = 0; i < whole.count; i++) {
        const activation_form *form =
            !whole.divides[i] && same_shape(whole.factors[i], node) ? form_of(&whole, i) : NULL;
        if (form) {
            return matcher_add(r, form->op, &whole.factors[i], 1, &(miai_attrs){.approximate = form->approximate});
        }
    }
    return NULL;
}
