#include "cpu/scalar/movement.h"

#include "cpu/scalar/values.h"
#include "cpu/scalar/walk.h"

#define TILE 16

/* A memcpy of constant size compiles to one move. */
static inline void copy_element(char *to, const void *data, int64_t index, size_t size) {
    const char *from = (const char *)data + index * (int64_t)size;
    if (size == 4) {
        memcpy(to, from, 4);
    } else if (size == 8) {
        memcpy(to, from, 8);
    } else if (size == 2) {
        memcpy(to, from, 2);
    } else {
        *to = *from;
    }
}

/* Tile by tile, so that each cache line of the input is used whole before it is evicted. */
static inline void transpose_matrix(const char *input, int64_t step, size_t rows, size_t columns, size_t size,
                                    char *output) {
    for (size_t top = 0; top < rows; top += TILE) {
        size_t bottom = top + TILE < rows ? top + TILE : rows;
        for (size_t left = 0; left < columns; left += TILE) {
            size_t right = left + TILE < columns ? left + TILE : columns;
            for (size_t row = top; row < bottom; row++) {
                for (size_t column = left; column < right; column++) {
                    copy_element(output + (row * columns + column) * size, input, (int64_t)row + (int64_t)column * step,
                                 size);
                }
            }
        }
    }
}

/* For a walk whose last two axes are swapped in the input, as when folding transposes a layer's weights. */
static void transpose_matrices(scalar_walk *walk, const char *input, size_t size, char *output) {
    size_t rows = (size_t)walk->shape[--walk->rank];
    do {
        const char *matrix = input + walk->offsets[0] * (int64_t)size;
        if (size == sizeof(float)) { /* a loop of its own for the usual size */
            transpose_matrix(matrix, walk->steps[0], rows, walk->length, sizeof(float), output);
        } else {
            transpose_matrix(matrix, walk->steps[0], rows, walk->length, size, output);
        }
        output += rows * walk->length * size;
    } while (scalar_walk_next(walk));
}

/* Fills the output from a view of the input that starts at element `first`. */
static void copy_view(const miai_node *node, const char *input, int64_t first, scalar_strides strides, char *output) {
    size_t size = miai_dtype_size(node->dtype);
    scalar_walk walk = scalar_walk_start(node->rank, node->shape, &strides, 1);
    if (walk.rank > 0 && walk.steps[0] > 1 && walk.strides[0].along[walk.rank - 1] == 1) {
        transpose_matrices(&walk, input + (size_t)first * size, size, output);
        return;
    }
    do {
        int64_t start = first + walk.offsets[0];
        int64_t step = walk.steps[0];
        size_t length = walk.length;
        if (step == 1) {
            memcpy(output, input + (size_t)start * size, length * size);
        } else {
            for (size_t i = 0; i < length; i++) {
                copy_element(output + i * size, input, start + (int64_t)i * step, size);
            }
        }
        output += length * size;
    } while (scalar_walk_next(&walk));
}

static scalar_strides input_strides(const miai_node *node) {
    return scalar_strides_of(node->inputs[0]->rank, node->inputs[0]->shape, node->rank);
}

void scalar_copy(const miai_node *node, const void *const *inputs, void *output) {
    memcpy(output, inputs[0], miai_node_bytes(node));
}

void scalar_transpose(const miai_node *node, const void *const *inputs, void *output) {
    scalar_strides source = input_strides(node);
    scalar_strides view = {{0}};
    for (int axis = 0; axis < node->rank; axis++) {
        view.along[axis] = source.along[node->attrs->perm.items[axis]];
    }
    copy_view(node, inputs[0], 0, view, output);
}

void scalar_expand(const miai_node *node, const void *const *inputs, void *output) {
    copy_view(node, inputs[0], 0, input_strides(node), output);
}

void scalar_slice(const miai_node *node, const void *const *inputs, void *output) {
    scalar_strides view = input_strides(node);
    int64_t first = 0;
    for (int axis = 0; axis < node->rank; axis++) {
        first += node->attrs->starts.items[axis] * view.along[axis];
        /* A step that is never taken may be large enough to overflow. */
        view.along[axis] *= node->shape[axis] > 1 ? node->attrs->steps.items[axis] : 0;
    }
    copy_view(node, inputs[0], first, view, output);
}

void scalar_concat(const miai_node *node, const void *const *inputs, void *output) {
    int64_t axis = node->attrs->axis;
    size_t size = miai_dtype_size(node->dtype);
    size_t rows = scalar_span(node, 0, axis);
    size_t row_bytes = scalar_span(node, axis, node->rank) * size;
    char *column = output;
    for (size_t i = 0; i < node->input_count; i++) {
        size_t bytes = scalar_span(node->inputs[i], axis, node->rank) * size;
        for (size_t row = 0; bytes > 0 && row < rows; row++) {
            memcpy(column + row * row_bytes, (const char *)inputs[i] + row * bytes, bytes);
        }
        column += bytes;
    }
}

void scalar_gather(const miai_node *node, const void *const *inputs, void *output) {
    const miai_node *data = node->inputs[0];
    scalar_source indices = scalar_input(node, inputs, 1);
    int64_t axis = node->attrs->axis;
    uint64_t choices = (uint64_t)data->shape[axis];
    size_t rows = scalar_span(data, 0, axis);
    size_t bytes = scalar_span(data, axis + 1, data->rank) * miai_dtype_size(node->dtype);
    size_t index_count = miai_node_count(node->inputs[1]);
    char *to = output;
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = 0; i < index_count; i++, to += bytes) {
            uint64_t index = scalar_integer_at(indices, (int64_t)i);
            if (miai_dtype_is_signed(indices.dtype) && index > INT64_MAX) {
                index += choices;
            }
            if (index < choices) {
                memcpy(to, (const char *)inputs[0] + (row * choices + index) * bytes, bytes);
            } else {
                memset(to, 0, bytes);
            }
        }
    }
}

void scalar_where(const miai_node *node, const void *const *inputs, void *output) {
    size_t size = miai_dtype_size(node->dtype);
    const uint8_t *condition = inputs[0];
    scalar_walk walk = scalar_walk_inputs(node);
    char *to = output;
    do {
        for (size_t i = 0; i < walk.length; i++, to += size) {
            size_t chosen = condition[scalar_walk_at(&walk, 0, i)] ? 1 : 2;
            copy_element(to, inputs[chosen], scalar_walk_at(&walk, chosen, i), size);
            if (node->dtype == MIAI_BOOL) {
                *to = (char)(*to != 0);
            }
        }
    } while (scalar_walk_next(&walk));
}

void scalar_shape(const miai_node *node, const void *const *inputs, void *output) {
    (void)inputs;
    memcpy(output, node->inputs[0]->shape, miai_node_bytes(node));
}

void scalar_range(const miai_node *node, const void *const *inputs, void *output) {
    scalar_source start = scalar_input(node, inputs, 0);
    scalar_source delta = scalar_input(node, inputs, 2);
    for (size_t i = 0; i < (size_t)node->shape[0]; i++) {
        if (miai_dtype_is_float(node->dtype)) {
            scalar_store_real(output, node->dtype, i, scalar_real_at(start, 0) + (double)i * scalar_real_at(delta, 0));
        } else {
            scalar_store_integer(output, node->dtype, i, scalar_integer_at(start, 0) + i * scalar_integer_at(delta, 0));
        }
    }
}
