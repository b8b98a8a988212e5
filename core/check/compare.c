#include "core/check/compare.h"

#include "core/base/error.h"
#include "core/check/scale.h"
#include "core/graph/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct difference {
    double error;
    double scale;
    bool mismatch;
} difference;

typedef struct comparer {
    const miai_tensor *actual;
    const miai_tensor *expected;
    double tolerance;
    const leeway *extra;
    tensor_scale scale;
} comparer;

static uint64_t stored_bits(const miai_tensor *tensor, size_t index) {
    size_t size = miai_dtype_size(tensor->dtype);
    uint64_t bits = 0;
    memcpy(&bits, (const char *)tensor->data + index * size, size);
    return bits;
}

/* The gap between 16-bit floats at `value`: two close float32 results may round to either side of it. */
static double rounding_step(miai_dtype dtype, double value) {
    if (dtype == MIAI_F16) {
        return ldexp(1, ilogb(fmax(fabs(value), 0x1p-14)) - 10);
    }
    return dtype == MIAI_BF16 ? ldexp(1, ilogb(fmax(fabs(value), 0x1p-126)) - 7) : 0;
}

static double integer_distance(const miai_tensor *actual, const miai_tensor *expected, size_t index) {
    uint64_t flip = miai_dtype_is_signed(actual->dtype) ? (uint64_t)1 << 63 : 0; /* puts signed values in order */
    uint64_t a = element_get_bits(actual->data, actual->dtype, index) ^ flip;
    uint64_t b = element_get_bits(expected->data, expected->dtype, index) ^ flip;
    return (double)(a > b ? a - b : b - a);
}

static double leeway_of(const leeway *extra, size_t index) {
    return extra ? extra->factor * (extra->each ? extra->each[index] : extra->all) : 0;
}

static difference compare_element(const comparer *job, size_t index) {
    const miai_tensor *actual = job->actual;
    const miai_tensor *expected = job->expected;
    if (stored_bits(actual, index) == stored_bits(expected, index)) {
        return (difference){0, 1, false};
    }
    double b = element_get(expected->data, expected->dtype, index);
    double scale = scale_at(&job->scale, b);
    double extra = leeway_of(job->extra, index);
    if (!miai_dtype_is_float(actual->dtype)) {
        double distance = integer_distance(actual, expected, index);
        return (difference){distance, scale, extra == 0 || distance > extra};
    }
    double a = element_get(actual->data, actual->dtype, index);
    bool is_exact = job->tolerance == COMPARE_EXACT;
    if (isnan(a) && isnan(b)) {
        return (difference){0, scale, is_exact};
    }
    if (!isfinite(a) || !isfinite(b)) {
        return (difference){INFINITY, scale, true};
    }
    double allowed = job->tolerance * scale + rounding_step(actual->dtype, b) + extra;
    return (difference){fabs(a - b), scale, is_exact || fabs(a - b) > allowed};
}

static int largest_first(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a < b) - (a > b);
}

double compare_percentile_99(double *errors, size_t error_count, size_t count) {
    size_t above = count / 100;
    if (error_count <= above) {
        return 0;
    }
    qsort(errors, error_count, sizeof *errors, largest_first);
    return errors[above];
}

/* `errors` has room for one number an element. */
static void compare_elements(const comparer *job, double *errors, comparison *result) {
    difference worst = {0, 1, false};
    size_t error_count = 0;
    double sum = 0;
    for (size_t i = 0; i < result->count; i++) {
        difference found = compare_element(job, i);
        if (found.mismatch == worst.mismatch ? found.error > worst.error : found.mismatch) {
            worst = found;
            result->worst = i;
        }
        if (found.error > 0) {
            errors[error_count++] = found.error;
            sum += found.error;
            result->max_error = fmax(result->max_error, found.error);
            result->relative_error = fmax(result->relative_error, found.error / found.scale);
        }
        result->mismatch_count += found.mismatch;
    }
    result->mean_error = sum / (double)result->count;
    result->p99_error = compare_percentile_99(errors, error_count, result->count);
}

static bool have_same_shape(const miai_tensor *actual, const miai_tensor *expected) {
    return actual->dtype == expected->dtype && actual->rank == expected->rank &&
           memcmp(actual->shape, expected->shape, (size_t)actual->rank * sizeof *actual->shape) == 0;
}

miai_status compare_with_leeway(const miai_tensor *actual, const miai_tensor *expected, double tolerance,
                                const leeway *extra, comparison *result, miai_error *error) {
    *result = (comparison){.count = tensor_count(expected)};
    if (!have_same_shape(actual, expected)) {
        return error_set(error, MIAI_ERROR_INPUT, "cannot compare %s with the expected %s",
                         shape_describe(actual->dtype, actual->rank, actual->shape).text,
                         shape_describe(expected->dtype, expected->rank, expected->shape).text);
    }
    comparer job = {.actual = actual, .expected = expected, .tolerance = tolerance, .extra = extra};
    scale_measure(expected, &job.scale);
    result->allowed_error = miai_dtype_is_float(expected->dtype) ? tolerance * scale_at(&job.scale, 0) : 0;
    result->allowed_error += extra ? extra->factor * extra->all : 0;
    if (result->count == 0) {
        return MIAI_OK;
    }
    double *errors = calloc(result->count, sizeof *errors);
    if (!errors) {
        return error_no_memory(error);
    }
    compare_elements(&job, errors, result);
    free(errors);
    return MIAI_OK;
}

miai_status compare_tensors(const miai_tensor *actual, const miai_tensor *expected, double tolerance,
                            comparison *result, miai_error *error) {
    return compare_with_leeway(actual, expected, tolerance, NULL, result, error);
}

bool compare_agrees(const miai_tensor *actual, const miai_tensor *expected, double tolerance, const leeway *extra) {
    comparer job = {.actual = actual, .expected = expected, .tolerance = tolerance, .extra = extra};
    bool agrees = have_same_shape(actual, expected);
    scale_measure(expected, &job.scale);
    for (size_t i = 0, count = tensor_count(expected); agrees && i < count; i++) {
        agrees = !compare_element(&job, i).mismatch;
    }
    return agrees || (extra && extra->any_shape);
}

void compare_add_real(json_builder *json, cJSON *object, const char *key, double value) {
    if (isfinite(value)) {
        json_add_number(json, object, key, value);
    } else if (isnan(value)) {
        json_add_text(json, object, key, "nan");
    } else {
        json_add_text(json, object, key, value > 0 ? "inf" : "-inf");
    }
}

static void add_element(json_builder *json, cJSON *object, const char *key, const miai_tensor *tensor, size_t index) {
    char text[32];
    uint64_t bits = stored_bits(tensor, index);
    if (tensor->dtype == MIAI_I64) {
        snprintf(text, sizeof text, "%" PRId64, (int64_t)bits);
        json_add_text(json, object, key, text);
    } else if (tensor->dtype == MIAI_U64) {
        snprintf(text, sizeof text, "%" PRIu64, bits);
        json_add_text(json, object, key, text);
    } else {
        compare_add_real(json, object, key, element_get(tensor->data, tensor->dtype, index));
    }
    char bits_key[32];
    snprintf(bits_key, sizeof bits_key, "%s_bits", key);
    snprintf(text, sizeof text, "0x%0*" PRIx64, (int)(2 * miai_dtype_size(tensor->dtype)), bits);
    json_add_text(json, object, bits_key, text);
}

static void add_worst(json_builder *json, cJSON *object, const miai_tensor *actual, const miai_tensor *expected,
                      size_t position) {
    int64_t index[MIAI_MAX_RANK] = {0};
    shape_index_of(expected->rank, expected->shape, position, index);
    cJSON *worst = json_add_object(json, object, "worst");
    json_add_ints(json, worst, "index", index, (size_t)expected->rank);
    add_element(json, worst, "actual", actual, position);
    add_element(json, worst, "expected", expected, position);
}

void compare_describe(json_builder *json, cJSON *object, const miai_tensor *actual, const miai_tensor *expected,
                      const comparison *result) {
    json_add_text(json, object, "name", expected->name);
    json_add_text(json, object, "dtype", miai_dtype_name(expected->dtype));
    json_add_ints(json, object, "shape", expected->shape, (size_t)expected->rank);
    json_add_bool(json, object, "passed", result->mismatch_count == 0);
    json_add_number(json, object, "element_count", (double)result->count);
    json_add_number(json, object, "mismatch_count", (double)result->mismatch_count);
    json_add_number(json, object, "allowed_error", result->allowed_error);
    compare_add_real(json, object, "mean_error", result->mean_error);
    compare_add_real(json, object, "p99_error", result->p99_error);
    compare_add_real(json, object, "max_error", result->max_error);
    if (result->mismatch_count > 0 || result->max_error > 0) {
        add_worst(json, object, actual, expected, result->worst);
    } else {
        json_add_text(json, object, "worst", NULL);
    }
}

void compare_describe_shapes(json_builder *json, cJSON *object, const miai_tensor *actual,
                             const miai_tensor *expected) {
    json_add_text(json, object, "name", expected->name);
    json_add_text(json, object, "dtype", miai_dtype_name(expected->dtype));
    json_add_ints(json, object, "shape", expected->shape, (size_t)expected->rank);
    json_add_ints(json, object, "actual_shape", actual->shape, (size_t)actual->rank);
    json_add_bool(json, object, "passed", false);
    json_add_number(json, object, "element_count", (double)tensor_count(expected));
    json_add_number(json, object, "mismatch_count", (double)tensor_count(expected));
    json_add_number(json, object, "allowed_error", 0);
    compare_add_real(json, object, "mean_error", INFINITY);
    compare_add_real(json, object, "p99_error", INFINITY);
    compare_add_real(json, object, "max_error", INFINITY);
    json_add_text(json, object, "worst", NULL);
}
