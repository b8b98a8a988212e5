#include "common/strides.h"

void strides_dense(int rank, const int64_t *shape, const int *order, int64_t *strides) {
    uint64_t stride = 1; /* unsigned, because nothing bounds the other sizes of an empty tensor */
    for (int position = rank - 1; position >= 0; position--) {
        int axis = order ? order[position] : position;
        strides[axis] = (int64_t)stride;
        stride *= (uint64_t)shape[axis];
    }
}

void strides_broadcast(int rank, const int64_t *shape, const int64_t *strides, int to_rank, int64_t *result) {
    for (int axis = to_rank - 1; axis >= 0; axis--) {
        int from = axis - (to_rank - rank);
        result[axis] = from >= 0 && shape[from] != 1 ? strides[from] : 0;
    }
}

/* Working outward from the innermost axis, each new axis is cut from a run of old axes that one stride can walk. */
static bool reshape(const miai_node *node, const int64_t *source, int64_t *strides) {
    const miai_node *input = node->inputs[0];
    int old = input->rank - 1;
    int64_t remaining = 1; /* elements of the current run that no new axis has taken yet */
    int64_t stride = 1;
    for (int axis = node->rank - 1; axis >= 0; axis--) {
        for (; remaining % node->shape[axis] != 0 && old >= 0; old--) {
            if (input->shape[old] > 1 && remaining > 1 && source[old] != stride * remaining) {
                return false;
            }
            stride = remaining == 1 ? source[old] : stride;
            remaining *= input->shape[old];
        }
        strides[axis] = stride;
        stride *= node->shape[axis];
        remaining /= node->shape[axis];
    }
    return true;
}

static void slice(const miai_node *node, const int64_t *source, int64_t *strides, int64_t *offset) {
    for (int axis = 0; axis < node->rank; axis++) {
        *offset += node->attrs->starts.items[axis] * source[axis];
        /* A step that is never taken may be large enough to overflow. */
        strides[axis] = source[axis] * (node->shape[axis] > 1 ? node->attrs->steps.items[axis] : 1);
    }
}

bool strides_of_view_op(const miai_node *node, const int64_t *source, int64_t *strides, int64_t *offset) {
    switch (node->op) {
    case MIAI_OP_TRANSPOSE:
        for (int axis = 0; axis < node->rank; axis++) {
            strides[axis] = source[node->attrs->perm.items[axis]];
        }
        return true;
    case MIAI_OP_EXPAND:
        strides_broadcast(node->inputs[0]->rank, node->inputs[0]->shape, source, node->rank, strides);
        return true;
    case MIAI_OP_SLICE:
        slice(node, source, strides, offset);
        return true;
    default:
        return reshape(node, source, strides);
    }
}

const miai_node *largest_input(const miai_node *node) {
    const miai_node *largest = node->inputs[0];
    for (size_t i = 1; i < node->input_count; i++) {
        largest = miai_node_count(node->inputs[i]) > miai_node_count(largest) ? node->inputs[i] : largest;
    }
    return largest;
}
