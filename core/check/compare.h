/* Comparing a tensor with the one that it should be. docs/checking.md states the rule. */
#ifndef MIAI_CHECK_COMPARE_H
#define MIAI_CHECK_COMPARE_H

#include "core/base/json.h"

#include <miai/miai.h>

/* Tolerances, as shares of an element's scale: see scale.h. */
#define COMPARE_EXACT 0.0 /* equal bits */
#define COMPARE_F64_MODEL 1e-9
#define COMPARE_FULL 2e-4
#define COMPARE_F16_MODEL 4e-3 /* four steps of float16 */
#define COMPARE_HALF 3e-2

#define HALF_LARGEST 65504.0

/* Further error that a model's own thresholds explain: see rounding.h. It applies to integers too. */
typedef struct leeway {
    double all;
    double *each; /* NULL, or an amount for each element */
    double factor;
    bool any_shape; /* rounding can change the shape itself, so no result is wrong */
} leeway;

/* Errors are absolute. A NaN or infinity that the other side lacks is an infinite error. */
typedef struct comparison {
    size_t count;
    size_t mismatch_count;
    double allowed_error; /* at the smallest scale, without the step of f16 and bf16; 0 where bits must be equal */
    double mean_error;
    double p99_error;
    double max_error;
    double relative_error; /* the largest as a share of its element's scale, like a tolerance */
    size_t worst;          /* the mismatch with the largest error, or if there is none the element with it */
} comparison;

/* Integers and bools must have equal bits, whatever the tolerance. Fails if the types or shapes differ. */
miai_status compare_tensors(const miai_tensor *actual, const miai_tensor *expected, double tolerance,
                            comparison *result, miai_error *error);

/* The same with `extra`, which may be NULL. */
miai_status compare_with_leeway(const miai_tensor *actual, const miai_tensor *expected, double tolerance,
                                const leeway *extra, comparison *result, miai_error *error);

/* Only the verdict, which is much quicker than the figures. */
bool compare_agrees(const miai_tensor *actual, const miai_tensor *expected, double tolerance, const leeway *extra);

/* Adds the tensor's name, dtype and shape, the figures and the worst element to `object`. */
void compare_describe(json_builder *json, cJSON *object, const miai_tensor *actual, const miai_tensor *expected,
                      const comparison *result);

/* The same for tensors whose shapes differ, so that no element is right. */
void compare_describe_shapes(json_builder *json, cJSON *object, const miai_tensor *actual, const miai_tensor *expected);

/* The smallest error that 99% of `count` elements stay within. It sorts `errors`, which may leave out the zeros. */
double compare_percentile_99(double *errors, size_t error_count, size_t count);

/* As json_add_number, but NaN and the infinities become text. */
void compare_add_real(json_builder *json, cJSON *object, const char *key, double value);

#endif
