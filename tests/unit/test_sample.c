#include "unit.h"

#include "core/base/error.h"
#include "core/runtime/model.h"

#include <math.h>
#include <stdio.h>

static miai_error error;

static miai_tensor *sample(const char *hints, const miai_tensor *shape, uint64_t seed) {
    char text[256];
    int size = snprintf(text, sizeof text, "{\"miai\": {\"samples\": %s}}", hints);
    miai_model model = {.source = "model", .net.metadata = json_parse(text, (size_t)size, MIAI_ERROR_MODEL, &error)};
    model.net.graph = &(graph){0};
    ASSERT_MADE(model.net.metadata, error);
    miai_tensor *tensor = miai_tensor_sample(&model, shape, seed, &error);
    cJSON_Delete(model.net.metadata);
    return tensor;
}

static miai_tensor shape_of(const char *name, miai_dtype dtype, int64_t batch) {
    return (miai_tensor){.name = name, .dtype = dtype, .rank = 3, .shape = {batch, 5, 100}};
}

static const struct {
    const char *hints;
    miai_dtype dtype;
    double min;
    double max;
    double mean;
} spreads[] = {
    {"{}", MIAI_F32, -1, 1, 0},
    {"{}", MIAI_BF16, -1, 1, 0},
    {"{}", MIAI_I8, 0, 7, 3.5},
    {"{}", MIAI_BOOL, 0, 1, 0.5},
    {"{\"X\": {\"ones\": 1}}", MIAI_U64, 0, 7, 3.5},
    {"{\"x\": {\"min\": 10, \"max\": 30}}", MIAI_F16, 10, 30, 20},
    {"{\"x\": {\"min\": -128, \"max\": 127}}", MIAI_I8, -128, 127, -0.5},
    {"{\"x\": {\"min\": -2, \"max\": 1}}", MIAI_I64, -2, 1, -0.5},
    {"{\"x\": {\"min\": 4, \"max\": 4}}", MIAI_U16, 4, 4, 4},
    {"{\"x\": {\"ones\": 0.2}}", MIAI_F32, 0, 1, 0.2},
    {"{\"x\": {\"ones\": 0}}", MIAI_BOOL, 0, 0, 0},
};

START_TEST(values_fill_their_range) {
    miai_tensor shape = shape_of("x", spreads[_i].dtype, 40);
    miai_tensor *tensor = sample(spreads[_i].hints, &shape, 1);
    ASSERT_MADE(tensor, error);
    double min = INFINITY;
    double max = -INFINITY;
    double sum = 0;
    for (size_t i = 0; i < tensor_count(tensor); i++) {
        double value = element_get(tensor->data, tensor->dtype, i);
        min = fmin(min, value);
        max = fmax(max, value);
        sum += value;
    }
    double span = spreads[_i].max - spreads[_i].min;
    ck_assert(min >= spreads[_i].min && min <= spreads[_i].min + span / 1000);
    ck_assert(max <= spreads[_i].max && max >= spreads[_i].max - span / 1000);
    ck_assert_double_le(fabs(sum / (double)tensor_count(tensor) - spreads[_i].mean), span / 50);
    miai_tensor_free(tensor);
}
END_TEST

START_TEST(mask_channel_is_all_ones) {
    miai_tensor shape = shape_of("x", MIAI_F32, 3);
    miai_tensor *tensor = sample("{\"x\": {\"ones\": 0, \"mask_channel\": 2}}", &shape, 1);
    ASSERT_MADE(tensor, error);
    for (size_t i = 0; i < tensor_count(tensor); i++) {
        ck_assert_double_eq(element_get(tensor->data, MIAI_F32, i), i / 100 % 5 == 2);
    }
    miai_tensor_free(tensor);
}
END_TEST

static bool starts_the_same(const miai_tensor *first, const char *name, int64_t batch, uint64_t seed) {
    miai_tensor shape = shape_of(name, MIAI_F32, batch);
    miai_tensor *other = sample("{}", &shape, seed);
    ASSERT_MADE(other, error);
    bool same = memcmp(first->data, other->data, tensor_bytes(first)) == 0;
    miai_tensor_free(other);
    return same;
}

START_TEST(rows_depend_on_seed_and_name_alone) {
    miai_tensor shape = shape_of("x", MIAI_F32, 2);
    miai_tensor *first = sample("{}", &shape, 1);
    ASSERT_MADE(first, error);
    ck_assert(starts_the_same(first, "x", 7, 1));
    ck_assert(!starts_the_same(first, "x", 2, 2));
    ck_assert(!starts_the_same(first, "y", 2, 1));
    miai_tensor_free(first);
}
END_TEST

static const struct {
    const char *hints;
    miai_dtype dtype;
    const char *cause;
} bad_hints[] = {
    {"[]", MIAI_F32, "metadata.miai.samples: expected an object"},
    {"{\"x\": 3}", MIAI_F32, "metadata.miai.samples.x: expected an object"},
    {"{\"x\": {\"one\": 1}}", MIAI_F32, "unknown key \"one\""},
    {"{\"x\": {\"ones\": \"1\"}}", MIAI_F32, "must be a finite number"},
    {"{\"x\": {\"ones\": 1.5}}", MIAI_F32, "probability"},
    {"{\"x\": {\"ones\": 1, \"min\": 0, \"max\": 1}}", MIAI_F32, "either"},
    {"{\"x\": {\"min\": 0}}", MIAI_F32, "give both"},
    {"{\"x\": {\"min\": 2, \"max\": 1}}", MIAI_F32, "min <= max"},
    {"{\"x\": {\"min\": 0, \"max\": 1e5}}", MIAI_F16, "can hold"},
    {"{\"x\": {\"min\": 0, \"max\": 128}}", MIAI_I8, "can hold"},
    {"{\"x\": {\"min\": -1, \"max\": 1}}", MIAI_U32, "can hold"},
    {"{\"x\": {\"min\": 0.5, \"max\": 1}}", MIAI_I32, "can hold"},
    {"{\"x\": {\"min\": 0, \"max\": 1e18}}", MIAI_I64, "can hold"},
    {"{\"x\": {\"min\": 0, \"max\": 2}}", MIAI_BOOL, "can hold"},
    {"{\"x\": {\"mask_channel\": 5}}", MIAI_F32, "index on axis 1"},
    {"{\"x\": {\"mask_channel\": -1}}", MIAI_F32, "index on axis 1"},
};

START_TEST(bad_hint_is_refused) {
    miai_tensor shape = shape_of("x", bad_hints[_i].dtype, 1);
    ck_assert_ptr_null(sample(bad_hints[_i].hints, &shape, 1));
    ck_assert_int_eq(error.status, MIAI_ERROR_MODEL);
    ASSERT_CONTAINS(error.message, bad_hints[_i].cause);
}
END_TEST

UNIT_SUITE(sample) {
    tcase_add_loop_test(tests, values_fill_their_range, 0, COUNT_OF(spreads));
    tcase_add_test(tests, mask_channel_is_all_ones);
    tcase_add_test(tests, rows_depend_on_seed_and_name_alone);
    tcase_add_loop_test(tests, bad_hint_is_refused, 0, COUNT_OF(bad_hints));
}
