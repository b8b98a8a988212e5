#include "core/formats/onnx/sparse.h"

#include "core/formats/onnx/casts.h"

/* Each value's position in the flat tensor. The file gives that, or an index on each axis. */
static const miai_node *flat_positions(graph *g, const miai_node *indices, int64_t count, int rank,
                                       const int64_t *shape) {
    bool is_flat = indices->rank == 1;
    if (!miai_dtype_is_signed(indices->dtype) || !(is_flat || (indices->rank == 2 && indices->shape[1] == rank)) ||
        indices->shape[0] != count) {
        return graph_fail(g, MIAI_ERROR_MODEL, "the indices of a sparse tensor do not fit its values");
    }
    int64_t total = (int64_t)miai_shape_count(rank, shape);
    const int64_t *sizes = is_flat ? &total : shape;
    blob *positions = blob_new((size_t)count * sizeof(int64_t));
    bool in_range = true;
    for (size_t i = 0, next = 0; positions && in_range && i < (size_t)count; i++) {
        uint64_t position = 0;
        for (int axis = 0; axis < (is_flat ? 1 : rank); axis++) {
            uint64_t index = element_get_bits(indices->data, indices->dtype, next++);
            in_range &= index < (uint64_t)sizes[axis];
            position = position * (uint64_t)sizes[axis] + index;
        }
        element_set_bits(positions->data, MIAI_I64, i, position);
    }
    const miai_node *result = in_range ? graph_constant_in(g, MIAI_I64, 1, &count, positions, 0)
                                       : graph_fail(g, MIAI_ERROR_MODEL, "an index of a sparse tensor is out of range");
    blob_release(positions);
    return result;
}

const miai_node *onnx_sparse_constant(graph *g, onnx_file *file, const Pb__SparseTensor *tensor) {
    if (!tensor->values || !tensor->indices || tensor->values->n_sizes != 1) {
        return graph_fail(g, MIAI_ERROR_MODEL, "a sparse tensor needs a list of values, and their indices");
    }
    const miai_node *values = onnx_constant(g, file, tensor->values);
    const miai_node *indices = onnx_constant(g, file, tensor->indices);
    int rank = tensor->n_sizes > INT16_MAX ? INT16_MAX : (int)tensor->n_sizes;
    if (!values || !indices || shape_check(values->dtype, rank, tensor->sizes, NULL, &g->error) != MIAI_OK) {
        return NULL;
    }
    miai_dtype dtype = values->dtype == MIAI_BOOL ? MIAI_U8 : values->dtype;
    const miai_node *operands[3];
    operands[0] = build_expand(g, build_scalar(g, dtype, 0), INTS((int64_t)miai_shape_count(rank, tensor->sizes)));
    operands[1] = flat_positions(g, indices, values->shape[0], rank, tensor->sizes);
    operands[2] = as_type(g, values, dtype);
    const miai_node *dense = graph_add(g, MIAI_OP_SCATTER_ELEMENTS, operands, 3, NULL);
    return build_reshape_exact(g, as_type(g, dense, values->dtype), rank, tensor->sizes);
}
