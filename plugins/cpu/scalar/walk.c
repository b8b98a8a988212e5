#include "cpu/scalar/walk.h"

scalar_strides scalar_strides_of(int rank, const int64_t *shape, int to_rank) {
    scalar_strides strides = {{0}};
    uint64_t stride = 1; /* unsigned, as nothing bounds the other sizes of an empty tensor */
    for (int axis = rank - 1; axis >= 0; axis--) {
        strides.along[axis + to_rank - rank] = shape[axis] == 1 ? 0 : (int64_t)stride;
        stride *= (uint64_t)shape[axis];
    }
    return strides;
}

/* Whether `axis` is contiguous with the walk's last axis in every operand. */
static bool can_merge(const scalar_walk *walk, const scalar_strides *strides, size_t operand_count, int axis,
                      int64_t size) {
    bool merges = walk->rank > 0;
    for (size_t operand = 0; merges && operand < operand_count; operand++) {
        merges = walk->strides[operand].along[walk->rank - 1] == strides[operand].along[axis] * size;
    }
    return merges;
}

scalar_walk scalar_walk_start(int rank, const int64_t *shape, const scalar_strides *strides, size_t operand_count) {
    scalar_walk walk = {.length = 1};
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] == 1) {
            continue;
        }
        if (can_merge(&walk, strides, operand_count, axis, shape[axis])) {
            walk.shape[walk.rank - 1] *= shape[axis];
        } else {
            walk.shape[walk.rank++] = shape[axis];
        }
        for (size_t operand = 0; operand < operand_count; operand++) {
            walk.strides[operand].along[walk.rank - 1] = strides[operand].along[axis];
        }
    }
    if (walk.rank > 0) {
        walk.length = (size_t)walk.shape[--walk.rank];
        for (size_t operand = 0; operand < operand_count; operand++) {
            walk.steps[operand] = walk.strides[operand].along[walk.rank];
        }
    }
    return walk;
}

scalar_walk scalar_walk_inputs(const miai_node *node) {
    scalar_strides strides[SCALAR_OPERANDS];
    for (size_t i = 0; i < node->input_count; i++) {
        strides[i] = scalar_strides_of(node->inputs[i]->rank, node->inputs[i]->shape, node->rank);
    }
    return scalar_walk_start(node->rank, node->shape, strides, node->input_count);
}

bool scalar_walk_next(scalar_walk *walk) {
    for (int axis = walk->rank - 1; axis >= 0; axis--) {
        bool wraps = walk->index[axis] + 1 == walk->shape[axis];
        int64_t move = wraps ? -walk->index[axis] : 1;
        walk->index[axis] += move;
        for (size_t operand = 0; operand < SCALAR_OPERANDS; operand++) {
            walk->offsets[operand] += move * walk->strides[operand].along[axis];
        }
        if (!wraps) {
            return true;
        }
    }
    return false;
}
