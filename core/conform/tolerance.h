/* How far a case's floats may be from those of `reference`. */
#ifndef MIAI_CONFORM_TOLERANCE_H
#define MIAI_CONFORM_TOLERANCE_H

#include "core/check/compare.h"

#include <miai/backend.h>

/* An element may be off by the sum of the first three fields. All zeros asks for the correctly rounded result. */
typedef struct tolerance {
    double ulps;      /* units in the last place of the expected value */
    double absolute;  /* for formulas that cancel near zero */
    double of_tensor; /* a share of the tensor's largest magnitude */
    bool any_zero;    /* +0 and -0 are the same */
    bool any_pole;    /* so are the two infinities, which a division by those gives */
    bool equal_bits;  /* every bit must match, those of NaNs and denormals too */
    bool half;        /* floats may have been stored as float16 */
} tolerance;

tolerance tolerance_of_op(miai_op op, bool half);
tolerance tolerance_of_chain(bool half);

/* As compare_tensors, but under `rule`. The result's `allowed_error` is that of the worst element. */
miai_status tolerance_compare(const miai_tensor *actual, const miai_tensor *expected, const tolerance *rule,
                              comparison *result, miai_error *error);

#endif
