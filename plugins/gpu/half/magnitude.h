/*
 * How large a graph's tensors are likely to be, from its weights alone. Each channel is taken as an independent normal
 * variable, and float inputs as being of size 1. These are estimates, not bounds: use them with a wide margin.
 */
#ifndef MIAI_GPU_HALF_MAGNITUDE_H
#define MIAI_GPU_HALF_MAGNITUDE_H

#include "gpu/half/moments.h"

typedef struct magnitude {
    bool is_set;
    bool is_input;     /* or a view of one */
    moments whole;     /* of all elements together */
    double peak;       /* the root mean square of the largest channel */
    int axis;          /* of the channels */
    moments *channels; /* NULL if they are not told apart */

    /* For a Conv or MatMul, each in the output column where it is least. Weights count where they are constant. */
    double operand_size; /* of the left operand, averaged as the weights read it */
    double weight_share; /* of the weights, averaged as the operand meets them, as a fraction of the largest */
} magnitude;

/* Returns an estimate for each node, by index, or NULL if memory ran out. A GEMM's weights get none. */
magnitude *gpu_estimate_magnitudes(const miai_graph *graph);
void gpu_free_magnitudes(magnitude *all, size_t count);

static inline bool gpu_is_view(const miai_node *node) {
    return node->op == MIAI_OP_RESHAPE || node->op == MIAI_OP_TRANSPOSE || node->op == MIAI_OP_EXPAND ||
           node->op == MIAI_OP_SLICE;
}

static inline bool gpu_is_gemm(const miai_node *node) {
    return node->op == MIAI_OP_CONV || node->op == MIAI_OP_MATMUL;
}

#endif
