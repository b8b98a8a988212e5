/* Det as Gaussian elimination with partial pivoting, one column at a time. Matrices are [count, side, side]. */
#include "core/passes/lower/rules.h"

#include <math.h>

#define UNITS_TO_OVERFLOW 3

/* A product of `value` times a large unit to the power `units`, so that only the whole product can overflow. */
typedef struct scaled_product {
    const miai_node *value;
    const miai_node *units;
} scaled_product;

static double unit_of(miai_dtype dtype) {
    return dtype == MIAI_F64 ? 0x1p512 : 0x1p64;
}

/* `above` where x is greater than `high`, `below` where it is less than `low`, and otherwise `between`. */
static const miai_node *by_range(graph *g, const miai_node *x, double low, double high, double below, double between,
                                 double above) {
    const miai_node *rest = build_where(g, build_with_scalar(g, MIAI_OP_LESS, x, low), build_scalar(g, x->dtype, below),
                                        build_scalar(g, x->dtype, between));
    return build_where(g, build_with_scalar(g, MIAI_OP_GREATER, x, high), build_scalar(g, x->dtype, above), rest);
}

/* Moves x one unit toward 1 if that brings it nearer, and counts the unit. */
static const miai_node *reduced(graph *g, const miai_node *x, const miai_node **units) {
    const miai_node *size = build_unary(g, MIAI_OP_ABS, x);
    if (!size) {
        return NULL;
    }
    double unit = unit_of(x->dtype);
    double bound = sqrt(unit);
    *units = build_binary(g, MIAI_OP_ADD, *units, by_range(g, size, 1 / bound, bound, -1, 0, 1));
    return build_binary(g, MIAI_OP_MUL, x, by_range(g, size, 1 / bound, bound, unit, 1, 1 / unit));
}

static void multiply(graph *g, scaled_product *product, const miai_node *factor) {
    factor = reduced(g, reduced(g, factor, &product->units), &product->units);
    product->value = reduced(g, build_binary(g, MIAI_OP_MUL, product->value, factor), &product->units);
}

static const miai_node *whole_product(graph *g, scaled_product product, miai_dtype dtype) {
    double unit = unit_of(dtype);
    for (int i = 0; product.units && i < UNITS_TO_OVERFLOW; i++) {
        product.value =
            build_binary(g, MIAI_OP_MUL, product.value, by_range(g, product.units, -i, i, 1 / unit, 1, unit));
    }
    return product.value;
}

/* The i32 row of the first largest magnitude in each column. With NaN it is row 0, and the NaN spreads from there. */
static const miai_node *best_row(graph *g, const miai_node *columns, const miai_node *rows) {
    const miai_node *sizes = build_unary(g, MIAI_OP_ABS, columns);
    const miai_node *largest = build_reduce(g, MIAI_OP_REDUCE_MAX, sizes, INTS(1), true);
    const miai_node *is_smaller = build_binary(g, MIAI_OP_LESS, sizes, largest);
    const miai_node *candidates = build_where(g, is_smaller, build_scalar(g, MIAI_I32, INT32_MAX), rows);
    return build_reduce(g, MIAI_OP_REDUCE_MIN, candidates, INTS(1), true);
}

/* Multiplies `product` by the signed pivot, and returns the matrices without its row and the first column. */
static const miai_node *eliminate(graph *g, const miai_node *x, const miai_node *rows, scaled_product *product) {
    const miai_node *zero = build_scalar(g, x->dtype, 0);
    const miai_node *best = best_row(g, build_slice(g, x, 2, 0, 1, 1), rows);
    const miai_node *is_best = build_binary(g, MIAI_OP_EQUAL, rows, best);
    const miai_node *top = build_reduce(g, MIAI_OP_REDUCE_SUM, build_where(g, is_best, x, zero), INTS(1), true);
    const miai_node *pivot = build_slice(g, top, 2, 0, 1, 1);
    const miai_node *stays = build_with_scalar(g, MIAI_OP_EQUAL, best, 0);
    multiply(g, product, build_where(g, stays, pivot, build_unary(g, MIAI_OP_NEG, pivot)));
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
    scaled_product product = {build_expand(g, build_scalar(g, node->dtype, 1), INTS(count, 1, 1)),
                              build_scalar(g, node->dtype, 0)};
    for (; x && side > 0; side--) {
        x = eliminate(g, x, build_slice(g, rows, 0, 0, side, 1), &product);
    }
    return build_reshape_exact(g, whole_product(g, product, node->dtype), node->rank, node->shape);
}
