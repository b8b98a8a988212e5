#include "core/passes/stages/offsets.h"

#include "core/base/error.h"
#include "core/graph/build.h"
#include "core/passes/rewrite.h"
#include "core/passes/stages/origin.h"

#include <stdlib.h>

/* Reads the axes of a Slice. False unless they are constant and valid, and every step is 1. */
static bool find_plain_axes(const miai_node *slice, int64_t axes[KNOWN_MAX], size_t *count) {
    const miai_node *const *inputs = slice->inputs;
    int rank = inputs[0]->rank;
    if (slice->input_count < 3 || inputs[1]->rank != 1 || inputs[1]->shape[0] < 1 || inputs[1]->shape[0] > rank ||
        inputs[2]->rank != 1 || inputs[2]->shape[0] != inputs[1]->shape[0] || slice->attrs->axes.count > 0 ||
        slice->attrs->steps.count > 0) {
        return false;
    }
    *count = (size_t)inputs[1]->shape[0];
    int64_t steps[KNOWN_MAX];
    size_t given = *count;
    if ((slice->input_count > 3 && (!node_known_values(inputs[3], axes, &given) || given != *count)) ||
        (slice->input_count > 4 && (!node_known_values(inputs[4], steps, &given) || given != *count))) {
        return false;
    }
    unsigned seen = 0;
    for (size_t i = 0; i < *count; i++) {
        int64_t axis = slice->input_count > 3 ? axes[i] : (int64_t)i;
        axes[i] = axis < 0 ? axis + rank : axis;
        if (axes[i] < 0 || axes[i] >= rank || (seen >> axes[i] & 1) || (slice->input_count > 4 && steps[i] != 1)) {
            return false;
        }
        seen |= 1U << axes[i];
    }
    return true;
}

static bool has_computed_offset(const miai_node *node, const value_origin *origins) {
    if (node->op == MIAI_OP_RANGE) {
        const miai_node *step = node->inputs[2];
        return origins[node->inputs[0]->index] == FROM_DATA && miai_dtype_is_integer(node->dtype) && node->rank == 1 &&
               step->data && element_get(step->data, step->dtype, 0) == 1;
    }
    int64_t axes[KNOWN_MAX];
    size_t count = 0;
    return node->op == MIAI_OP_SLICE && find_plain_axes(node, axes, &count) &&
           origins[node->inputs[1]->index] == FROM_DATA;
}

/* From `start` up to `end`, which are i64 scalars. */
static const miai_node *build_positions(graph *g, const miai_node *start, const miai_node *end) {
    const miai_node *length = build_binary(g, MIAI_OP_SUB, build_binary(g, MIAI_OP_MAX, end, start), start);
    /* A difference that wraps is far past the limit on sizes, and must still be refused. */
    const miai_node *has_wrapped = build_with_scalar(g, MIAI_OP_LESS, length, 0);
    const miai_node *bounds[3];
    bounds[1] = build_where(g, has_wrapped, build_scalar_bits(g, MIAI_I64, INT64_MAX), length);
    bounds[0] = build_scalar(g, MIAI_I64, 0);
    bounds[2] = build_scalar(g, MIAI_I64, 1);
    return build_binary(g, MIAI_OP_ADD, graph_add(g, MIAI_OP_RANGE, bounds, 3, NULL), start);
}

/* One of a Slice's bounds, counted from the start of an axis of this size, and clamped to it. */
static const miai_node *build_bound(graph *g, const miai_node *bounds, size_t position, const miai_node *size) {
    const miai_node *bound = build_gather(g, bounds, build_scalar(g, MIAI_I64, (double)position), 0);
    bound = build_binary(g, MIAI_OP_MIN, build_cast(g, bound, MIAI_I64), size);
    const miai_node *from_end = build_with_scalar(g, MIAI_OP_MAX, build_binary(g, MIAI_OP_ADD, bound, size), 0);
    return build_where(g, build_with_scalar(g, MIAI_OP_LESS, bound, 0), from_end, bound);
}

static const miai_node *gather_slice(graph *g, const miai_node *old, const miai_node *const *inputs) {
    int64_t axes[KNOWN_MAX];
    size_t count = 0;
    (void)find_plain_axes(old, axes, &count);
    const miai_node *x = inputs[0];
    const miai_node *sizes = build_unary(g, MIAI_OP_SHAPE, x);
    for (size_t i = 0; i < count; i++) {
        const miai_node *size = build_gather(g, sizes, build_scalar(g, MIAI_I64, (double)axes[i]), 0);
        const miai_node *start = build_bound(g, inputs[1], i, size);
        x = build_gather(g, x, build_positions(g, start, build_bound(g, inputs[2], i, size)), axes[i]);
    }
    return x;
}

static const miai_node *split_offset(graph *g, const miai_node *old, const miai_node *const *inputs, void *origins) {
    if (!has_computed_offset(old, origins)) {
        return graph_add_like(g, old, inputs);
    }
    if (old->op == MIAI_OP_SLICE) {
        return rewrite_keep_names(g, gather_slice(g, old, inputs), old);
    }
    const miai_node *start = build_cast(g, inputs[0], MIAI_I64);
    const miai_node *positions = build_positions(g, start, build_cast(g, inputs[1], MIAI_I64));
    return rewrite_keep_names(g, build_cast(g, positions, old->dtype), old);
}

graph *pass_split_offsets(graph *from, miai_error *error) {
    if (!from) {
        return NULL;
    }
    value_origin *origins = calloc(from->node_count + 1, sizeof *origins);
    if (!origins) {
        error_no_memory(error);
        graph_free(from);
        return NULL;
    }
    find_origins(from, NULL, origins);
    graph *result = from;
    for (size_t i = 0; result == from && i < from->node_count; i++) {
        if (has_computed_offset(from->nodes[i], origins)) {
            result = graph_rewrite(from, &(rewrite){.visit = split_offset, .user = origins}, error);
        }
    }
    if (result != from) {
        graph_free(from);
    }
    free(origins);
    return result;
}
