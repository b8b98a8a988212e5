/* Lowerings: an op written in simpler ones, for backends that decline it. */
#ifndef MIAI_PASSES_LOWER_LOWER_H
#define MIAI_PASSES_LOWER_LOWER_H

#include "core/graph/graph.h"

typedef enum lowering_mode {
    LOWERING_AUTO,
    LOWERING_ALWAYS,
    LOWERING_NEVER
} lowering_mode;

/*
 * Builds in `g`, on `inputs`, nodes that compute what `node` does. `node` is sized and not empty. The new nodes may
 * have lowerings of their own, but no chain of them returns to where it began.
 */
typedef const miai_node *(*lowering_fn)(graph *g, const miai_node *node, const miai_node *const *inputs);

/* The lowering for this op at this type, or NULL if it is primitive. */
lowering_fn lowering_for(const miai_node *node, miai_precision precision);

/* Whether the node is arithmetic on 16-bit floats, which is lowered to f32 between Casts. */
bool computes_in_16_bits(const miai_node *node);

/* Whether the node's lowering gives the bits that docs/arithmetic.md defines. Reproducible mode uses no other. */
bool lowering_keeps_bits(const miai_node *node);

#endif
