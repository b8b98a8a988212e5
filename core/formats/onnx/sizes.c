#include "core/formats/onnx/sizes.h"

#include "core/formats/onnx/casts.h"

/* False for NULL too, which an earlier failure explains. */
static bool has_axes(graph *g, const miai_node *x, int first, int end) {
    if (!x) {
        graph_fail(g, MIAI_ERROR_MODEL, "an input is missing");
    } else if (first < 0 || first > end || end > x->rank) {
        graph_fail(g, MIAI_ERROR_MODEL, "'%s' %s has too few axes", x->name, node_describe(g, x).text);
    }
    return graph_status(g, NULL) == MIAI_OK;
}

const miai_node *size_number(graph *g, int64_t size) {
    return build_scalar_bits(g, MIAI_I64, (uint64_t)size);
}

const miai_node *size_of(graph *g, const miai_node *x, int axis) {
    if (!has_axes(g, x, axis, axis + 1)) {
        return NULL;
    }
    return dim_is_number(x->shape[axis]) ? size_number(g, x->shape[axis]) : size_at(g, shape_of(g, x), axis);
}

const miai_node *size_product(graph *g, const miai_node *x, int first, int end) {
    const miai_node *product = first < end ? size_of(g, x, first) : size_number(g, 1);
    for (int axis = first + 1; axis < end; axis++) {
        product = build_binary(g, MIAI_OP_MUL, product, size_of(g, x, axis));
    }
    return product;
}

const miai_node *size_at(graph *g, const miai_node *vector, int64_t index) {
    /* Gather would give 0 for an element that is not there. */
    if (vector && (vector->rank != 1 ||
                   (dim_is_number(vector->shape[0]) && (index < -vector->shape[0] || index >= vector->shape[0])))) {
        return graph_fail(g, MIAI_ERROR_MODEL, "'%s' %s must be a vector with an element %lld", vector->name,
                          node_describe(g, vector).text, (long long)index);
    }
    return build_gather(g, as_type(g, vector, MIAI_I64), size_number(g, index), 0);
}

const miai_node *shape_of(graph *g, const miai_node *x) {
    return build_unary(g, MIAI_OP_SHAPE, x);
}

const miai_node *shape_between(graph *g, const miai_node *x, int first, int end) {
    return has_axes(g, x, first, end) ? build_slice(g, shape_of(g, x), 0, first, end, 1) : NULL;
}

const miai_node *shape_join(graph *g, const miai_node *const *parts, size_t count) {
    const miai_node **vectors = arena_alloc(&g->memory, count, sizeof(miai_node *));
    if (!vectors) {
        return graph_fail(g, MIAI_ERROR_MEMORY, "out of memory");
    }
    for (size_t i = 0; i < count; i++) {
        const miai_node *flat = parts[i] && parts[i]->rank == 1 ? parts[i] : build_reshape(g, parts[i], INTS(-1));
        vectors[i] = as_type(g, flat, MIAI_I64);
    }
    return count > 0 ? build_concat(g, vectors, count, 0) : build_ints(g, (miai_ints){0});
}

const miai_node *reshape_to(graph *g, const miai_node *x, const miai_node *const *parts, size_t count) {
    return graph_add(g, MIAI_OP_RESHAPE, NODES(x, shape_join(g, parts, count)), &(miai_attrs){.allowzero = 1});
}

const miai_node *expand_to(graph *g, const miai_node *x, const miai_node *const *parts, size_t count) {
    return graph_add(g, MIAI_OP_EXPAND, NODES(x, shape_join(g, parts, count)), NULL);
}

const miai_node *insert_axes(graph *g, const miai_node *x, int axis, int count) {
    if (!has_axes(g, x, 0, axis) || count == 0) {
        return graph_status(g, NULL) == MIAI_OK ? x : NULL;
    }
    if (count < 0 || count > MIAI_MAX_RANK - x->rank) {
        return graph_fail(g, MIAI_ERROR_MODEL, "it needs a rank of %d, past the limit of %d", x->rank + count,
                          MIAI_MAX_RANK);
    }
    static const int64_t ones[MIAI_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    const miai_node *before = shape_between(g, x, 0, axis);
    const miai_node *inserted = build_ints(g, (miai_ints){(size_t)count, ones});
    return reshape_to(g, x, NODES(before, inserted, shape_between(g, x, axis, x->rank)));
}

const miai_node *remove_axis(graph *g, const miai_node *x, int axis) {
    if (!has_axes(g, x, axis, axis + 1)) {
        return NULL;
    }
    const miai_node *before = shape_between(g, x, 0, axis);
    return reshape_to(g, x, NODES(before, shape_between(g, x, axis + 1, x->rank)));
}

const miai_node *slice_between(graph *g, const miai_node *x, int axis, const miai_node *start, const miai_node *end) {
    const miai_node *starts = shape_join(g, &start, 1);
    const miai_node *ends = shape_join(g, &end, 1);
    return graph_add(g, MIAI_OP_SLICE, NODES(x, starts, ends, build_ints(g, INTS(axis))), NULL);
}

const miai_node *count_up(graph *g, const miai_node *size) {
    const miai_node *zero = size_number(g, 0);
    return graph_add(g, MIAI_OP_RANGE, NODES(zero, size, size_number(g, 1)), NULL);
}

const miai_node *along_axis(graph *g, const miai_node *vector, int axis, int rank) {
    return insert_axes(g, vector, 1, rank - 1 - axis);
}

bool constant_ints(const miai_node *node, int64_t *items, size_t room, size_t *count) {
    if (!node || !node->data || !miai_dtype_is_integer(node->dtype) || node->rank > 1 || miai_node_count(node) > room) {
        return false;
    }
    *count = miai_node_count(node);
    for (size_t i = 0; i < *count; i++) {
        items[i] = (int64_t)element_get_bits(node->data, node->dtype, i);
    }
    return true;
}
