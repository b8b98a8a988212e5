/* MatMulCompressed, as a MatMul by weights that are expanded to f32. */
#include "core/passes/fold.h"
#include "core/passes/lower/rules.h"

#include "core/graph/attrs.h"
#include "core/graph/compressed.h"
#include "plugins/cpu/reference/reference.h"

/* Splits each byte of a row into its elements, low bits first. */
static const miai_node *unpacked(graph *g, const miai_node *bytes, int64_t bits) {
    const uint8_t places[] = {0, (uint8_t)bits, 4, 6};
    int64_t count = 8 / bits;
    const miai_node *x = build_reshape_exact(g, bytes, 3, (const int64_t[]){bytes->shape[0], bytes->shape[1], 1});
    x = build_binary(g, MIAI_OP_SHIFT_RIGHT, x, graph_constant(g, MIAI_U8, 1, &count, places));
    x = build_with_scalar(g, MIAI_OP_BITWISE_AND, x, (1 << bits) - 1);
    return build_reshape_exact(g, x, 2, (const int64_t[]){bytes->shape[0], bytes->shape[1] * count});
}

/* Repeats each block's scale or zero point along K. */
static const miai_node *spread(graph *g, const miai_node *parameter, const miai_attrs *attrs, int64_t k_size) {
    if (parameter->shape[attrs->transposed] <= 1) {
        return parameter;
    }
    blob *blocks = blob_new((size_t)k_size * sizeof(int32_t));
    for (int64_t k = 0; blocks && k < k_size; k++) {
        ((int32_t *)blocks->data)[k] = (int32_t)(k / attrs->block_size);
    }
    return build_gather(g, parameter, fold_constant(g, MIAI_I32, 1, &k_size, blocks), attrs->transposed);
}

static const miai_node *expanded(graph *g, const miai_node *node, const miai_node *const *inputs) {
    const miai_attrs *attrs = node->attrs;
    int64_t k_size = compressed_k_size(inputs[1], attrs);
    const miai_node *weights = build_cast(g, attrs->bits ? unpacked(g, inputs[1], attrs->bits) : inputs[1], MIAI_F32);
    if (node->input_count > 2) {
        weights = build_binary(g, MIAI_OP_SUB, weights, spread(g, inputs[3], attrs, k_size));
        weights = build_binary(g, MIAI_OP_MUL, weights, spread(g, inputs[2], attrs, k_size));
    }
    return attrs->transposed ? build_transpose(g, weights, INTS(1, 0)) : weights;
}

/*
 * Constant integers are expanded in one pass, since folding op by op needs five times the memory. The branches of a
 * merged decoder read the same weights, so the result is remembered. NULL, and no failure, if that cannot be done.
 */
static const miai_node *expanded_at_once(graph *g, const miai_node *node) {
    const miai_node *const *inputs = node->inputs;
    if (node->input_count == 2 || !inputs[1]->data || !inputs[2]->data || !inputs[3]->data) {
        return NULL;
    }
    const uint64_t ids[] = {inputs[1]->content_id, inputs[2]->content_id, inputs[3]->content_id};
    uint64_t key = attrs_hash(node->op, node->attrs, hash_bytes(ids, sizeof ids, 0));
    const int64_t shape[] = {compressed_k_size(inputs[1], node->attrs), inputs[1]->shape[!node->attrs->transposed]};
    const miai_node *earlier = map_get(&g->folded, &key, sizeof key);
    size_t bytes = miai_shape_count(2, shape) * sizeof(float);
    if (earlier || !fold_can_afford(g, bytes)) {
        return earlier;
    }
    blob *values = blob_new(bytes);
    if (values) {
        reference_expand_weights(node, (size_t)shape[0], (size_t)shape[1], (float *)values->data);
    }
    return fold_remember(g, key, fold_constant(g, MIAI_F32, 2, shape, values));
}

const miai_node *lower_matmul_compressed(graph *g, const miai_node *node, const miai_node *const *inputs) {
    const miai_node *weights = expanded_at_once(g, node);
    return build_binary(g, MIAI_OP_MATMUL, inputs[0], weights ? weights : expanded(g, node, inputs));
}
