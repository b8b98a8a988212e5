/* MatMulInteger, in two exact ways. Each subtracts the zero points first, and then sums over slices of K. */
#include "core/passes/lower/rules.h"

/* Up to this K, a dot product of numbers from -255 to 255 stays below 2^24, so f32 sums it exactly in any order. */
#define LARGEST_EXACT_K 256

/* A slice without MatMul holds about this many products, unless there would be more than MOST_SLICES. */
#define SLICE_PRODUCTS (1 << 22)
#define MOST_SLICES 256

/* Multiplies two matrices, or stacks of them, and gives i32. */
typedef const miai_node *(*multiply_fn)(graph *g, const miai_node *left, const miai_node *right);

static const miai_node *centred_matrix(graph *g, const miai_node *const *inputs, size_t side, miai_dtype dtype) {
    const miai_node *zero = build_cast(g, inputs[2 + side], dtype);
    const miai_node *x = build_binary(g, MIAI_OP_SUB, build_cast(g, inputs[side], dtype), zero);
    if (!x || x->rank > 1) {
        return x;
    }
    return build_reshape_exact(g, x, 2, (const int64_t[]){side ? x->shape[0] : 1, side ? 1 : x->shape[0]});
}

static int64_t k_size_of(const miai_node *node) {
    return node->inputs[0]->shape[node->inputs[0]->rank - 1];
}

static const miai_node *sum_slices(graph *g, const miai_node *node, const miai_node *left, const miai_node *right,
                                   int64_t length, multiply_fn multiply) {
    const miai_node *sum = NULL;
    for (int64_t start = 0; start == 0 || (sum && start < k_size_of(node)); start += length) {
        const miai_node *columns = build_slice(g, left, -1, start, start + length, 1);
        const miai_node *rows = build_slice(g, right, -2, start, start + length, 1);
        const miai_node *part = columns && rows ? multiply(g, columns, rows) : NULL;
        sum = sum ? build_binary(g, MIAI_OP_ADD, sum, part) : part;
    }
    return build_reshape_exact(g, sum, node->rank, node->shape);
}

static const miai_node *multiply_floats(graph *g, const miai_node *left, const miai_node *right) {
    return build_cast(g, build_binary(g, MIAI_OP_MATMUL, left, right), MIAI_I32);
}

const miai_node *lower_matmul_integer(graph *g, const miai_node *node, const miai_node *const *inputs) {
    const miai_node *left = centred_matrix(g, inputs, 0, MIAI_F32);
    return sum_slices(g, node, left, centred_matrix(g, inputs, 1, MIAI_F32), LARGEST_EXACT_K, multiply_floats);
}

/* The operand with one batch axis, which leaves room for the further axis of multiply_integers. */
static const miai_node *as_stack(graph *g, const miai_node *node, const miai_node *x) {
    if (!x) {
        return NULL;
    }
    int64_t stack[] = {1, x->shape[x->rank - 2], x->shape[x->rank - 1]};
    if (miai_shape_count(x->rank - 2, x->shape) > 1) {
        int batch_rank = node->rank - (node->inputs[0]->rank > 1) - (node->inputs[1]->rank > 1);
        int64_t whole[MIAI_MAX_RANK];
        memcpy(whole, node->shape, sizeof whole);
        memcpy(whole + batch_rank, stack + 1, 2 * sizeof *whole);
        x = build_expand(g, x, (miai_ints){(size_t)batch_rank + 2, whole});
        stack[0] = (int64_t)miai_shape_count(batch_rank, whole);
    }
    return build_reshape_exact(g, x, 3, stack);
}

static const miai_node *multiply_integers(graph *g, const miai_node *left, const miai_node *right) {
    const int64_t rows[] = {left->shape[0], left->shape[1], left->shape[2], 1};
    const int64_t columns[] = {right->shape[0], 1, right->shape[1], right->shape[2]};
    left = build_reshape_exact(g, left, 4, rows);
    const miai_node *products = build_binary(g, MIAI_OP_MUL, left, build_reshape_exact(g, right, 4, columns));
    return build_reduce(g, MIAI_OP_REDUCE_SUM, products, INTS(2), false);
}

const miai_node *lower_matmul_integer_without_floats(graph *g, const miai_node *node, const miai_node *const *inputs) {
    const miai_node *left = as_stack(g, node, centred_matrix(g, inputs, 0, MIAI_I32));
    const miai_node *right = as_stack(g, node, centred_matrix(g, inputs, 1, MIAI_I32));
    int64_t length = SLICE_PRODUCTS / (int64_t)miai_node_count(node);
    int64_t shortest = k_size_of(node) / MOST_SLICES + 1;
    return sum_slices(g, node, left, right, length > shortest ? length : shortest, multiply_integers);
}
