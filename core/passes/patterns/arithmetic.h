/* Reads arithmetic as factors and polynomials, so that no rule depends on the order in which it was written. */
#ifndef MIAI_PASSES_PATTERNS_ARITHMETIC_H
#define MIAI_PASSES_PATTERNS_ARITHMETIC_H

#include "core/passes/patterns/matcher.h"

#define MOST_FACTORS 6
#define MOST_DEGREE 3

bool same_shape(const miai_node *left, const miai_node *right);

/* The size that a node has on an axis of a tensor of `rank` with which it broadcasts. */
int64_t aligned_size(const miai_node *node, int rank, int axis);

/* Whether the node is a float constant of one element. */
bool scalar_value(const miai_node *node, double *value);

/* The same for an input of the node, unless it may follow the sizes: see varying.h. */
bool scalar_operand(const miai_node *node, size_t input, double *value);

/* Whether the node is a float constant, or the Expand of one, with this value throughout. */
bool is_filled_with(const miai_node *node, double value);

/* Whether `value` equals `exact` to within a few roundings to `dtype`. */
bool is_rounding_of(double value, double exact, miai_dtype dtype);

/* If the node multiplies or divides x by a finite, nonzero scalar, returns x and scales `*factor`. Otherwise NULL. */
const miai_node *scaled_operand(const miai_node *node, double *factor);

typedef struct factorization {
    double coefficient;
    size_t count;
    const miai_node *factors[MOST_FACTORS];
    bool divides[MOST_FACTORS];
} factorization;

/* Splits a tree of float Mul and Div nodes into factors. An inner node that has other readers stays one factor. */
bool factorize(const matcher *r, const miai_node *node, factorization *result);

typedef struct polynomial {
    double terms[MOST_DEGREE + 1]; /* from the constant up */
} polynomial;

typedef struct fraction {
    polynomial over, under;
} fraction;

/* Whether the node is a polynomial in `x`, or a ratio of two, built from a few nodes with scalar coefficients. */
bool polynomial_of(const miai_node *node, const miai_node *x, polynomial *result);
bool fraction_of(const miai_node *node, const miai_node *x, fraction *result);

/* Multiplies or divides `left`, and cancels nothing. False if a degree gets too high. */
bool fraction_multiply(fraction *left, fraction right, bool divides);

#endif
