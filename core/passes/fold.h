/* Constant folding, by backend `reference`. */
#ifndef MIAI_PASSES_FOLD_H
#define MIAI_PASSES_FOLD_H

#include "core/graph/graph.h"

typedef struct fold_entry fold_entry;

/* Lets plans share what they fold, such as a table per board size. Zero is empty. Not thread-safe. */
typedef struct fold_cache {
    map by_key;
    fold_entry *entries;
    size_t bytes_since_sweep;
} fold_cache;

/* A constant in place of a node of `g` whose value is already decided; otherwise the node. `cache` may be NULL. */
const miai_node *fold_node(graph *g, const miai_node *node, fold_cache *cache);

/* Whether the budget for folding has room for a result of this size. Work that does not fit is done in each run. */
bool fold_can_afford(const graph *g, size_t bytes);

/* A constant that was computed from others, and so counts against the budget. Takes over `values`, even if NULL. */
const miai_node *fold_constant(graph *g, miai_dtype dtype, int rank, const int64_t *shape, blob *values);

/* Once enough has been added, forgets what no graph uses. */
void fold_cache_trim(fold_cache *cache);
void fold_cache_free(fold_cache *cache);

#endif
