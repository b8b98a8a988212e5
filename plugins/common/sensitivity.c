#include "common/sensitivity.h"

#include "common/sizes.h"

#include <stdlib.h>

#define COMPLEX_PARTS 2 /* reducing this few elements gives a complex magnitude, not a norm */

/* Whether a Pow may magnify small values. A square root does not count: it only undoes the squares of a magnitude. */
static bool compresses(const miai_node *exponent) {
    bool is_known = exponent->data && exponent->dtype == MIAI_F32 && miai_node_count(exponent) == 1;
    return !is_known || *(const float *)exponent->data < 0.5F;
}

/* The sensitivity that the op itself gives to an input. */
static sensitivity asked_by(const miai_node *node, size_t input) {
    bool expects_integers =
        node->op == MIAI_OP_CAST && !miai_dtype_is_float(node->dtype) && node->inputs[0]->op == MIAI_OP_MATMUL;
    if (node->op == MIAI_OP_LOG || expects_integers) {
        return SENSITIVE_ALWAYS;
    }
    bool is_divisor = node->op == MIAI_OP_DIV && input == 1;
    bool is_root = node->op == MIAI_OP_POW && input == 0 && compresses(node->inputs[1]);
    return is_divisor || is_root ? SENSITIVE_UNLESS_POOLED : INSENSITIVE;
}

/* The sensitivity that the op's inputs inherit from its result. */
static sensitivity passed_on(const miai_node *node, sensitivity result) {
    switch (node->op) {
    case MIAI_OP_EXP: /* these turn a small absolute error into a small relative one */
    case MIAI_OP_SIGMOID:
    case MIAI_OP_SOFTPLUS:
    case MIAI_OP_SOFTMAX:
        return INSENSITIVE;
    case MIAI_OP_REDUCE_SUM:
    case MIAI_OP_REDUCE_MEAN:
    case MIAI_OP_REDUCE_MAX:
    case MIAI_OP_REDUCE_MIN:
    case MIAI_OP_AVERAGE_POOL: {
        bool pools = miai_node_count(node->inputs[0]) > COMPLEX_PARTS * miai_node_count(node);
        return pools && result == SENSITIVE_UNLESS_POOLED ? INSENSITIVE : result;
    }
    default:
        return miai_dtype_is_float(node->dtype) ? result : INSENSITIVE;
    }
}

sensitivity *sensitivity_of_nodes(const miai_graph *graph) {
    sensitivity *all = calloc(graph->node_count, sizeof *all);
    for (size_t i = graph->node_count; all && i-- > 0;) {
        const miai_node *node = graph->nodes[i];
        sensitivity inherited = passed_on(node, all[i]);
        for (size_t k = 0; k < node->input_count; k++) {
            sensitivity *input = &all[node->inputs[k]->index];
            *input = (sensitivity)larger(*input, larger(inherited, asked_by(node, k)));
        }
    }
    return all;
}
