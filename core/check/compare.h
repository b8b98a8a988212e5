/* Comparing a tensor with the one that it should be. docs/checking.md states the rule. */
#ifndef MIAI_CHECK_COMPARE_H
#define MIAI_CHECK_COMPARE_H

#include "core/base/json.h"

#include <miai/miai.h>

/* Tolerances, as fractions of the largest finite magnitude in the expected tensor. */
#define COMPARE_EXACT 0.0 /* equal bits */
#define COMPARE_FULL 2e-4
#define COMPARE_HALF 3e-2

#define HALF_LARGEST 65504.0

/* That magnitude counts as at least this, as a tensor of nothing but rounding noise has no scale of its own. */
#define COMPARE_SCALE_FLOOR 1e-3

/* Errors are absolute. A NaN or infinity that the other side lacks is an infinite error. */
typedef struct comparison {
    size_t count;
    size_t mismatch_count;
    double allowed_error; /* without the rounding step of f16 and bf16; 0 where bits must be equal */
    double mean_error;
    double p99_error;
    double max_error;
    double relative_error; /* the same as a fraction of that magnitude, like a tolerance */
    size_t worst;          /* the mismatch with the largest error, or if there is none the element with it */
} comparison;

/* Integers and bools must have equal bits, whatever the tolerance. Fails if the types or shapes differ. */
miai_status compare_tensors(const miai_tensor *actual, const miai_tensor *expected, double tolerance,
                            comparison *result, miai_error *error);

/* Adds the tensor's name, dtype and shape, the figures and the worst element to `object`. */
void compare_describe(json_builder *json, cJSON *object, const miai_tensor *actual, const miai_tensor *expected,
                      const comparison *result);

/* The smallest error that 99% of `count` elements stay within. It sorts `errors`, which may leave out the zeros. */
double compare_percentile_99(double *errors, size_t error_count, size_t count);

/* As json_add_number, but NaN and the infinities become text. */
void compare_add_real(json_builder *json, cJSON *object, const char *key, double value);

#endif
