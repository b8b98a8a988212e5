/* Lowerings that work along an axis in rounds, each of which halves what is left to do. */
#include "core/passes/lower/rules.h"

/* Multiplies the first half of an axis by the second. An odd element stays for the next round. */
static const miai_node *multiply_halves(graph *g, const miai_node *x, int64_t axis) {
    int64_t size = x->shape[axis];
    int64_t half = size / 2;
    const miai_node *parts[] = {
        build_binary(g, MIAI_OP_MUL, build_slice(g, x, axis, 0, half, 1), build_slice(g, x, axis, half, 2 * half, 1)),
        build_slice(g, x, axis, 2 * half, size, 1),
    };
    return size % 2 ? build_concat(g, parts, 2, axis) : parts[0];
}

const miai_node *lower_reduce_prod(graph *g, const miai_node *node, const miai_node *const *inputs) {
    if (miai_node_count(node->inputs[0]) == 0) {
        return build_expand(g, build_scalar(g, node->dtype, 1), (miai_ints){(size_t)node->rank, node->shape});
    }
    const miai_node *x = inputs[0];
    for (size_t i = 0; i < node->attrs->axes.count; i++) {
        int64_t axis = node->attrs->axes.items[i];
        while (x && x->shape[axis] > 1) {
            x = multiply_halves(g, x, axis);
        }
    }
    return build_reshape_exact(g, x, node->rank, node->shape);
}

static const miai_node *add(graph *g, const miai_node *earlier, const miai_node *later) {
    return build_binary(g, MIAI_OP_ADD, earlier, later);
}

const miai_node *lower_cumulative_sum(graph *g, const miai_node *node, const miai_node *const *inputs) {
    return build_scan(g, inputs[0], node->attrs->axis, add);
}
