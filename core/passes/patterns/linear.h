/* Recognises the arithmetic of QuantizeLinear and DequantizeLinear to and from 8 bits, in a graph of any sizes. */
#ifndef MIAI_PASSES_PATTERNS_LINEAR_H
#define MIAI_PASSES_PATTERNS_LINEAR_H

#include "core/graph/build.h"

#define PER_TENSOR (-1)

/* (Cast(bytes) - zero) * scale. The two are f32 constants, and `zero` may be NULL. */
typedef struct dequantised {
    const miai_node *bytes;
    const miai_node *scale;
    const miai_node *zero;
    int axis; /* the one along which they vary, or PER_TENSOR */
} dequantised;

/* Cast(Round(source / scale) + zero), with a positive scale. */
typedef struct quantised {
    const miai_node *source;
    float scale, zero;
    miai_dtype dtype;
} quantised;

/* The constant that a node folds to within a few ops, or NULL. What this adds to `g` and nothing uses is pruned. */
const miai_node *nearby_constant(graph *g, const miai_node *node);

bool match_dequantised(graph *g, const miai_node *node, dequantised *found);
bool match_quantised(graph *g, const miai_node *node, quantised *found);

/* Whether quantising gives back the very bytes. */
bool round_trips(const dequantised *from, const quantised *to);

/* The node's op, with another first input. */
const miai_node *with_first_input(graph *g, const miai_node *node, const miai_node *first);

#endif
