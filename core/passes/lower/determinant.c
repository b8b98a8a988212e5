/* Det as Gaussian elimination with partial pivoting, one column at a time. Matrices are [count, side, side]. */
#include "core/passes/lower/rules.h"

/* The i32 row of the first largest magnitude in each column. With NaN it is row 0, and the NaN spreads from there. */
static const miai_node *best_row(graph *g, const miai_node *columns, const miai_node *rows) {
    const miai_node *sizes = build_unary(g, MIAI_OP_ABS, columns);
    const miai_node *largest = build_reduce(g, MIAI_OP_REDUCE_MAX, sizes, INTS(1), true);
    const miai_node *is_smaller = build_binary(g, MIAI_OP_LESS, sizes, largest);
    const miai_node *candidates = build_where(g, is_smaller, build_scalar(g, MIAI_I32, INT32_MAX), rows);
    return build_reduce(g, MIAI_OP_REDUCE_MIN, candidates, INTS(1), true);
}

/* Multiplies `product` by the signed pivot, and returns the matrices without its row and the first column. */
static const miai_node *eliminate(graph *g, const miai_node *x, const miai_node *rows, const miai_node **product) {
    const miai_node *zero = build_scalar(g, x->dtype, 0);
    const miai_node *best = best_row(g, build_slice(g, x, 2, 0, 1, 1), rows);
    const miai_node *is_best = build_binary(g, MIAI_OP_EQUAL, rows, best);
    const miai_node *top = build_reduce(g, MIAI_OP_REDUCE_SUM, build_where(g, is_best, x, zero), INTS(1), true);
    const miai_node *pivot = build_slice(g, top, 2, 0, 1, 1);
    const miai_node *stays = build_with_scalar(g, MIAI_OP_EQUAL, best, 0);
    *product = build_binary(g, MIAI_OP_MUL, *product, build_where(g, stays, pivot, build_unary(g, MIAI_OP_NEG, pivot)));
    const miai_node *rest = build_where(g, is_best, build_slice(g, x, 1, 0, 1, 1), x);
    rest = build_slice(g, rest, 1, 1, INT64_MAX, 1);
    pivot = build_where(g, build_binary(g, MIAI_OP_EQUAL, pivot, zero), build_scalar(g, x->dtype, 1), pivot);
    const miai_node *factors = build_binary(g, MIAI_OP_DIV, build_slice(g, rest, 2, 0, 1, 1), pivot);
    return build_slice(g, build_binary(g, MIAI_OP_SUB, rest, build_binary(g, MIAI_OP_MUL, factors, top)), 2, 1,
                       INT64_MAX, 1);
}

const miai_node *lower_determinant(graph *g, const miai_node *node, const miai_node *const *inputs) {
    int64_t count = (int64_t)miai_node_count(node);
    int64_t side = node->inputs[0]->shape[node->rank];
    const miai_node *bounds[] = {build_scalar(g, MIAI_I32, 0), build_scalar(g, MIAI_I32, (double)side),
                                 build_scalar(g, MIAI_I32, 1)};
    const miai_node *rows =
        build_reshape_exact(g, graph_add(g, MIAI_OP_RANGE, bounds, 3, NULL), 2, (int64_t[]){side, 1});
    const miai_node *x = build_reshape_exact(g, inputs[0], 3, (int64_t[]){count, side, side});
    const miai_node *product = build_expand(g, build_scalar(g, node->dtype, 1), INTS(count, 1, 1));
    for (; x && side > 0; side--) {
        x = eliminate(g, x, build_slice(g, rows, 0, 0, side, 1), &product);
    }
    return build_reshape_exact(g, product, node->rank, node->shape);
}
