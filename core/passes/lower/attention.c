/* Attention and RotaryEmbedding. */
#include "core/passes/lower/rules.h"

#include <math.h>

/* A table of cosines or sines, shaped to broadcast over the heads and over one member of each pair. */
static const miai_node *per_pair(graph *g, const miai_node *table, bool interleaved) {
    return build_reshape(g, table, interleaved ? INTS(0, 0, 1, -1, 1) : INTS(0, 0, 1, 1, -1));
}

const miai_node *lower_rotary_embedding(graph *g, const miai_node *node, const miai_node *const *inputs) {
    bool interleaved = node->attrs->interleaved != 0;
    int64_t heads = node->attrs->num_heads;
    int64_t axis = interleaved ? 4 : 3; /* along which the two members of a pair lie */
    const miai_node *x = build_reshape(g, inputs[0], interleaved ? INTS(0, 0, heads, -1, 2) : INTS(0, 0, heads, 2, -1));
    const miai_node *a = build_slice(g, x, axis, 0, 1, 1);
    const miai_node *b = build_slice(g, x, axis, 1, 2, 1);
    const miai_node *cosine = per_pair(g, inputs[1], interleaved);
    const miai_node *sine = per_pair(g, inputs[2], interleaved);
    const miai_node *a_cosine = build_binary(g, MIAI_OP_MUL, a, cosine);
    const miai_node *a_sine = build_binary(g, MIAI_OP_MUL, a, sine);
    const miai_node *turned[2];
    turned[0] = build_binary(g, MIAI_OP_SUB, a_cosine, build_binary(g, MIAI_OP_MUL, b, sine));
    turned[1] = build_binary(g, MIAI_OP_ADD, a_sine, build_binary(g, MIAI_OP_MUL, b, cosine));
    return build_reshape_exact(g, build_concat(g, turned, 2, axis), node->rank, node->shape);
}

/* `x`, of the shape [N, T, heads * D] that `like` has, as [N, T, heads, D] with its axes in the order `perm`. */
static const miai_node *split_heads(graph *g, const miai_node *x, const miai_node *like, int64_t heads,
                                    miai_ints perm) {
    const int64_t shape[] = {like->shape[0], like->shape[1], heads, like->shape[2] / heads};
    return build_transpose(g, build_reshape_exact(g, x, 4, shape), perm);
}

/* [N, Hq, Tq, depth] times [N, Hkv, depth, width]. The query heads that share a key head become rows of one matrix. */
static const miai_node *grouped_matmul(graph *g, const miai_node *node, const miai_node *left, const miai_node *right) {
    if (!left || !right) {
        return NULL;
    }
    int64_t heads = node->attrs->q_num_heads;
    int64_t groups = node->attrs->kv_num_heads;
    const int64_t stacked[] = {node->shape[0], groups, heads / groups * node->shape[1], left->shape[3]};
    const int64_t result[] = {node->shape[0], heads, node->shape[1], right->shape[3]};
    const miai_node *product = build_binary(g, MIAI_OP_MATMUL, build_reshape_exact(g, left, 4, stacked), right);
    return build_reshape_exact(g, product, 4, result);
}

const miai_node *lower_attention(graph *g, const miai_node *node, const miai_node *const *inputs) {
    const miai_attrs *attrs = node->attrs;
    const miai_node *q = split_heads(g, inputs[0], node->inputs[0], attrs->q_num_heads, INTS(0, 2, 1, 3));
    const miai_node *k = split_heads(g, inputs[1], node->inputs[1], attrs->kv_num_heads, INTS(0, 2, 3, 1));
    const miai_node *v = split_heads(g, inputs[2], node->inputs[2], attrs->kv_num_heads, INTS(0, 2, 1, 3));
    const miai_node *scores = build_with_scalar(g, MIAI_OP_MUL, grouped_matmul(g, node, q, k), attrs->scale);
    if (node->input_count > 3) {
        const miai_node *replaces = build_with_scalar(g, MIAI_OP_LESS_OR_EQUAL, inputs[3], MASK_REPLACES_SCORE);
        scores = build_where(g, replaces, inputs[3], build_binary(g, MIAI_OP_ADD, scores, inputs[3]));
    }
    miai_attrs over_keys = op_default_attrs(MIAI_OP_SOFTMAX);
    over_keys.axis = 3;
    const miai_node *y = grouped_matmul(g, node, graph_add(g, MIAI_OP_SOFTMAX, &scores, 1, &over_keys), v);

    const miai_node *top = build_reduce(g, MIAI_OP_REDUCE_MAX, scores, INTS(3), true);
    const miai_node *all_masked = build_with_scalar(g, MIAI_OP_EQUAL, top, -INFINITY);
    y = build_where(g, all_masked, build_scalar(g, node->dtype, 0), y);
    return build_reshape_exact(g, build_transpose(g, y, INTS(0, 2, 1, 3)), node->rank, node->shape);
}
