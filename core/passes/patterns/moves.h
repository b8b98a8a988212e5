/*
 * A chain of Reshape, Transpose, Expand and repeating Gather as one strided view of its base tensor. An element's
 * row-major position is written in mixed-radix digits, outermost first, and each digit has a stride in the base. So two
 * chains that do the same compare equal, however they were written.
 */
#ifndef MIAI_PASSES_PATTERNS_MOVES_H
#define MIAI_PASSES_PATTERNS_MOVES_H

#include "core/passes/patterns/arithmetic.h"

typedef struct digit {
    int64_t size;   /* 2 or more */
    int64_t stride; /* 0 where the base is repeated */
    int axis;       /* of the result */
} digit;

typedef struct moves {
    const miai_node *base; /* NULL once a step could not be written in digits; further steps then do nothing */
    int rank;
    int64_t shape[MIAI_MAX_RANK];
    int count;
    digit digits[2 * MIAI_MAX_RANK];
    double factor; /* by which the chain also multiplies */
    bool shared;   /* something else reads a node of the chain, other than its base */
} moves;

/* The identity view of a node. For NULL or an empty tensor, the view has no base. */
moves moves_none(const miai_node *node);

/* The chain that ends in `node`, with or without the scalar factors in it. */
moves moves_behind(const matcher *r, const miai_node *node, bool with_factors);

moves moves_reshape(moves from, miai_ints shape);
moves moves_transpose(moves from, miai_ints perm);
moves moves_swap_last(moves from);
moves moves_expand(moves from, miai_ints shape);

/* Shrinks an axis to one element, if the axis is only a broadcast. */
moves moves_unrepeat(moves from, int axis);

/* The outermost and innermost digits of an axis. Their size is 1 if it has none. */
digit moves_outer(const moves *of, int axis);
digit moves_inner(const moves *of, int axis);

/* Whether the elements are the base's, in the same order. */
bool moves_keep_order(const moves *of);

/* Builds the moves, without the factor, and folds them if it can. `shape` has as many elements. NULL without a base. */
const miai_node *moves_build(matcher *r, moves from, miai_ints shape);

/* The position along its axis that a Gather with constant indices reads for index `i`. It may be out of range. */
int64_t gathered_position(const miai_node *gather, size_t i);

static inline miai_ints shape_as_ints(const miai_node *node) {
    return (miai_ints){(size_t)node->rank, node->shape};
}

#endif
