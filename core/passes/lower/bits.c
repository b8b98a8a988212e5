/* Bit ops, and logic on bools. Every lowering is bit-exact. */
#include "core/passes/lower/rules.h"

#define WORD_BITS 32

static int width_of(miai_dtype dtype) {
    return 8 * (int)miai_dtype_size(dtype);
}

static const miai_node *shifted(graph *g, miai_op shift, const miai_node *x, int count) {
    return count == 0 ? x : build_with_scalar(g, shift, x, count);
}

static const miai_node *is_zero(graph *g, const miai_node *x) {
    return build_with_scalar(g, MIAI_OP_EQUAL, x, 0);
}

static const miai_node *reduced_like(graph *g, const miai_node *node, miai_op op, const miai_node *x) {
    return build_reduce(g, op, x, node->attrs->axes, node->attrs->keepdims != 0);
}

/* ---- Bools ---- */

const miai_node *lower_logic(graph *g, const miai_node *node, const miai_node *const *inputs) {
    switch (node->op) {
    case MIAI_OP_BITWISE_AND:
        return build_where(g, inputs[0], inputs[1], build_scalar(g, MIAI_BOOL, 0));
    case MIAI_OP_BITWISE_OR:
        return build_where(g, inputs[0], build_scalar(g, MIAI_BOOL, 1), inputs[1]);
    case MIAI_OP_BITWISE_XOR:
        return is_zero(g, build_binary(g, MIAI_OP_EQUAL, inputs[0], inputs[1]));
    default:
        return is_zero(g, inputs[0]);
    }
}

/* Unsigned, so that the largest of no elements is false. */
static const miai_node *logical_reduction(graph *g, const miai_node *node, const miai_node *x) {
    const miai_node *ones = build_cast(g, x, MIAI_U32);
    if (node->op == MIAI_OP_REDUCE_XOR) {
        const miai_node *count = reduced_like(g, node, MIAI_OP_REDUCE_SUM, ones);
        return build_cast(g, shifted(g, MIAI_OP_SHIFT_LEFT, count, WORD_BITS - 1), MIAI_BOOL);
    }
    miai_op extreme = node->op == MIAI_OP_REDUCE_OR ? MIAI_OP_REDUCE_MAX : MIAI_OP_REDUCE_MIN;
    return build_cast(g, reduced_like(g, node, extreme, ones), MIAI_BOOL);
}

/* ---- Reductions, one bit at a time ---- */

/* A tensor whose top bit is bit `place` of the node's result. */
static const miai_node *reduce_one_bit(graph *g, const miai_node *node, const miai_node *x, int place) {
    int top = width_of(node->dtype) - 1;
    if (node->op == MIAI_OP_REDUCE_XOR) { /* no carry reaches a sum's lowest bit, and wrapping leaves it alone */
        const miai_node *sum = reduced_like(g, node, MIAI_OP_REDUCE_SUM, shifted(g, MIAI_OP_SHIFT_RIGHT, x, place));
        return shifted(g, MIAI_OP_SHIFT_LEFT, sum, top);
    }
    /* The top bit decides the order: it makes an unsigned value large, and a signed one small. */
    bool wants_largest = (node->op == MIAI_OP_REDUCE_OR) != miai_dtype_is_signed(node->dtype);
    return reduced_like(g, node, wants_largest ? MIAI_OP_REDUCE_MAX : MIAI_OP_REDUCE_MIN,
                        shifted(g, MIAI_OP_SHIFT_LEFT, x, top - place));
}

/*
 * Each bit is added to the result before the next is computed, so only one shifted copy of the input is live at a time.
 */
const miai_node *lower_bitwise_reduction(graph *g, const miai_node *node, const miai_node *const *inputs) {
    if (node->dtype == MIAI_BOOL) {
        return logical_reduction(g, node, inputs[0]);
    }
    int top = width_of(node->dtype) - 1;
    miai_op join = miai_dtype_is_signed(node->dtype) ? MIAI_OP_SUB : MIAI_OP_ADD; /* a sign shifts down to -1 */
    const miai_node *result = build_scalar(g, node->dtype, 0);
    for (int place = 0; place <= top; place++) {
        const miai_node *bit = shifted(g, MIAI_OP_SHIFT_RIGHT, reduce_one_bit(g, node, inputs[0], place), top);
        result = build_binary(g, join, result, shifted(g, MIAI_OP_SHIFT_LEFT, bit, place));
    }
    return result;
}

/* ---- Counts and reversal, through 32-bit words ---- */

static const miai_node *through_one_word(graph *g, const miai_node *node, const miai_node *x) {
    int spare = WORD_BITS - width_of(node->dtype);
    if (miai_dtype_is_signed(node->dtype)) { /* or the spare bits would be copies of the sign */
        x = build_cast(g, x, node->dtype == MIAI_I8 ? MIAI_U8 : MIAI_U16);
    }
    const miai_node *result = build_unary(g, node->op, build_cast(g, x, MIAI_U32));
    if (node->op == MIAI_OP_LEADING_ZEROS) {
        result = build_with_scalar(g, MIAI_OP_SUB, result, spare);
    } else if (node->op == MIAI_OP_REVERSE_BITS) {
        result = shifted(g, MIAI_OP_SHIFT_RIGHT, result, spare);
    }
    return build_cast(g, result, node->dtype);
}

/* The count for 64 bits, from the counts of the two halves. */
static const miai_node *join_counts(graph *g, miai_op op, const miai_node *low, const miai_node *high) {
    if (op == MIAI_OP_COUNT_ONES) {
        return build_binary(g, MIAI_OP_ADD, low, high);
    }
    if (op == MIAI_OP_LEADING_ZEROS) {
        const miai_node *high_is_clear = build_with_scalar(g, MIAI_OP_EQUAL, high, WORD_BITS);
        return build_where(g, high_is_clear, build_with_scalar(g, MIAI_OP_ADD, low, WORD_BITS), high);
    }
    const miai_node *high_is_clear = is_zero(g, high);
    const miai_node *above = build_where(g, high_is_clear, high, build_with_scalar(g, MIAI_OP_ADD, high, WORD_BITS));
    return build_where(g, is_zero(g, low), above, low);
}

static const miai_node *through_two_words(graph *g, const miai_node *node, const miai_node *x) {
    const miai_node *low = build_unary(g, node->op, build_cast(g, x, MIAI_U32));
    const miai_node *upper_half = build_cast(g, shifted(g, MIAI_OP_SHIFT_RIGHT, x, WORD_BITS), MIAI_U32);
    const miai_node *high = build_unary(g, node->op, upper_half);
    if (node->op != MIAI_OP_REVERSE_BITS) {
        return build_cast(g, join_counts(g, node->op, low, high), node->dtype);
    }
    const miai_node *raised = shifted(g, MIAI_OP_SHIFT_LEFT, build_cast(g, low, node->dtype), WORD_BITS);
    return build_binary(g, MIAI_OP_ADD, raised, build_cast(g, high, node->dtype));
}

const miai_node *lower_through_words(graph *g, const miai_node *node, const miai_node *const *inputs) {
    return (width_of(node->dtype) < WORD_BITS ? through_one_word : through_two_words)(g, node, inputs[0]);
}

const miai_node *lower_trailing_zeros(graph *g, const miai_node *node, const miai_node *const *inputs) {
    const miai_node *first = build_unary(g, MIAI_OP_FIND_FIRST_SET, inputs[0]);
    const miai_node *below = build_with_scalar(g, MIAI_OP_SUB, first, 1);
    const miai_node *width = build_scalar(g, node->dtype, width_of(node->dtype));
    return build_where(g, is_zero(g, first), width, below);
}
