/*
 * The rules of pass_fuse_patterns, and what they share. A rule looks at the node that was just copied to the new graph,
 * so it sees what earlier rules made of the inputs. It returns a node of the same value and shape, or NULL. It looks
 * back a bounded number of nodes, and what it builds and then abandons is pruned.
 */
#ifndef MIAI_PASSES_PATTERNS_RULES_H
#define MIAI_PASSES_PATTERNS_RULES_H

#include "core/graph/build.h"
#include "core/passes/fold.h"

typedef struct node_facts {
    size_t readers;               /* in the whole model, where the node's use_count has only those copied so far */
    const miai_node *strict_mask; /* made from this mask for one attention, and kept for the next */
} node_facts;

typedef struct matcher {
    graph *g;
    fold_cache *cache;
    node_facts *facts; /* by index in `g` */
    size_t fact_count;
    size_t fact_capacity;
} matcher;

const miai_node *fuse_activation(matcher *r, const miai_node *node);
const miai_node *fuse_norm(matcher *r, const miai_node *node);
const miai_node *fuse_norm_parameter(matcher *r, const miai_node *node);
const miai_node *fuse_rotary(matcher *r, const miai_node *node);
const miai_node *fuse_attention(matcher *r, const miai_node *node);
const miai_node *fuse_padded_conv(matcher *r, const miai_node *node);
const miai_node *fuse_empty_parts(matcher *r, const miai_node *node);
const miai_node *fuse_round_trip(matcher *r, const miai_node *node);

/* NULL when out of memory. The next call may move it. */
node_facts *facts_of(matcher *r, const miai_node *node);
size_t readers_of(const matcher *r, const miai_node *node);

/* fold_node, with the plans' cache. */
const miai_node *matcher_fold(matcher *r, const miai_node *node);

/* Adds the op that stands for a pattern, under the title of the pattern's last node. */
const miai_node *matcher_add(matcher *r, miai_op op, const miai_node *const *inputs, size_t input_count,
                             const miai_attrs *attrs);

/* ---- Arithmetic ---- */

#define MOST_FACTORS 6
#define MOST_DEGREE 3

bool same_shape(const miai_node *left, const miai_node *right);

/* The size that a node has on an axis of a tensor of `rank` with which it broadcasts. */
int64_t aligned_size(const miai_node *node, int rank, int axis);

/* Whether the node is a float constant of one element. */
bool scalar_value(const miai_node *node, double *value);

/* Whether the node is a float constant, or the Expand of one, with this value throughout. */
bool is_filled_with(const miai_node *node, double value);

/* Whether `value` is `exact` as a few roundings to `dtype` may leave it. */
bool is_rounding_of(double value, double exact, miai_dtype dtype);

/* If the node is x times or over a finite scalar that is not 0: x, and multiplies `*factor`. Otherwise NULL. */
const miai_node *scaled_operand(const miai_node *node, double *factor);

typedef struct product {
    double coefficient;
    size_t count;
    const miai_node *factors[MOST_FACTORS];
    bool divides[MOST_FACTORS];
} product;

/* Takes apart a float Mul or Div, and those under it that nothing else reads. */
bool product_of(const matcher *r, const miai_node *node, product *result);

typedef struct polynomial {
    double terms[MOST_DEGREE + 1]; /* from the constant up */
} polynomial;

/* Whether a few nodes of arithmetic on `x` and scalars make the node. */
bool polynomial_of(const miai_node *node, const miai_node *x, polynomial *result);
bool polynomial_multiply(polynomial *left, polynomial right);

#endif
