#include "core/passes/patterns/arithmetic.h"

#include <math.h>
#include <string.h>

#define MOST_VISITS 32 /* nodes that one product or polynomial may span */

bool same_shape(const miai_node *left, const miai_node *right) {
    return left->rank == right->rank && memcmp(left->shape, right->shape, (size_t)left->rank * sizeof(int64_t)) == 0;
}

int64_t aligned_size(const miai_node *node, int rank, int axis) {
    int own = axis - (rank - node->rank);
    return own < 0 ? 1 : node->shape[own];
}

bool scalar_value(const miai_node *node, double *value) {
    if (!node->data || !miai_dtype_is_float(node->dtype) || miai_node_count(node) != 1) {
        return false;
    }
    *value = element_get(node->data, node->dtype, 0);
    return true;
}

bool scalar_operand(const miai_node *node, size_t input, double *value) {
    return !notes_of(node)->has_varying_operand && scalar_value(node->inputs[input], value);
}

bool is_filled_with(const miai_node *node, double value) {
    node = node->op == MIAI_OP_EXPAND ? node->inputs[0] : node;
    bool filled = node->data && miai_dtype_is_float(node->dtype);
    for (size_t i = 0, count = miai_node_count(node); filled && i < count; i++) {
        filled = element_get(node->data, node->dtype, i) == value;
    }
    return filled;
}

bool is_rounding_of(double value, double exact, miai_dtype dtype) {
    double narrow_slack = dtype == MIAI_F16 ? 0x1p-10 : 0x1p-7;
    return fabs(value - exact) <= fabs(exact) * (dtype == MIAI_F32 ? 0x1p-21 : narrow_slack);
}

static bool is_factor(const miai_node *node, double *value) {
    return scalar_value(node, value) && isfinite(*value) && *value != 0;
}

const miai_node *scaled_operand(const miai_node *node, double *factor) {
    if (notes_of(node)->has_varying_operand) {
        return NULL;
    }
    double value = 0;
    bool multiplies = node->op == MIAI_OP_MUL;
    if ((multiplies || node->op == MIAI_OP_DIV) && is_factor(node->inputs[1], &value)) {
        *factor *= multiplies ? value : 1 / value;
        return node->inputs[0];
    }
    if (multiplies && is_factor(node->inputs[0], &value)) {
        *factor *= value;
        return node->inputs[1];
    }
    return NULL;
}

static bool splits_into_factors(const miai_node *node) {
    return (node->op == MIAI_OP_MUL || node->op == MIAI_OP_DIV) && miai_dtype_is_float(node->dtype) &&
           !notes_of(node)->has_varying_operand;
}

static bool add_factors(const matcher *r, const miai_node *node, bool divides, int *visits, factorization *result) {
    double value = 0;
    if (++*visits > MOST_VISITS) {
        return false;
    }
    if (is_factor(node, &value)) {
        result->coefficient *= divides ? 1 / value : value;
        return true;
    }
    if (splits_into_factors(node) && readers_of(r, node) <= 1) {
        return add_factors(r, node->inputs[0], divides, visits, result) &&
               add_factors(r, node->inputs[1], divides != (node->op == MIAI_OP_DIV), visits, result);
    }
    if (result->count == MOST_FACTORS) {
        return false;
    }
    result->factors[result->count] = node;
    result->divides[result->count++] = divides;
    return true;
}

bool factorize(const matcher *r, const miai_node *node, factorization *result) {
    int visits = 0;
    *result = (factorization){.coefficient = 1};
    return splits_into_factors(node) && add_factors(r, node, false, &visits, result);
}

static bool polynomial_multiply(polynomial *left, polynomial right) {
    polynomial result = {{0}};
    for (int i = 0; i <= MOST_DEGREE; i++) {
        for (int k = 0; k <= MOST_DEGREE; k++) {
            double term = left->terms[i] * right.terms[k];
            if (i + k <= MOST_DEGREE) {
                result.terms[i + k] += term;
            } else if (term != 0) {
                return false;
            }
        }
    }
    *left = result;
    return true;
}

bool fraction_multiply(fraction *left, fraction right, bool divides) {
    return polynomial_multiply(&left->over, divides ? right.under : right.over) &&
           polynomial_multiply(&left->under, divides ? right.over : right.under);
}

static bool fraction_add(fraction *left, fraction right, double sign) {
    bool fits = polynomial_multiply(&right.over, left->under) &&
                fraction_multiply(left, (fraction){right.under, right.under}, false);
    for (int i = 0; i <= MOST_DEGREE; i++) {
        left->over.terms[i] += sign * right.over.terms[i];
    }
    return fits;
}

/* `left` becomes the node's result. */
static bool combine(const miai_node *node, fraction *left, fraction right) {
    double value = 0;
    fraction base = *left;
    switch (node->op) {
    case MIAI_OP_MUL:
    case MIAI_OP_DIV:
        return fraction_multiply(left, right, node->op == MIAI_OP_DIV);
    case MIAI_OP_POW:
        return scalar_operand(node, 1, &value) && (value == 2 || value == 3) && fraction_multiply(left, base, false) &&
               (value == 2 || fraction_multiply(left, base, false));
    case MIAI_OP_ADD:
    case MIAI_OP_SUB:
        return fraction_add(left, right, node->op == MIAI_OP_ADD ? 1 : -1);
    default:
        return false;
    }
}

static bool expand(const miai_node *node, const miai_node *x, int *visits, fraction *result) {
    *result = (fraction){{{0, node == x}}, {{1}}};
    if (node == x || is_factor(node, &result->over.terms[0])) {
        return true;
    }
    if (++*visits > MOST_VISITS || notes_of(node)->has_varying_operand) {
        return false;
    }
    if (node->op == MIAI_OP_NEG) {
        return expand(node->inputs[0], x, visits, result) && polynomial_multiply(&result->over, (polynomial){{-1}});
    }
    fraction right;
    return node->input_count == 2 && expand(node->inputs[0], x, visits, result) &&
           expand(node->inputs[1], x, visits, &right) && combine(node, result, right);
}

bool fraction_of(const miai_node *node, const miai_node *x, fraction *result) {
    int visits = 0;
    return expand(node, x, &visits, result);
}

bool polynomial_of(const miai_node *node, const miai_node *x, polynomial *result) {
    fraction found;
    bool fits = fraction_of(node, x, &found) && found.under.terms[0] != 0;
    for (int i = 0; fits && i <= MOST_DEGREE; i++) {
        fits = i == 0 || found.under.terms[i] == 0;
        result->terms[i] = found.over.terms[i] / found.under.terms[0];
    }
    return fits;
}
