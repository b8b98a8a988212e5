#include "core/formats/onnx/axes.h"

#include "core/formats/onnx/formula.h"

#include <stdio.h>

bool size_is_fixed(const miai_node *size, int64_t *value) {
    if (!size || !size->data) {
        return false;
    }
    *value = (int64_t)element_get_bits(size->data, size->dtype, 0);
    return true;
}

bool size_is(const miai_node *size, int64_t value) {
    int64_t found = 0;
    return size_is_fixed(size, &found) && found == value;
}

void sizes_of(graph *g, const miai_node *x, const miai_node *sizes[MIAI_MAX_RANK]) {
    for (int axis = 0; axis < MIAI_MAX_RANK; axis++) {
        sizes[axis] = x && axis < x->rank ? size_of(g, x, axis) : NULL;
    }
}

const miai_node *list_of_length(onnx_call *call, const miai_node *list, miai_dtype dtype, int64_t length,
                                const char *name) {
    graph *g = call->g;
    bool real = miai_dtype_is_float(dtype);
    char message[96];
    snprintf(message, sizeof message, "%s must be a list of %lld %s", name, (long long)length,
             real ? "floats" : "integers");
    if (!list || list->rank != 1 || !(real ? miai_dtype_is_float(list->dtype) : miai_dtype_is_signed(list->dtype))) {
        return onnx_refuse(call, "%s", message);
    }
    onnx_require(call, build_binary(g, MIAI_OP_EQUAL, size_of(g, list, 0), size_number(g, length)), message);
    list = list->shape[0] == length ? list : build_reshape_exact(g, list, 1, &length);
    return as_type(g, list, dtype);
}

bool distinct_axes(onnx_call *call, miai_ints listed, int rank, int axes[MIAI_MAX_RANK]) {
    bool taken[MIAI_MAX_RANK] = {false};
    for (size_t i = 0; i < listed.count && !onnx_failed(call); i++) {
        int axis = onnx_axis(call, listed.items[i], rank);
        if (taken[axis]) {
            onnx_refuse(call, "axis %d is listed twice", axis);
        } else {
            taken[axis] = true;
            axes[i] = axis;
        }
    }
    return !onnx_failed(call);
}

const miai_node *mark_axes(onnx_call *call, const miai_node *axes, int rank) {
    graph *g = call->g;
    if (!miai_dtype_is_signed(axes->dtype) || axes->rank > 1) {
        return onnx_refuse(call, "axes must be a list of integers");
    }
    const miai_node *listed = build_reshape(g, build_cast(g, axes, MIAI_I64), INTS(-1, 1));
    listed = build_where(g, build_with_scalar(g, MIAI_OP_LESS, listed, 0),
                         build_with_scalar(g, MIAI_OP_ADD, listed, rank), listed);
    const miai_node *marks =
        build_cast(g, build_binary(g, MIAI_OP_EQUAL, listed, count_up(g, size_number(g, rank))), MIAI_I64);
    const miai_node *named =
        build_with_scalar(g, MIAI_OP_MIN, build_reduce(g, MIAI_OP_REDUCE_SUM, marks, INTS(0), false), 1);
    const miai_node *count = build_reduce(g, MIAI_OP_REDUCE_SUM, named, INTS(0), false);
    onnx_require(call, build_binary(g, MIAI_OP_EQUAL, count, size_product(g, axes, 0, axes->rank)),
                 "an axis is out of range, or is listed twice");
    return marks;
}

static const miai_node *add_margins(graph *g, const miai_node *x, int axis, const miai_node *const widths[2],
                                    const miai_node *fill) {
    const miai_node *parts[3];
    size_t count = 0;
    for (int side = 0; side < 2; side++) {
        const miai_node *width = build_with_scalar(g, MIAI_OP_MAX, widths[side], 0);
        if (side == 1) {
            parts[count++] = x;
        }
        if (!size_is(width, 0)) {
            const miai_node *sizes[MIAI_MAX_RANK];
            sizes_of(g, x, sizes);
            sizes[axis] = width;
            parts[count++] = expand_to(g, fill, sizes, (size_t)x->rank);
        }
    }
    return count > 1 ? build_concat(g, parts, count, axis) : x;
}

const miai_node *pad_axis(onnx_call *call, const miai_node *x, int axis, const miai_node *before,
                          const miai_node *after, const miai_node *fill) {
    graph *g = call->g;
    const miai_node *padded = x ? add_margins(g, x, axis, (const miai_node *[]){before, after}, fill) : NULL;
    const miai_node *start = build_with_scalar(g, MIAI_OP_MAX, build_unary(g, MIAI_OP_NEG, before), 0);
    const miai_node *cut = build_with_scalar(g, MIAI_OP_MIN, after, 0);
    if (!padded || (size_is(start, 0) && size_is(cut, 0))) {
        return padded;
    }
    const miai_node *end = build_binary(g, MIAI_OP_ADD, size_of(g, padded, axis), cut);
    onnx_require(call, build_binary(g, MIAI_OP_LESS_OR_EQUAL, start, end),
                 "the pads take away more elements than an axis has");
    return slice_between(g, padded, axis, start, end);
}

const miai_node *channels_to(graph *g, const miai_node *x, bool last) {
    if (!x || x->rank < 3) {
        return x;
    }
    int64_t order[MIAI_MAX_RANK] = {0};
    for (int axis = 1; axis < x->rank; axis++) {
        order[axis] = last ? axis + 1 : axis - 1;
    }
    order[last ? x->rank - 1 : 1] = last ? 1 : x->rank - 1;
    return build_transpose(g, x, (miai_ints){(size_t)x->rank, order});
}
