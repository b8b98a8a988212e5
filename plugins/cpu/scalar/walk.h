/* An iterator over the rows of a shape, which tracks each operand's offset without dividing. */
#ifndef MIAI_CPU_SCALAR_WALK_H
#define MIAI_CPU_SCALAR_WALK_H

#include <miai/backend.h>

#define SCALAR_OPERANDS 3

/* One operand's strides, in elements. */
typedef struct scalar_strides {
    int64_t along[MIAI_MAX_RANK];
} scalar_strides;

typedef struct scalar_walk {
    size_t length;                    /* of every row */
    int64_t offsets[SCALAR_OPERANDS]; /* where the current row starts in each operand */
    int64_t steps[SCALAR_OPERANDS];   /* the stride within a row */

    int rank; /* of the axes outside the row */
    int64_t shape[MIAI_MAX_RANK];
    int64_t index[MIAI_MAX_RANK];
    scalar_strides strides[SCALAR_OPERANDS];
} scalar_walk;

/* The strides of a row-major tensor when it is broadcast to `to_rank` axes: 0 where it has size 1, or no such axis. */
scalar_strides scalar_strides_of(int rank, const int64_t *shape, int to_rank);

/* Starts at the first row of a non-empty shape. Axes are merged wherever possible, to make the rows long. */
scalar_walk scalar_walk_start(int rank, const int64_t *shape, const scalar_strides *strides, size_t operand_count);

/* A walk over a node's shape with its inputs, broadcast, as the operands. */
scalar_walk scalar_walk_inputs(const miai_node *node);

/* Moves to the next row. After the last row, returns false and wraps around to the first. */
bool scalar_walk_next(scalar_walk *walk);

/* Where an element of the current row lies in an operand. */
static inline int64_t scalar_walk_at(const scalar_walk *walk, size_t operand, size_t position) {
    return walk->offsets[operand] + (int64_t)position * walk->steps[operand];
}

/* The number of elements in axes `first` to `end` - 1 of a node. */
static inline size_t scalar_span(const miai_node *node, int64_t first, int64_t end) {
    return miai_shape_count((int)(end - first), node->shape + first);
}

#endif
