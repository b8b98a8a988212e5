#include "core/formats/onnx/places.h"

#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/sizes.h"

const miai_node *checked_indices(onnx_call *call, const miai_node *indices, const miai_node *size) {
    graph *g = call->g;
    if (indices && !miai_dtype_is_signed(indices->dtype)) {
        return onnx_refuse(call, "indices must be signed integers");
    }
    const miai_node *wide = as_type(g, indices, MIAI_I64);
    const miai_node *below = build_binary(g, MIAI_OP_LESS, wide, size);
    const miai_node *above = build_binary(g, MIAI_OP_LESS_OR_EQUAL, build_unary(g, MIAI_OP_NEG, size), wide);
    onnx_require(call, both(g, below, above), "an index is out of range");
    return wide;
}

static const miai_node *positions(onnx_call *call, const miai_node *indices, const miai_node *size) {
    graph *g = call->g;
    const miai_node *wide = checked_indices(call, indices, size);
    const miai_node *from_end = build_binary(g, MIAI_OP_ADD, wide, size);
    return build_where(g, build_with_scalar(g, MIAI_OP_LESS, wide, 0), from_end, wide);
}

const miai_node *places_of_elements(onnx_call *call, const miai_node *data, const miai_node *indices, int axis) {
    graph *g = call->g;
    if (!indices || indices->rank != data->rank) {
        return onnx_refuse(call, "the indices must have the rank of the data");
    }
    const miai_node *line_starts = size_number(g, 0);
    for (int other = 0; other < data->rank; other++) {
        if (other != axis) {
            const miai_node *count = size_of(g, indices, other);
            onnx_require(call, build_binary(g, MIAI_OP_LESS_OR_EQUAL, count, size_of(g, data, other)),
                         "the indices are larger than the data on another axis than 'axis'");
            const miai_node *steps = count_up(g, count);
            steps = build_binary(g, MIAI_OP_MUL, steps, size_product(g, data, other + 1, data->rank));
            line_starts = build_binary(g, MIAI_OP_ADD, line_starts, along_axis(g, steps, other, data->rank));
        }
    }
    const miai_node *along = positions(call, indices, size_of(g, data, axis));
    if (axis + 1 < data->rank) {
        along = build_binary(g, MIAI_OP_MUL, along, size_product(g, data, axis + 1, data->rank));
    }
    return data->rank > 1 ? build_binary(g, MIAI_OP_ADD, along, line_starts) : along;
}

int tuple_length(onnx_call *call, const miai_node *indices, int least, int most) {
    int64_t length = indices->rank > 0 ? indices->shape[indices->rank - 1] : DIM_UNKNOWN;
    if (!dim_is_number(length) || length < least || length > most) {
        onnx_refuse(call, "the last axis of the indices must have a fixed size from %d to %d, but they are %s", least,
                    most, node_describe(call->g, indices).text);
        return 0;
    }
    return (int)length;
}

const miai_node *places_of_tuples(onnx_call *call, const miai_node *data, const miai_node *indices, int first,
                                  int length) {
    graph *g = call->g;
    const miai_node *strides[MIAI_MAX_RANK] = {0};
    for (int i = 0; i < length; i++) {
        strides[i] = size_product(g, data, first + i + 1, first + length);
    }
    const miai_node *terms = positions(call, indices, shape_between(g, data, first, first + length));
    terms = build_binary(g, MIAI_OP_MUL, terms, shape_join(g, strides, (size_t)length));
    return build_reduce(g, MIAI_OP_REDUCE_SUM, terms, INTS(-1), false);
}

const miai_node *as_rows(graph *g, const miai_node *data, int axis) {
    const miai_node *rows = size_product(g, data, 0, axis);
    return data ? reshape_to(g, data, NODES(rows, size_product(g, data, axis, data->rank))) : NULL;
}

void require_equal(onnx_call *call, const miai_node *left, const miai_node *right, const char *message) {
    onnx_require(call, build_binary(call->g, MIAI_OP_EQUAL, left, right), message);
}

void require_up_to(onnx_call *call, const miai_node *counts, const miai_node *most, const char *message) {
    graph *g = call->g;
    const miai_node *above = build_with_scalar(g, MIAI_OP_GREATER_OR_EQUAL, counts, 0);
    const miai_node *below = build_binary(g, MIAI_OP_LESS_OR_EQUAL, counts, most);
    onnx_require(call, both(g, above, below), message);
}

const miai_node *single_integer(graph *g, const miai_node *x) {
    return as_type(g, as_scalar(g, x), MIAI_I64);
}
