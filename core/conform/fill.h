/* Seeded values for the operands of a case. */
#ifndef MIAI_CONFORM_FILL_H
#define MIAI_CONFORM_FILL_H

#include "core/base/random.h"

#include <miai/miai.h>

typedef enum fill_kind {
    FILL_PLAIN,    /* floats from -2 to 2; integers of every length */
    FILL_TIES,     /* floats from -6 to 6; a quarter of the values are small whole numbers, so that some are equal */
    FILL_EDGES,    /* the type's extremes. In two operands of 64x64, or of 64x1 and 1x64, every pair of them meets */
    FILL_SPECIALS, /* floats with a few NaNs and infinities; otherwise extremes in any order */
    FILL_UNIT,
    FILL_POSITIVE,
    FILL_NEGATIVE,
    FILL_LARGE,   /* floats whose squares and sums leave float16's range */
    FILL_OFFSET,  /* floats whose mean is large compared with their spread */
    FILL_SUMMAND, /* floats whose sum does not cancel */
    FILL_FACTOR,  /* values whose product does not vanish: floats near 1 or -1, and odd integers */
    FILL_WEIGHTS, /* floats that keep a sum of `extent` products near 1 */
    FILL_MASK,    /* 0 or 1 */
    FILL_HIDE,    /* 0 or -inf */
    FILL_BLIND,   /* the same, but the first row is all -inf */
    FILL_COUNT,   /* shift counts up to just past the width */
    FILL_INDEX,   /* indices into an axis of length `extent`, negative ones too */
    FILL_WILD,    /* the same, and also out of range */
    FILL_SPARSE,  /* so few set bits that the OR of a line has some clear */
    FILL_DENSE,   /* the opposite, for AND */
    FILL_VALUE    /* every element is `extent` */
} fill_kind;

typedef struct fill_spec {
    fill_kind kind;
    int64_t extent;
    size_t position; /* among the node's operands */
    bool copied;     /* the values are only moved, so denormals must survive */
    bool half;       /* every float must be exact in float16 */
} fill_spec;

bool fill_from_name(const char *name, fill_kind *kind);
void fill_tensor(miai_tensor *owned, const fill_spec *spec, random_state *random);

#endif
