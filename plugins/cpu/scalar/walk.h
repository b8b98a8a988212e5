/* A walk over a shape, row by row, that keeps each operand's place without dividing. */
#ifndef MIAI_PLAIN_WALK_H
#define MIAI_PLAIN_WALK_H

#include <miai/backend.h>

#define PLAIN_OPERANDS 3

/* How far, in elements, a step along each axis moves in one operand. */
typedef struct plain_strides {
    int64_t along[MIAI_MAX_RANK];
} plain_strides;

typedef struct plain_walk {
    size_t length;                   /* of every row */
    int64_t offsets[PLAIN_OPERANDS]; /* where the current row starts in each operand */
    int64_t steps[PLAIN_OPERANDS];   /* from one of its elements to the next */

    int rank; /* of the axes outside the row */
    int64_t shape[MIAI_MAX_RANK];
    int64_t index[MIAI_MAX_RANK];
    plain_strides strides[PLAIN_OPERANDS];
} plain_walk;

/* The strides of a row-major tensor when it is broadcast to `to_rank` axes: 0 where it has size 1, or no such axis. */
plain_strides plain_strides_of(int rank, const int64_t *shape, int to_rank);

/* Stands on the first row of a shape that is not empty. Axes are merged where they can be, so rows are long. */
plain_walk plain_walk_start(int rank, const int64_t *shape, const plain_strides *strides, size_t operand_count);

/* A walk over a node's shape with its inputs, broadcast, as the operands. */
plain_walk plain_walk_inputs(const miai_node *node);

/* Moves to the next row. After the last it returns false, and stands on the first again. */
bool plain_walk_next(plain_walk *walk);

/* Where an element of the current row lies in an operand. */
static inline int64_t plain_walk_at(const plain_walk *walk, size_t operand, size_t position) {
    return walk->offsets[operand] + (int64_t)position * walk->steps[operand];
}

/* The product of a node's sizes from axis `first` to just before `end`. */
static inline size_t plain_span(const miai_node *node, int64_t first, int64_t end) {
    return miai_shape_count((int)(end - first), node->shape + first);
}

#endif
