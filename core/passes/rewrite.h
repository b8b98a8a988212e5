/* Every pass is a rewrite that builds a new graph from an old one, node by node, and leaves the old one unchanged. */
#ifndef MIAI_PASSES_REWRITE_H
#define MIAI_PASSES_REWRITE_H

#include "core/graph/graph.h"

/* Builds the replacement of `old` in `g`. `inputs` are the replacements of its inputs. graph_add_like makes a plain
 * copy. */
typedef const miai_node *(*rewrite_fn)(graph *g, const miai_node *old, const miai_node *const *inputs, void *user);

typedef struct rewrite {
    rewrite_fn visit; /* NULL keeps every node */
    void *user;
    const bool *wanted_results;  /* NULL wants all */
    bool drops_met_requirements; /* those that have become constants, and true */
    bool keeps_unused;           /* nothing is pruned from the result */
    graph *lender;               /* NULL, or the old graph, if the new one is to borrow from it */
    /* If set, each result's new node passes through this. */
    const miai_node *(*finish)(graph *g, const miai_node *old, const miai_node *fresh);
} rewrite;

/* Visits the inputs, and the nodes that an output needs. Only inputs can be unused in the result. An If with a constant
 * condition is replaced by the chosen branch, and the other branch then need not fit these sizes. */
graph *graph_rewrite(const graph *from, const rewrite *how, miai_error *error);

/* Whether the condition is a constant, and true throughout. Accepts NULL. */
bool requirement_is_met(const miai_node *condition);

/* Gives a newly built node the names of the node that it replaces. */
const miai_node *rewrite_keep_names(graph *g, const miai_node *fresh, const miai_node *old);

#endif
