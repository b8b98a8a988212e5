/*
 * An outline is a graph in which every size is a number or a product of symbols, and size arithmetic is worked out as
 * far as symbols allow. Nodes whose shapes follow in the same way share their symbols, so the layers of a network need
 * no more symbols than one layer. Inferring one node of each such class, its probe, then gives all sizes of a plan.
 *
 * A Shape node without inputs stands for a list of sizes, which are its `known` values.
 */
#ifndef MIAI_PASSES_TEMPLATES_OUTLINE_H
#define MIAI_PASSES_TEMPLATES_OUTLINE_H

#include "core/passes/simplify.h"

typedef struct probe probe;

typedef struct outline {
    graph *graph; /* not pruned */
    probe *probes;
    size_t probe_count;
} outline;

/*
 * `codes` has an entry for each axis of each input in turn: its size if that is to be fixed, or else a negative number,
 * which is the same for axes of one size. MIAI_ERROR_UNSUPPORTED if a rank or a branch depends on the sizes.
 */
miai_status outline_make(outline *made, const specialisation *target, const int64_t *codes, fold_cache *cache,
                         miai_error *error);
void outline_free(outline *gone);

/* Sets `sizes`, which has room for each dim of the graph, for dim_evaluate. Fails if the inputs do not fit the model,
 * or give a size that the outline did not foresee. */
miai_status outline_measure(const outline *shapes, const miai_tensor *inputs, int64_t *sizes, miai_error *error);

static inline bool is_size_list(const miai_node *node) {
    return node->op == MIAI_OP_SHAPE && node->input_count == 0;
}

/* Adds such a node of the outline to `g` as a constant. */
const miai_node *outline_add_sizes(const outline *shapes, const miai_node *list, const int64_t *sizes, graph *g);

#endif
