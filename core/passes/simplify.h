/* Folds constants and drops moves that change nothing. */
#ifndef MIAI_PASSES_SIMPLIFY_H
#define MIAI_PASSES_SIMPLIFY_H

#include "core/passes/fold.h"

/* `cache` may be NULL. */
graph *pass_simplify(const graph *from, fold_cache *cache, miai_error *error);

/* The same, but it also folds what was left to the run. Takes over `from`, or NULL. */
graph *pass_fold_deferred(graph *from, fold_cache *cache, miai_error *error);

typedef const miai_node *(*fold_fn)(graph *g, const miai_node *node, fold_cache *cache);

/* What pass_simplify makes of a node that was just added. With `fold` NULL, nothing is folded. Accepts a NULL node. */
const miai_node *simplify_added(graph *g, const miai_node *node, fold_fn fold, fold_cache *cache);

/* Sets `decides[i]` for each input whose value, and not just its shape, decides a shape. */
miai_status find_deciding_inputs(const graph *g, bool *decides, miai_error *error);

/* What a plan is made for. */
typedef struct specialisation {
    const graph *source;       /* for plan_build: the session's graph, or one of its variants */
    const miai_tensor *inputs; /* in the graph's order; one with data becomes a constant */
    const bool *wanted_results;
    size_t *fitting_count; /* if not NULL, counts the nodes that accept these sizes */
} specialisation;

/* pass_simplify for inputs of given sizes. In the result every node is sized, and no planning op is left. */
graph *pass_specialise(const graph *from, const specialisation *target, fold_cache *cache, miai_error *error);

/* The same for a graph that runs in stages, as far as the inputs' sizes reach. The result may have unsized nodes. */
graph *pass_bind_sizes(const graph *from, const specialisation *target, fold_cache *cache, miai_error *error);

/*
 * pass_specialise of target->source, in two steps. The first binds every size but `batch`, the symbol of the first
 * input's first axis or DIM_UNKNOWN, and folds what the plans of all batch sizes can share. The second leaves large
 * tensors to the run. So the memory of the plans for every batch up to N grows with N, and not with its square.
 */
graph *pass_specialise_for_plan(const specialisation *target, int64_t batch, fold_cache *cache, miai_error *error);

#endif
