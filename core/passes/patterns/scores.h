/* The weights of an attention: the MatMul of queries and keys, its scale factors and masks, and the Softmax. */
#ifndef MIAI_PASSES_PATTERNS_SCORES_H
#define MIAI_PASSES_PATTERNS_SCORES_H

#include "core/passes/patterns/moves.h"

#define MOST_MASKS 3

typedef struct mask_step {
    const miai_node *node; /* an Add or a Where */
    size_t side;           /* the input that takes the scores */
    double factor;         /* what its result is multiplied by on the way to the Softmax */
} mask_step;

/* Which of the Softmax's rows become zeros. */
typedef enum guard_kind {
    GUARD_NONE,
    GUARD_HIDDEN_ROWS, /* those that see no key */
    GUARD_NAN          /* all that are NaN, whatever the cause */
} guard_kind;

typedef struct scores {
    const miai_node *softmax;
    guard_kind guard;
    size_t mask_count;
    mask_step masks[MOST_MASKS]; /* from the Softmax back */
    double factor;               /* applied to the MatMul's result */
    const miai_node *matmul;
    bool transposed; /* the MatMul has the keys on its left */
} scores;

/* Whether `weights` have this form, and nothing else reads any of their parts. `written` is the node_written_type of
 * the MatMul that reads them. */
bool scores_match(const matcher *r, const miai_node *weights, miai_dtype written, scores *found);

/* Merges the masks into the one that Attention adds to scores of `shape`, which is NULL if none is needed. Returns
 * false if they cannot be merged. */
bool scores_build_mask(matcher *r, const scores *found, miai_ints shape, const miai_node **mask);

/*
 * `keys` [batch, keys, width], with zeros for those that a Where hides from every query. The Where discards their
 * scores, but a backend that only adds its mask would pass on a NaN. NULL if that cannot be built.
 */
const miai_node *scores_blank_hidden_keys(matcher *r, const scores *found, miai_ints shape, const miai_node *keys);

#endif
