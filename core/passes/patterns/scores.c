#include "core/passes/patterns/scores.h"

#include <math.h>

/* A Where that fills in this value or less is a mask: like MASK_REPLACES_SCORE, the value only serves to give weights
 * of 0. */
#define HIDING (-0.999e9)

static bool is_self_comparison(const miai_node *node, const miai_node *x) {
    return node->op == MIAI_OP_EQUAL && node->inputs[0] == x && node->inputs[1] == x;
}

/* Whether `test` holds for just the rows of a Softmax whose one added mask is all -inf. */
static bool finds_hidden_rows(const miai_node *test, const miai_node *softmax) {
    double bound = 0;
    if (test->op != MIAI_OP_EQUAL || test->inputs[0]->op != MIAI_OP_REDUCE_MAX || softmax->op != MIAI_OP_SOFTMAX ||
        !scalar_value(test->inputs[1], &bound) || bound != -INFINITY) {
        return false;
    }
    const miai_node *top = test->inputs[0];
    const miai_node *mask = top->inputs[0];
    const miai_node *sum = softmax->inputs[0];
    return top->attrs->keepdims && top->attrs->axes.count == 1 && top->attrs->axes.items[0] == mask->rank - 1 &&
           sum->op == MIAI_OP_ADD && sum->inputs[0]->op == MIAI_OP_MATMUL && sum->inputs[1] == mask;
}

static bool is_always(const miai_node *test, bool value) {
    const uint8_t *flags = test->data;
    for (size_t i = 0; flags && i < miai_node_count(test); i++) {
        if ((flags[i] != 0) != value) {
            return false;
        }
    }
    return flags != NULL;
}

/* Whether a Where gives its input at `side` with 0 for NaN. */
static bool zeroes_nan(const miai_node *node, size_t side) {
    const miai_node *test = node->inputs[0];
    bool negated = test->op == MIAI_OP_BITWISE_NOT;
    return negated == (side == 2) && is_self_comparison(negated ? test->inputs[0] : test, node->inputs[side]);
}

/* Returns the node under a guard against NaN, or `node` if there is no guard. PyTorch tests for NaN. ONNX's own
 * expansion of Attention tests for fully masked rows, and with a constant mask that test has been folded. */
static const miai_node *under_guard(const miai_node *node, guard_kind *guard) {
    for (size_t side = 1; node->op == MIAI_OP_WHERE && side <= 2; side++) {
        const miai_node *x = node->inputs[side];
        if (same_shape(node, x) && is_filled_with(node->inputs[3 - side], 0)) {
            *guard = side == 2 && finds_hidden_rows(node->inputs[0], x) ? GUARD_HIDDEN_ROWS : GUARD_NONE;
            *guard = zeroes_nan(node, side) ? GUARD_NAN : *guard;
            return *guard != GUARD_NONE || (side == 2 && is_always(node->inputs[0], false)) ? x : node;
        }
    }
    return node;
}

static bool is_hiding(const mask_step *step) {
    double fill = 0;
    return scalar_operand(step->node, 3 - step->side, &fill) && step->factor > 0 && fill * step->factor <= HIDING;
}

/* Whether `node` is the MatMul of queries and keys, with any masks. `node` is later multiplied by `factor`. */
static bool match_masked(const matcher *r, const miai_node *node, double factor, scores *found) {
    int64_t keys = found->softmax->shape[found->softmax->rank - 1];
    moves chain = moves_behind(r, node, true);
    const miai_node *base = chain.base;
    /* A product of position tables is a mask, though with a batch of 1 it is as large as the scores. */
    if (!base || chain.shared || readers_of(r, base) > 1 || base->rank < 2 || is_constant_in_plans(r, base)) {
        return false;
    }
    factor *= chain.factor;
    bool in_order = moves_keep_order(&chain) && base->shape[base->rank - 1] == keys;
    if (base->op == MIAI_OP_MATMUL) {
        int64_t rows = base->shape[base->rank - 1];
        int64_t matrices = (int64_t)miai_shape_count(base->rank - 2, base->shape);
        moves swapped = moves_swap_last(moves_reshape(chain, INTS(matrices, rows, keys)));
        found->matmul = base;
        found->factor = factor;
        found->transposed = !in_order;
        return in_order || (moves_keep_order(&swapped) && base->shape[base->rank - 2] == keys);
    }
    if (!in_order || (base->op != MIAI_OP_ADD && base->op != MIAI_OP_WHERE) || found->mask_count == MOST_MASKS) {
        return false;
    }
    mask_step *step = &found->masks[found->mask_count++];
    for (size_t side = base->input_count - 2; side < base->input_count; side++) {
        *step = (mask_step){base, side, factor};
        if (miai_node_count(base->inputs[side]) == miai_node_count(base) &&
            (base->op == MIAI_OP_ADD || is_hiding(step)) && match_masked(r, base->inputs[side], factor, found)) {
            return true;
        }
    }
    found->mask_count--;
    return false;
}

/*
 * Models in 16 bits run their Softmax in f32, and cast its result back to the type that the MatMul needs. The weights
 * of an Attention never leave its kernel, so they are not rounded.
 */
static const miai_node *before_rounding(const matcher *r, const miai_node *node, miai_dtype written) {
    const miai_node *narrow = node->op == MIAI_OP_CAST ? node->inputs[0] : node;
    bool is_round_trip = narrow != node && narrow->op == MIAI_OP_CAST && narrow->dtype == written &&
                         narrow->inputs[0]->dtype == node->dtype;
    return is_round_trip && readers_of(r, narrow) <= 1 && readers_of(r, narrow->inputs[0]) <= 1 ? narrow->inputs[0]
                                                                                                : node;
}

bool scores_match(const matcher *r, const miai_node *weights, miai_dtype written, scores *found) {
    guard_kind guard = GUARD_NONE;
    const miai_node *softmax = before_rounding(r, under_guard(before_rounding(r, weights, written), &guard), written);
    *found = (scores){.softmax = softmax, .guard = guard};
    return softmax->op == MIAI_OP_SOFTMAX && softmax->attrs->axis == softmax->rank - 1 && readers_of(r, weights) <= 1 &&
           readers_of(r, softmax) <= 3 && match_masked(r, softmax->inputs[0], 1, found);
}

/* Turns an operand that broadcasts to the step's shape into the smallest tensor that broadcasts to `shape`. */
static const miai_node *fitted(matcher *r, const mask_step *step, const miai_node *operand, miai_ints shape) {
    moves spread = moves_reshape(moves_expand(moves_none(operand), shape_as_ints(step->node)), shape);
    for (int axis = 0; axis < 4; axis++) {
        spread = moves_unrepeat(spread, axis);
    }
    return moves_build(r, spread, (miai_ints){4, spread.shape});
}

static const miai_node *add_term(matcher *r, const mask_step *step, miai_ints shape, const miai_node *mask) {
    const miai_node *term = fitted(r, step, step->node->inputs[1 - step->side], shape);
    if (term && step->factor != 1) {
        term = matcher_fold(r, build_with_scalar(r->g, MIAI_OP_MUL, term, step->factor));
    }
    return term && mask ? matcher_fold(r, build_binary(r->g, MIAI_OP_ADD, mask, term)) : term;
}

static const miai_node *add_choice(matcher *r, const scores *found, const mask_step *step, miai_ints shape,
                                   const miai_node *mask) {
    miai_dtype dtype = step->node->dtype;
    double fill = element_get(step->node->inputs[3 - step->side]->data, dtype, 0) * step->factor;
    /* Together with another mask, the fill value's magnitude decides which keys stay visible. */
    if (fill > MASK_REPLACES_SCORE && found->mask_count > 1) {
        return NULL;
    }
    const miai_node *inputs[3] = {fitted(r, step, step->node->inputs[0], shape)};
    inputs[step->side] = mask ? mask : build_scalar(r->g, dtype, 0);
    inputs[3 - step->side] = build_scalar(r->g, dtype, fmin(fill, MASK_REPLACES_SCORE));
    return inputs[0] ? matcher_fold(r, graph_add(r->g, MIAI_OP_WHERE, inputs, 3, NULL)) : NULL;
}

/* Softmax gives NaN for a row that is all -inf, but Attention gives 0, unless that row of its mask is made NaN. */
static const miai_node *made_strict(matcher *r, const miai_node *mask) {
    node_facts *facts = facts_of(r, mask);
    if (facts && !facts->strict_mask) {
        const miai_node *top = matcher_fold(r, build_reduce(r->g, MIAI_OP_REDUCE_MAX, mask, INTS(3), true));
        const miai_node *zero_or_nan = matcher_fold(r, build_binary(r->g, MIAI_OP_SUB, top, top));
        facts->strict_mask = zero_or_nan && is_filled_with(zero_or_nan, 0)
                                 ? mask
                                 : matcher_fold(r, build_binary(r->g, MIAI_OP_ADD, mask, zero_or_nan));
    }
    return facts ? facts->strict_mask : NULL;
}

bool scores_build_mask(matcher *r, const scores *found, miai_ints shape, const miai_node **mask) {
    *mask = NULL;
    for (size_t i = found->mask_count; i-- > 0;) {
        const mask_step *step = &found->masks[i];
        bool adds = step->node->op == MIAI_OP_ADD;
        if (adds && is_filled_with(step->node->inputs[1 - step->side], 0)) {
            continue;
        }
        *mask = adds ? add_term(r, step, shape, *mask) : add_choice(r, found, step, shape, *mask);
        if (!*mask) {
            return false;
        }
    }
    if (*mask && is_filled_with(*mask, 0)) {
        *mask = NULL;
    } else if (*mask && found->guard == GUARD_NONE) {
        *mask = made_strict(r, *mask);
    }
    return true;
}

static const miai_node *blank_keys(matcher *r, const mask_step *step, miai_ints shape, const miai_node *keys) {
    bool keeps_if_true = step->side == 1;
    const miai_node *test = fitted(r, step, step->node->inputs[0], shape);
    if (test && test->shape[1] * test->shape[2] > 1) {
        miai_op over_queries = keeps_if_true ? MIAI_OP_REDUCE_OR : MIAI_OP_REDUCE_AND;
        test = matcher_fold(r, build_reduce(r->g, over_queries, test, INTS(1, 2), true));
    }
    if (!test || is_always(test, keeps_if_true)) {
        return test ? keys : NULL;
    }
    const miai_node *inputs[3] = {moves_build(r, moves_none(test), INTS(test->shape[0], test->shape[3], 1))};
    inputs[step->side] = keys;
    inputs[3 - step->side] = build_scalar(r->g, keys->dtype, 0);
    return inputs[0] ? graph_add(r->g, MIAI_OP_WHERE, inputs, 3, NULL) : NULL;
}

const miai_node *scores_blank_hidden_keys(matcher *r, const scores *found, miai_ints shape, const miai_node *keys) {
    for (size_t i = 0; keys && i < found->mask_count; i++) {
        keys = found->masks[i].node->op == MIAI_OP_WHERE ? blank_keys(r, &found->masks[i], shape, keys) : keys;
    }
    return keys;
}
