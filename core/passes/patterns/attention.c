/* Matches Attention, starting from the MatMul of its weights and values. Any split into batch and heads that the sizes
 * allow gives the right values. The split chosen here lets the model's own head transposes cancel against the op's. */
#include "core/passes/patterns/rules.h"
#include "core/passes/patterns/scores.h"

#include <float.h>

typedef struct attention {
    scores weights;
    moves queries; /* [matrices, rows, depth], where the rows of a matrix share their keys and values */
    moves keys;    /* [matrices, keys, depth] */
    moves values;  /* [matrices, keys, width] */
    int64_t batch;
    int64_t key_heads; /* batch * key_heads are the matrices */
    int64_t group;
    int64_t tokens; /* group * tokens are the rows */
} attention;

/* An operand of a MatMul as a list of matrices, one for each of the result's. */
static moves matrices_of(const matcher *r, const miai_node *matmul, size_t side, bool with_factors) {
    const miai_node *operand = matmul->inputs[side];
    if (matmul->inputs[0]->rank < 2 || matmul->inputs[1]->rank < 2) {
        return (moves){0};
    }
    int outer = matmul->rank - 2;
    int64_t shape[MIAI_MAX_RANK] = {0};
    for (int axis = 0; axis < matmul->rank; axis++) {
        shape[axis] = axis < outer ? matmul->shape[axis] : aligned_size(operand, matmul->rank, axis);
    }
    moves spread = moves_expand(moves_behind(r, operand, with_factors), (miai_ints){(size_t)matmul->rank, shape});
    return moves_reshape(spread, INTS((int64_t)miai_shape_count(outer, shape), shape[outer], shape[outer + 1]));
}

/* How many consecutive matrices are the same one. */
static int64_t repeats_of(const moves *matrices) {
    digit inner = moves_inner(matrices, 0);
    return inner.stride == 0 ? inner.size : 1;
}

static moves without_repeats(moves from, int64_t repeats) {
    int64_t count = from.shape[0] / repeats;
    moves distinct = moves_unrepeat(moves_reshape(from, INTS(count, repeats, from.shape[1], from.shape[2])), 1);
    return moves_reshape(distinct, INTS(count, from.shape[1], from.shape[2]));
}

/* Grouped-query attention: queries that share repeated keys and values become the rows of one matrix. */
static bool share_keys(attention *a) {
    int64_t key_repeats = repeats_of(&a->keys);
    int64_t value_repeats = repeats_of(&a->values);
    if (a->keys.shape[0] / key_repeats == a->values.shape[0] / value_repeats) {
        a->keys = without_repeats(a->keys, key_repeats);
        a->values = without_repeats(a->values, value_repeats);
        const int64_t *shape = a->queries.shape;
        a->queries = moves_reshape(a->queries, INTS(shape[0] / key_repeats, key_repeats * shape[1], shape[2]));
        a->group = key_repeats;
    }
    return a->queries.base && a->keys.base && a->values.base && a->keys.shape[0] == a->values.shape[0];
}

/* Constant keys or values stay in a MatMul, which packs them once. In reproducible mode, the answer may depend neither
 * on what this batch size has folded, nor on whether the backend keeps a MatMul's weights compressed. */
static bool has_constant_operand(const matcher *r, const attention *a) {
    if (r->g->reproducible) {
        return is_constant_in_plans(r, a->keys.base) || is_constant_in_plans(r, a->values.base) ||
               is_constant_in_plans(r, a->weights.matmul->inputs[1]);
    }
    return a->keys.base->data || a->values.base->data;
}

/* With `transposed`, the node is matched as values^T times weights^T. */
static bool match_attention(const matcher *r, const miai_node *node, bool transposed, attention *a) {
    moves weights = matrices_of(r, node, transposed, false);
    weights = transposed ? moves_swap_last(weights) : weights;
    if (!weights.base || !moves_keep_order(&weights) || weights.shared ||
        !scores_match(r, weights.base, node_written_type(node), &a->weights) ||
        weights.shape[2] != weights.base->shape[weights.base->rank - 1]) {
        return false;
    }
    moves left = matrices_of(r, a->weights.matmul, 0, true);
    moves right = moves_swap_last(matrices_of(r, a->weights.matmul, 1, true));
    a->queries = a->weights.transposed ? right : left;
    a->keys = a->weights.transposed ? left : right;
    a->values = matrices_of(r, node, !transposed, false);
    a->values = transposed ? moves_swap_last(a->values) : a->values;
    a->group = 1;
    return left.base && right.base && a->values.base && !has_constant_operand(r, a) && share_keys(a);
}

/* Heads are the digits that lie inside the tokens in memory. */
static void choose_heads(attention *a) {
    const miai_node *softmax = a->weights.softmax;
    int64_t matrices = a->keys.shape[0];
    digit head = moves_inner(&a->values, 0);
    a->key_heads = head.stride < moves_inner(&a->values, 1).stride ? head.size : 1;
    if (softmax->rank > 3 && matrices % softmax->shape[0] == 0) {
        a->key_heads = matrices / softmax->shape[0];
    }
    a->batch = matrices / a->key_heads;
    digit stacked = moves_outer(&a->queries, 1);
    a->group = stacked.stride < moves_inner(&a->queries, 1).stride ? stacked.size : a->group;
    a->tokens = a->queries.shape[1] / a->group;
}

static moves with_depth_swapped(moves from, int64_t outer) {
    const int64_t *shape = from.shape;
    moves halves = moves_reshape(from, INTS(shape[0], shape[1], outer, shape[2] / outer));
    return moves_reshape(moves_swap_last(halves), (miai_ints){3, shape});
}

/* Unless it must be reproducible, a dot product's terms may come in any order, so the order in memory is chosen. */
static void choose_depth_order(attention *a) {
    digit outer = moves_outer(&a->queries, 2);
    if (outer.stride < moves_inner(&a->queries, 2).stride && moves_outer(&a->keys, 2).size == outer.size) {
        a->queries = with_depth_swapped(a->queries, outer.size);
        a->keys = with_depth_swapped(a->keys, outer.size);
    }
}

static const miai_node *as_tokens(matcher *r, moves from, int64_t batch, int64_t heads, int64_t tokens) {
    moves split = moves_reshape(from, INTS(batch, heads, tokens, from.shape[2]));
    return moves_build(r, moves_transpose(split, INTS(0, 2, 1, 3)), INTS(batch, tokens, heads * from.shape[2]));
}

/* The model's guard turned NaN weights into 0. Such a row of the result is 0 times the values, which is 0 unless a
 * value is not finite. A value that is not finite is also the only other cause of NaN in the result. */
static const miai_node *apply_nan_guard(matcher *r, const attention *a, const miai_node *fused,
                                        const miai_node *values) {
    graph *g = r->g;
    /* A single token's values are a cache, which a backend reads in place. So the sum must not need them joined. */
    const miai_node *summed = a->tokens == 1 ? moves_build(r, a->values, (miai_ints){3, a->values.shape}) : values;
    const miai_node *sums = summed ? build_reduce(g, MIAI_OP_REDUCE_SUM, summed, INTS(1), true) : NULL;
    if (!sums) {
        return NULL;
    }
    int64_t width = a->values.shape[2];
    moves zeros = moves_none(build_with_scalar(g, MIAI_OP_MUL, sums, 0));
    miai_ints grouped = INTS(a->batch, a->tokens, a->key_heads, a->group, width);
    miai_ints shared = INTS(a->batch, 1, a->key_heads, 1, width); /* by the tokens, and by the heads of a group */
    const miai_node *fill = moves_build(r, zeros, a->group > 1 ? shared : INTS(a->batch, 1, a->key_heads * width));
    fused = a->group > 1 ? moves_build(r, moves_none(fused), grouped) : fused;
    return fill && fused ? build_where(g, build_binary(g, MIAI_OP_EQUAL, fused, fused), fused, fill) : NULL;
}

/* Gives [batch, heads, tokens, width]. */
static moves build_attention(matcher *r, const attention *a) {
    int64_t heads = a->key_heads * a->group;
    int64_t keys = a->keys.shape[1];
    miai_attrs attrs = {.q_num_heads = heads, .kv_num_heads = a->key_heads};
    attrs.scale = a->weights.factor * a->queries.factor * a->keys.factor;
    miai_ints shape = INTS(a->batch, heads, a->tokens, keys);
    const miai_node *inputs[4];
    inputs[0] = as_tokens(r, a->queries, a->batch, heads, a->tokens);
    inputs[1] = scores_blank_hidden_keys(r, &a->weights, shape, as_tokens(r, a->keys, a->batch, a->key_heads, keys));
    inputs[2] = as_tokens(r, a->values, a->batch, a->key_heads, keys);
    if (!inputs[0] || !inputs[1] || !inputs[2] || !(attrs.scale >= FLT_MIN && attrs.scale <= FLT_MAX) ||
        !scores_build_mask(r, &a->weights, shape, &inputs[3])) {
        return (moves){0};
    }
    const miai_node *fused = matcher_add(r, MIAI_OP_ATTENTION, inputs, inputs[3] ? 4 : 3, &attrs);
    fused = graph_name(r->g, fused, NULL, node_title(a->weights.softmax));
    fused = fused && a->weights.guard == GUARD_NAN ? apply_nan_guard(r, a, fused, inputs[2]) : fused;
    moves result = moves_reshape(moves_none(fused), INTS(a->batch, a->tokens, heads, a->values.shape[2]));
    return moves_transpose(result, INTS(0, 2, 1, 3));
}

const miai_node *fuse_attention(matcher *r, const miai_node *node) {
    attention a;
    for (int transposed = 0; node->op == MIAI_OP_MATMUL && transposed < 2; transposed++) {
        if (!match_attention(r, node, transposed, &a)) {
            continue;
        }
        choose_heads(&a);
        if (size_varies(r->primes, a.key_heads * a.group)) { /* the numbers of heads are attributes */
            return matcher_needs_sizes(r);
        }
        if (!r->g->reproducible) {
            choose_depth_order(&a);
        }
        moves result = build_attention(r, &a);
        if (transposed) {
            int64_t count = (int64_t)miai_shape_count(node->rank - 2, node->shape);
            const int64_t *matrix = node->shape + node->rank - 2;
            result = moves_swap_last(moves_reshape(result, INTS(count, matrix[1], matrix[0])));
        }
        return moves_build(r, result, shape_as_ints(node));
    }
    return NULL;
}
