/* The state that all pattern rules share: the graph being built, and what is known about its nodes. */
#ifndef MIAI_PASSES_PATTERNS_MATCHER_H
#define MIAI_PASSES_PATTERNS_MATCHER_H

#include "core/graph/build.h"
#include "core/passes/fold.h"
#include "core/passes/patterns/primes.h"

typedef struct node_facts {
    size_t readers;               /* in the whole model; use_count has only those copied so far */
    const miai_node *strict_mask; /* made from this mask for one attention, and kept for the next */
    bool awaits_sizes;            /* in a template or a reproducible graph: it follows from sizes and constants */
} node_facts;

typedef struct matcher {
    graph *g;
    fold_cache *cache;
    const size_primes *primes; /* empty unless the graph is a template */
    node_facts *facts;         /* by index in `g` */
    size_t fact_count;
    size_t fact_capacity;
} matcher;

/* NULL when out of memory. The pointer is valid until the next call. */
node_facts *facts_of(matcher *r, const miai_node *node);
size_t readers_of(const matcher *r, const miai_node *node);

/* Whether the node is a constant, or will be one in each plan of a template. */
bool is_constant_in_plans(const matcher *r, const miai_node *node);

/* fold_node, with the plans' cache. In a template, a result whose size varies is left to each plan. */
const miai_node *matcher_fold(matcher *r, const miai_node *node);

/* Gives up a template, for a pattern that can only be fused at the real sizes. Returns NULL. */
const miai_node *matcher_needs_sizes(matcher *r);

/* Adds the op that stands for a pattern, under the title of the pattern's last node. */
const miai_node *matcher_add(matcher *r, miai_op op, const miai_node *const *inputs, size_t input_count,
                             const miai_attrs *attrs);

#endif
