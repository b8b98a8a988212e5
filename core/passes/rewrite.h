/* Every pass is a rewrite: it builds a new graph from an old one, node by node, and leaves the old one alone. */
#ifndef MIAI_PASSES_REWRITE_H
#define MIAI_PASSES_REWRITE_H

#include "core/graph/graph.h"

/* Builds in `g` what stands for `old`. `inputs` are what stands for its inputs. graph_add_like keeps it as it is. */
typedef const miai_node *(*rewrite_fn)(graph *g, const miai_node *old, const miai_node *const *inputs, void *user);

typedef struct rewrite {
    rewrite_fn visit; /* NULL keeps every node */
    void *user;
    const bool *wanted_results; /* NULL wants all */
    /* If set, makes each result of what stands for its node. */
    const miai_node *(*finish)(graph *g, const miai_node *old, const miai_node *fresh);
} rewrite;

/* Visits the inputs, and the nodes that an output needs. Nothing in the result is unused, but for inputs. An If with a
 * constant condition becomes its choice, and then it is no error if the other side does not fit these sizes. */
graph *graph_rewrite(const graph *from, const rewrite *how, miai_error *error);

/* Gives the node that a visit has just built the names of the one that it stands for. */
const miai_node *rewrite_keep_names(graph *g, const miai_node *fresh, const miai_node *old);

#endif
