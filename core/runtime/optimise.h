/* The passes that do not depend on input sizes, and so run once per session. Each returns a new graph, or NULL. */
#ifndef MIAI_RUNTIME_OPTIMISE_H
#define MIAI_RUNTIME_OPTIMISE_H

#include "core/passes/partition.h"
#include "core/passes/stages/stages.h"

typedef enum fusion_level {
    FUSES_NOTHING,
    FUSES_FLOATS, /* batch norms and scales are folded into weights */
    FUSES_QDQ     /* and QDQ layers become integer ops */
} fusion_level;

/* All of them, for a graph as it was loaded. `backends` decides which weights stay compressed: see compress.h.
 * With `pages_out`, the weights that folding replaces leave memory. */
graph *optimise_model_graph(const graph *loaded, fusion_level level, const backend_list *backends, bool pages_out,
                            bool reproducible, miai_error *error);

/* Only simplification and that folding, for a graph that the core has built or cut out itself. */
graph *optimise_fragment(const graph *g, bool fuses, bool reproducible, miai_error *error);

/* Cuts an optimised graph into stages. If it needs none, this marks the inputs that decide a shape instead. */
miai_status find_stages(const graph *g, staging **cut, bool *decides_shape, miai_error *error);

#endif
