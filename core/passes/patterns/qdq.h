/* Runs a model in ONNX's QDQ form on its 8-bit tensors. */
#ifndef MIAI_PASSES_PATTERNS_QDQ_H
#define MIAI_PASSES_PATTERNS_QDQ_H

#include "core/graph/graph.h"

/*
 * A MatMul or Conv of two dequantised tensors becomes an integer op, and ops that only move or compare values get the
 * bytes. Then comes pass_tabulate. This must run before constants are folded, which would turn the weights into floats.
 *
 * Frees `g`, or returns it if it has nothing to fuse. Accepts NULL.
 */
graph *pass_fuse_qdq(graph *g, miai_error *error);

#endif
