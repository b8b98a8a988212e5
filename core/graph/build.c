#include "core/graph/build.h"

#include "core/base/limit.h"

const miai_node *build_scalar(graph *g, miai_dtype dtype, double value) {
    union {
        float single;
        double wide;
        uint16_t half;
        uint64_t bits;
    } element = {.bits = 0};
    element_set(&element, dtype, 0, value);
    return graph_constant(g, dtype, 0, NULL, &element);
}

const miai_node *build_scalar_bits(graph *g, miai_dtype dtype, uint64_t bits) {
    return graph_constant(g, dtype, 0, NULL, &bits);
}

const miai_node *build_ints(graph *g, miai_ints values) {
    return graph_constant(g, MIAI_I64, 1, (const int64_t[]){(int64_t)values.count}, values.items);
}

const miai_node *build_unary(graph *g, miai_op op, const miai_node *x) {
    return graph_add(g, op, &x, 1, NULL);
}

const miai_node *build_binary(graph *g, miai_op op, const miai_node *left, const miai_node *right) {
    return graph_add(g, op, (const miai_node *[]){left, right}, 2, NULL);
}

const miai_node *build_with_scalar(graph *g, miai_op op, const miai_node *x, double value) {
    return build_binary(g, op, x, x ? build_scalar(g, x->dtype, value) : NULL);
}

const miai_node *build_where(graph *g, const miai_node *condition, const miai_node *yes, const miai_node *no) {
    return graph_add(g, MIAI_OP_WHERE, (const miai_node *[]){condition, yes, no}, 3, NULL);
}

const miai_node *build_cast(graph *g, const miai_node *x, miai_dtype to) {
    return graph_add(g, MIAI_OP_CAST, &x, 1, &(miai_attrs){.to = to});
}

const miai_node *build_reduce(graph *g, miai_op op, const miai_node *x, miai_ints axes, bool keepdims) {
    return graph_add(g, op, &x, 1, &(miai_attrs){.axes = axes, .keepdims = keepdims});
}

const miai_node *build_reshape(graph *g, const miai_node *x, miai_ints shape) {
    return graph_add(g, MIAI_OP_RESHAPE, &x, 1, &(miai_attrs){.shape = shape});
}

const miai_node *build_reshape_exact(graph *g, const miai_node *x, int rank, const int64_t *shape) {
    return graph_add(g, MIAI_OP_RESHAPE, &x, 1, &(miai_attrs){.shape = {(size_t)rank, shape}, .allowzero = 1});
}

const miai_node *build_expand(graph *g, const miai_node *x, miai_ints shape) {
    return graph_add(g, MIAI_OP_EXPAND, &x, 1, &(miai_attrs){.shape = shape});
}

const miai_node *build_transpose(graph *g, const miai_node *x, miai_ints perm) {
    return graph_add(g, MIAI_OP_TRANSPOSE, &x, 1, &(miai_attrs){.perm = perm});
}

const miai_node *build_slice(graph *g, const miai_node *x, int64_t axis, int64_t start, int64_t end, int64_t step) {
    miai_attrs attrs = {.axes = {1, &axis}, .starts = {1, &start}, .ends = {1, &end}, .steps = {1, &step}};
    return graph_add(g, MIAI_OP_SLICE, &x, 1, &attrs);
}

const miai_node *build_concat(graph *g, const miai_node *const *parts, size_t count, int64_t axis) {
    return graph_add(g, MIAI_OP_CONCAT, parts, count, &(miai_attrs){.axis = axis});
}

const miai_node *build_gather(graph *g, const miai_node *data, const miai_node *indices, int64_t axis) {
    return graph_add(g, MIAI_OP_GATHER, (const miai_node *[]){data, indices}, 2, &(miai_attrs){.axis = axis});
}

/* A Hillis-Steele scan. A symbolic size gets enough rounds for the longest axis, and the spare ones work on empty
 * slices. */
const miai_node *build_scan(graph *g, const miai_node *x, int64_t axis, build_combine_fn combine) {
    int64_t length = x && dim_is_number(x->shape[axis]) ? x->shape[axis] : LIMIT_DIMENSION;
    for (int64_t reach = 1; x && reach < length; reach *= 2) {
        const miai_node *done = build_slice(g, x, axis, 0, reach, 1);
        const miai_node *earlier = build_slice(g, x, axis, 0, -reach, 1);
        const miai_node *later = build_slice(g, x, axis, reach, INT64_MAX, 1);
        x = build_concat(g, (const miai_node *[]){done, combine(g, earlier, later)}, 2, axis);
    }
    return x;
}
