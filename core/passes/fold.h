/* Constant folding, by backend `reference`. */
#ifndef MIAI_PASSES_FOLD_H
#define MIAI_PASSES_FOLD_H

#include "core/graph/graph.h"

typedef struct fold_entry fold_entry;

/* Lets plans share folded constants, such as a table per board size. A zeroed struct is empty. Not thread-safe. */
typedef struct fold_cache {
    map by_key;
    fold_entry *entries;
} fold_cache;

/* Returns a constant in place of `node` if its value is already known, or else the node. `cache` may be NULL. */
const miai_node *fold_node(graph *g, const miai_node *node, fold_cache *cache);

/* As fold_node, but also folds a short list whose elements shape arithmetic knows, such as a fixed part of a shape. */
const miai_node *fold_with_known(graph *g, const miai_node *node, fold_cache *cache);

/* As fold_node, for a node that differs from one batch size to the next. A large result is left to each run, since the
 * plans of all batch sizes would each hold their own. */
const miai_node *fold_unless_large(graph *g, const miai_node *node, fold_cache *cache);

/* As fold_node, for a node that differs from one length to the next. A Gather or an Expand that spreads its inputs over
 * a large result is left to each run, which does that much sooner than planning, and with the same bits. */
const miai_node *fold_unless_spread(graph *g, const miai_node *node, fold_cache *cache);

/* Whether the budget for folding has room for a result of this size. Work that does not fit is done in each run. */
bool fold_can_afford(const graph *g, size_t bytes);

/* A constant that was computed from others, and so counts against the budget. Takes over `values`, even if NULL. */
const miai_node *fold_constant(graph *g, miai_dtype dtype, int rank, const int64_t *shape, blob *values);

/* Enters the constant in g->folded, and returns it. Accepts NULL. */
const miai_node *fold_remember(graph *g, uint64_t key, const miai_node *constant);

/* Drops the entries that no graph holds, unless they were used since the last call. */
void fold_cache_trim(fold_cache *cache);
void fold_cache_free(fold_cache *cache);

#endif
