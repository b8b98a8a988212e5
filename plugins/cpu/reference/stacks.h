/* The stacks of matrices that are the operands of a MatMul. */
#ifndef MIAI_CPU_REFERENCE_STACKS_H
#define MIAI_CPU_REFERENCE_STACKS_H

#include "cpu/scalar/walk.h"

static inline int stack_rank(const miai_node *operand) {
    return operand->rank > 2 ? operand->rank - 2 : 0;
}

/* The index of the operand's matrix that is broadcast to result matrix `matrix`. */
static inline int64_t operand_matrix(const miai_node *node, size_t position, int64_t matrix) {
    const miai_node *operand = node->inputs[position];
    int rank = node->rank - (node->inputs[0]->rank > 1) - (node->inputs[1]->rank > 1);
    scalar_strides strides = scalar_strides_of(stack_rank(operand), operand->shape, rank);
    int64_t index = 0;
    for (int axis = rank - 1; axis >= 0; axis--) {
        index += matrix % node->shape[axis] * strides.along[axis];
        matrix /= node->shape[axis];
    }
    return index;
}

#endif
