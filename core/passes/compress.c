#include "core/passes/compress.h"

#include "core/graph/build.h"
#include "core/graph/compressed.h"
#include "core/passes/fold.h"
#include "core/passes/lower/rules.h"
#include "core/passes/rewrite.h"
#include "core/passes/simplify.h"

#define LEAST_WEIGHTS 16384 /* fewer stay in the cache as floats */
#define LONGEST_CHAIN 4     /* of the moves and casts that shape a parameter */

/* Scales or zero points. */
typedef struct parameter {
    const miai_node *values; /* NULL if there are none */
    const miai_node *blocks; /* if set, the block of each index along `axis` */
    int64_t axis;
    int64_t block_size;
} parameter;

/* (Cast(values) - zeros) * scales, or only the Cast; and then perhaps a Transpose. */
typedef struct stored_weights {
    const miai_node *cast;
    const miai_node *values;
    parameter scales, zeros;
    bool transposed;
} stored_weights;

/* ---- Matching ---- */

static bool is_constant(const miai_node *node, int depth) {
    bool constant = node->input_count > 0 ? depth > 0 && node_is_sized(node) : node->data != NULL;
    for (size_t i = 0; constant && i < node->input_count; i++) {
        constant = is_constant(node->inputs[i], depth - 1);
    }
    return constant;
}

/* The size of the blocks, if the indices are 0, 0, ..., 1, 1, ... and reach the last of `count`; or else 0. */
static int64_t block_size_of(const miai_node *indices, int64_t count) {
    if (!indices->data || indices->rank != 1 || indices->dtype != MIAI_I64) {
        return 0;
    }
    const int64_t *blocks = indices->data;
    int64_t size = 0;
    while (size < indices->shape[0] && blocks[size] == 0) {
        size++;
    }
    for (int64_t i = size; size > 0 && i < indices->shape[0]; i++) {
        size = blocks[i] == i / size ? size : 0;
    }
    return size > 0 && blocks[indices->shape[0] - 1] == count - 1 ? size : 0;
}

static bool match_parameter(const miai_node *node, parameter *found) {
    *found = (parameter){.values = node};
    const miai_node *spread = node->op == MIAI_OP_CAST ? node->inputs[0] : node;
    if (spread->op == MIAI_OP_GATHER && spread->rank == 2 && spread->inputs[0]->rank == 2) {
        *found = (parameter){.values = spread->inputs[0], .blocks = spread->inputs[1], .axis = spread->attrs->axis};
        found->block_size = block_size_of(found->blocks, found->values->shape[found->axis]);
    }
    return (!found->blocks || found->block_size > 0) && is_constant(found->values, LONGEST_CHAIN);
}

static const miai_node *behind_transposes(const miai_node *node, bool *transposed) {
    for (; node->op == MIAI_OP_TRANSPOSE && node->rank == 2; node = node->inputs[0]) {
        *transposed ^= node->attrs->perm.items[0] == 1;
    }
    return node;
}

static bool match_weights(const miai_node *weights, stored_weights *found) {
    *found = (stored_weights){0};
    if (weights->dtype != MIAI_F32 || weights->rank != 2 || !node_is_sized(weights) ||
        miai_node_count(weights) < LEAST_WEIGHTS) {
        return false;
    }
    const miai_node *node = behind_transposes(weights, &found->transposed);
    bool is_scaled = node->op == MIAI_OP_MUL && match_parameter(node->inputs[1], &found->scales);
    node = is_scaled ? node->inputs[0] : node;
    node = is_scaled && node->op == MIAI_OP_SUB && match_parameter(node->inputs[1], &found->zeros) ? node->inputs[0]
                                                                                                   : node;
    if (node->op != MIAI_OP_CAST || node->rank != 2 || miai_node_count(node) != miai_node_count(weights)) {
        return false;
    }
    found->cast = node;
    found->values = is_scaled ? node->inputs[0] : behind_transposes(node->inputs[0], &found->transposed);
    miai_dtype dtype = found->values->dtype;
    return found->values->data && (is_scaled ? (TYPES_BYTE & TYPE_BIT(dtype)) != 0 : dtype_is_half(dtype));
}

/* ---- MatMul ---- */

static int64_t size_along(const miai_node *node, int axis) {
    return axis + node->rank >= 2 ? node->shape[axis + node->rank - 2] : 1;
}

static const miai_node *as_f32(graph *g, const miai_node *x) {
    return x && x->dtype != MIAI_F32 ? build_cast(g, x, MIAI_F32) : x;
}

/* Whether the parameter is the same along K, or within each of such blocks. */
static bool suits_matmul(const parameter *given, int k_axis, int64_t block_size) {
    if (given->blocks) {
        return given->axis == k_axis && given->block_size == block_size && block_size % BLOCK_SIZE_UNIT == 0;
    }
    return !given->values || size_along(given->values, k_axis) == 1;
}

static const miai_node *as_matrix(graph *g, const miai_node *values) {
    values = values ? values : build_scalar(g, MIAI_F32, 0);
    return values ? build_reshape(g, as_f32(g, values), INTS(size_along(values, 0), size_along(values, 1))) : NULL;
}

static const miai_node *compress_matmul(graph *g, const miai_node *left, const stored_weights *w) {
    miai_attrs attrs = {.transposed = w->transposed, .block_size = w->scales.block_size};
    if (!suits_matmul(&w->scales, w->transposed, attrs.block_size) ||
        !suits_matmul(&w->zeros, w->transposed, attrs.block_size)) {
        return NULL;
    }
    const miai_node *inputs[] = {left, w->values, NULL, NULL};
    if (w->scales.values) {
        inputs[2] = as_matrix(g, w->scales.values);
        inputs[3] = as_matrix(g, w->zeros.values);
    }
    return graph_add(g, MIAI_OP_MATMUL_COMPRESSED, inputs, w->scales.values ? 4 : 2, &attrs);
}

/* ---- Gather ---- */

static bool has_rows(const parameter *given) {
    return size_along(given->values, 0) > 1;
}

static const miai_node *gathered_parameter(graph *g, const parameter *given, const miai_node *indices) {
    const miai_node *values =
        has_rows(given) ? build_gather(g, given->values, indices, 0) : build_reshape(g, given->values, INTS(-1));
    return as_f32(g, given->blocks ? build_gather(g, values, given->blocks, -1) : values);
}

/* 1 for each index that is in range, and 0 for the others. */
static const miai_node *in_range(graph *g, const miai_node *table, const miai_node *indices) {
    return build_gather(g, build_expand(g, build_scalar(g, MIAI_F32, 1), INTS(table->shape[0], 1)), indices, 0);
}

static const miai_node *gather_first(graph *g, const miai_node *indices, const stored_weights *w) {
    if (w->transposed || (w->scales.blocks && w->scales.axis == 0) || (w->zeros.blocks && w->zeros.axis == 0)) {
        return NULL;
    }
    const miai_node *rows = as_f32(g, build_gather(g, w->values, indices, 0));
    if (w->zeros.values) {
        const miai_node *zeros = gathered_parameter(g, &w->zeros, indices);
        zeros = has_rows(&w->zeros) ? zeros : build_binary(g, MIAI_OP_MUL, zeros, in_range(g, w->values, indices));
        rows = build_binary(g, MIAI_OP_SUB, rows, zeros);
    }
    return w->scales.values ? build_binary(g, MIAI_OP_MUL, rows, gathered_parameter(g, &w->scales, indices)) : rows;
}

/* ---- The passes ---- */

static const miai_node *compress_node(graph *g, const miai_node *old, const miai_node *const *inputs, void *user) {
    const backend_list *backends = user;
    stored_weights found;
    const miai_node *result = NULL;
    if (old->op == MIAI_OP_MATMUL && inputs[0]->rank > 0 && match_weights(inputs[1], &found)) {
        result = compress_matmul(g, inputs[0], &found);
    } else if (old->op == MIAI_OP_GATHER && old->attrs->axis == 0 && old->rank != RANK_UNKNOWN &&
               match_weights(inputs[0], &found) &&
               (g->reproducible || backends->supports(backends->user, 0, found.cast))) {
        result = gather_first(g, inputs[1], &found);
    }
    if (result) {
        return graph_note_written_type(rewrite_keep_names(g, result, old), node_written_type(old));
    }
    result = graph_add_like(g, old, inputs);
    return old->dtype == MIAI_I64 && old->rank == 1 ? fold_node(g, result, NULL) : result; /* may be a list of blocks */
}

static graph *rewrite_and_free(graph *from, rewrite_fn visit, const backend_list *backends, miai_error *error) {
    graph *result = graph_rewrite(from, &(rewrite){.visit = visit, .user = (void *)backends}, error);
    graph_free(from);
    return result;
}

static bool is_narrow_matrix(const miai_node *node) {
    return node->data && node->rank == 2 && miai_dtype_size(node->dtype) <= 2 && miai_node_count(node) >= LEAST_WEIGHTS;
}

graph *pass_compress(graph *from, const backend_list *backends, miai_error *error) {
    for (size_t i = 0; from && backends && (backends->count > 0 || from->reproducible) && i < from->node_count; i++) {
        if (is_narrow_matrix(from->nodes[i])) {
            return rewrite_and_free(from, compress_node, backends, error);
        }
    }
    return from;
}

/* The sizes of the left operand are not known yet, so the backend is asked about one row. */
static bool is_declined(const backend_list *backends, const miai_node *node) {
    if (node->op != MIAI_OP_MATMUL_COMPRESSED) {
        return false;
    }
    const miai_node *weights = node->inputs[1];
    int64_t columns = weights->shape[!node->attrs->transposed];
    graph_node row = node_draft(node->inputs[0]);
    graph_node probe = node_draft(node);
    row.node.rank = probe.node.rank = 1;
    row.node.shape[0] = compressed_k_size(weights, node->attrs);
    probe.node.shape[0] = columns;
    const miai_node *inputs[4] = {&row.node};
    for (size_t i = 1; i < node->input_count; i++) {
        inputs[i] = node->inputs[i];
    }
    probe.node.inputs = inputs;
    return columns == 0 || backends->count == 0 || !backends->supports(backends->user, 0, &probe.node);
}

static const miai_node *expand_node(graph *g, const miai_node *old, const miai_node *const *inputs, void *backends) {
    if (!is_declined(backends, old)) {
        return graph_add_like(g, old, inputs);
    }
    const miai_node *result = rewrite_keep_names(g, lower_matmul_compressed(g, old, inputs), old);
    return graph_note_written_type(result, node_written_type(old));
}

graph *pass_expand_declined(graph *from, const backend_list *backends, miai_error *error) {
    for (size_t i = 0; from && backends && i < from->node_count; i++) {
        if (is_declined(backends, from->nodes[i])) {
            graph *lowered = rewrite_and_free(from, expand_node, backends, error);
            graph *folded = lowered ? pass_simplify(lowered, NULL, error) : NULL;
            graph_free(lowered);
            return folded;
        }
    }
    return from;
}
