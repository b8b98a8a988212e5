#include "unit.h"

#include "core/check/compare.h"

#include <math.h>

static miai_tensor vector(miai_dtype dtype, int64_t count, const void *data) {
    return (miai_tensor){.name = "y", .dtype = dtype, .rank = 1, .shape = {count}, .data = data};
}

static comparison compare(miai_dtype dtype, int64_t count, const void *actual, const void *expected, double tolerance) {
    miai_tensor left = vector(dtype, count, actual);
    miai_tensor right = vector(dtype, count, expected);
    comparison result;
    miai_error error = {0};
    ASSERT_OK(compare_tensors(&left, &right, tolerance, &result, &error), error);
    return result;
}

static bool floats_agree(float actual, float expected, double tolerance) {
    return compare(MIAI_F32, 1, &actual, &expected, tolerance).mismatch_count == 0;
}

static bool halves_agree(miai_dtype dtype, uint16_t actual, uint16_t expected, double tolerance) {
    return compare(dtype, 1, &actual, &expected, tolerance).mismatch_count == 0;
}

static cJSON *describe(const miai_tensor *actual, const miai_tensor *expected) {
    comparison result;
    miai_error error = {0};
    ASSERT_OK(compare_tensors(actual, expected, COMPARE_FULL, &result, &error), error);
    json_builder json = json_begin();
    compare_describe(&json, json.root, actual, expected, &result);
    cJSON *report = json_finish(&json, &error);
    ASSERT_MADE(report, error);
    return report;
}

static const char *text_at(const cJSON *report, const char *path) {
    return cJSON_GetStringValue(json_at(report, path));
}

START_TEST(tolerance_follows_the_largest_finite_expected_value) {
    const float expected[] = {-100, 0, 0, INFINITY};
    const float actual[] = {-100, 0.019F, -0.021F, INFINITY};
    comparison result = compare(MIAI_F32, 4, actual, expected, COMPARE_FULL);
    ck_assert_double_eq_tol(result.allowed_error, 0.02, 1e-12);
    ck_assert_uint_eq(result.mismatch_count, 1);
    ck_assert_uint_eq(result.worst, 2);
    ck_assert(floats_agree(1.029F, 1, COMPARE_HALF));
    ck_assert(!floats_agree(1.031F, 1, COMPARE_HALF));
}
END_TEST

static const float masks[] = {-1e4F, -1e9F, -3.4e38F};

/* However many are masked, and at either precision. */
START_TEST(masked_logits_do_not_widen_the_bound_on_the_others) {
    for (size_t kept = 1; kept < 100; kept += 49) {
        float expected[100];
        float actual[100];
        for (size_t i = 0; i < 100; i++) {
            expected[i] = i < kept ? 5 + (float)(i % 7) : masks[_i];
            actual[i] = i < kept ? expected[i] + 1 : masks[_i] * 1.0001F;
        }
        ck_assert_uint_eq(compare(MIAI_F32, 100, actual, expected, COMPARE_FULL).mismatch_count, kept);
        ck_assert_uint_eq(compare(MIAI_F32, 100, actual, expected, COMPARE_HALF).mismatch_count, kept);
    }
}
END_TEST

START_TEST(small_logits_beside_a_mask_keep_their_own_scale) {
    const float expected[] = {0.01F, -0.005F, 0.008F, -1e9F};
    const float actual[] = {0.012F, -0.005F, 0.008F, -1e9F};
    ck_assert_uint_eq(compare(MIAI_F32, 4, actual, expected, COMPARE_HALF).mismatch_count, 1);
}
END_TEST

START_TEST(a_few_outliers_without_a_gap_do_not_either) {
    float expected[100];
    float actual[100];
    for (int i = 0; i < 100; i++) {
        actual[i] = expected[i] = i < 8 ? powf(8, (float)i + 1) : 2;
    }
    actual[99] = 2.1F;
    ck_assert_uint_eq(compare(MIAI_F32, 100, actual, expected, COMPARE_FULL).mismatch_count, 1);
}
END_TEST

START_TEST(a_sum_that_happens_to_cancel_keeps_the_scale_of_its_neighbours) {
    const float expected[] = {5000, -3000, 2};
    const float actual[] = {5000, -3000, 2.5F};
    ck_assert_uint_eq(compare(MIAI_F32, 3, actual, expected, COMPARE_FULL).mismatch_count, 0);
}
END_TEST

START_TEST(a_wild_actual_value_does_not_widen_the_tolerance) {
    const float expected[] = {1, 1};
    const float actual[] = {1e30F, 1.001F};
    ck_assert_uint_eq(compare(MIAI_F32, 2, actual, expected, COMPARE_FULL).mismatch_count, 2);
}
END_TEST

START_TEST(zeros_are_held_to_the_floor) {
    ck_assert(floats_agree(1.9e-7F, 0, COMPARE_FULL));
    ck_assert(!floats_agree(2.1e-7F, 0, COMPARE_FULL));
}
END_TEST

START_TEST(non_finite_values_pass_only_against_their_like) {
    const float values[] = {NAN, INFINITY, -INFINITY, 3e38F, 0};
    for (size_t a = 0; a < 5; a++) {
        for (size_t b = 0; b < 5; b++) {
            ck_assert_msg(floats_agree(values[a], values[b], COMPARE_HALF) == (a == b), "%zu against %zu", a, b);
        }
    }
    ck_assert(floats_agree(-NAN, NAN, COMPARE_FULL));
}
END_TEST

START_TEST(exact_means_equal_bits) {
    ck_assert(floats_agree(NAN, NAN, COMPARE_EXACT));
    ck_assert(floats_agree(-0.0F, 0.0F, COMPARE_FULL));
    ck_assert(!floats_agree(-0.0F, 0.0F, COMPARE_EXACT));
    ck_assert(!floats_agree(-NAN, NAN, COMPARE_EXACT));
    ck_assert(!floats_agree(nextafterf(1, 2), 1, COMPARE_EXACT));
    ck_assert(!halves_agree(MIAI_F16, 0x3c01, 0x3c00, COMPARE_EXACT));
}
END_TEST

START_TEST(sixteen_bit_floats_may_be_one_step_off) {
    ck_assert(halves_agree(MIAI_F16, 0x3c01, 0x3c00, COMPARE_FULL));
    ck_assert(!halves_agree(MIAI_F16, 0x3c02, 0x3c00, COMPARE_FULL));
    ck_assert(halves_agree(MIAI_BF16, 0x3f81, 0x3f80, COMPARE_FULL));
    ck_assert(!halves_agree(MIAI_BF16, 0x3f82, 0x3f80, COMPARE_FULL));
    ck_assert(!halves_agree(MIAI_F16, 0x7c00, 0x7bff, COMPARE_HALF));
}
END_TEST

START_TEST(every_bit_of_an_integer_or_bool_counts) {
    for (miai_dtype dtype = MIAI_I8; dtype <= MIAI_BOOL; dtype++) {
        for (size_t bit = 0; bit < 8 * miai_dtype_size(dtype); bit++) {
            uint64_t expected = UINT64_MAX;
            uint64_t actual = expected ^ (uint64_t)1 << bit;
            comparison result = compare(dtype, 1, &actual, &expected, COMPARE_HALF);
            ck_assert_uint_eq(result.mismatch_count, 1);
            bool sign_bit = miai_dtype_is_signed(dtype) && bit + 1 == 8 * miai_dtype_size(dtype);
            ck_assert(dtype == MIAI_BOOL || sign_bit || result.max_error == ldexp(1, (int)bit));
        }
    }
    ck_assert(compare(MIAI_I64, 1, &(int64_t){INT64_MIN}, &(int64_t){INT64_MAX}, 0).max_error == 0x1p64);
    ck_assert(compare(MIAI_I8, 1, &(int8_t){-1}, &(int8_t){1}, 0).max_error == 2);
}
END_TEST

START_TEST(statistics_cover_every_element) {
    int32_t expected[1000] = {0};
    int32_t actual[1000];
    for (int i = 0; i < 1000; i++) {
        actual[i] = i * 7 % 1000 + 1; /* 1 to 1000, shuffled */
    }
    comparison result = compare(MIAI_I32, 1000, actual, expected, COMPARE_FULL);
    ck_assert(result.mean_error == 500.5 && result.p99_error == 990 && result.max_error == 1000);
    ck_assert_int_eq(actual[result.worst], 1000);
    memset(actual + 10, 0, 990 * sizeof *actual);
    ck_assert(compare(MIAI_I32, 1000, actual, expected, COMPARE_FULL).p99_error == 0);
    result = compare(MIAI_F32, 0, NULL, NULL, COMPARE_FULL);
    ck_assert(result.mismatch_count == 0 && result.mean_error == 0);
}
END_TEST

START_TEST(a_nan_is_the_worst_element) {
    miai_tensor expected = {"y", MIAI_F32, 2, {2, 3}, (const float[]){1, 2, 3, 4, 5, 6}};
    miai_tensor actual = {"y", MIAI_F32, 2, {2, 3}, (const float[]){1e9F, 2, 3, NAN, 5, 1e9F}};
    cJSON *report = describe(&actual, &expected);
    const cJSON *index = json_at(report, "worst.index");
    ck_assert(cJSON_GetArrayItem(index, 0)->valueint == 1 && cJSON_GetArrayItem(index, 1)->valueint == 0);
    ck_assert_pstr_eq(text_at(report, "worst.actual"), "nan");
    ck_assert_pstr_eq(text_at(report, "worst.expected_bits"), "0x40800000");
    ck_assert_pstr_eq(text_at(report, "max_error"), "inf");
    ck_assert(cJSON_IsFalse(json_at(report, "passed")));
    cJSON_Delete(report);
}
END_TEST

START_TEST(wide_integers_are_reported_exactly) {
    miai_tensor expected = vector(MIAI_U64, 1, (const uint64_t[]){UINT64_MAX});
    miai_tensor actual = vector(MIAI_U64, 1, (const uint64_t[]){UINT64_MAX - 1});
    cJSON *report = describe(&actual, &expected);
    ck_assert_pstr_eq(text_at(report, "worst.actual"), "18446744073709551614");
    cJSON_Delete(report);
    expected.dtype = actual.dtype = MIAI_I64;
    report = describe(&actual, &expected);
    ck_assert_pstr_eq(text_at(report, "worst.actual"), "-2");
    cJSON_Delete(report);
}
END_TEST

START_TEST(another_type_or_shape_is_an_error) {
    const float values[2] = {0};
    miai_tensor expected = vector(MIAI_F32, 2, values);
    miai_tensor others[] = {
        vector(MIAI_I32, 2, values), vector(MIAI_F32, 1, values), {"y", MIAI_F32, 2, {2, 1}, values}};
    for (size_t i = 0; i < 3; i++) {
        comparison result;
        miai_error error = {0};
        ck_assert_int_eq(compare_tensors(&others[i], &expected, COMPARE_FULL, &result, &error), MIAI_ERROR_INPUT);
        ASSERT_CONTAINS(error.message, "f32[2]");
    }
}
END_TEST

UNIT_SUITE(compare) {
    tcase_add_test(tests, tolerance_follows_the_largest_finite_expected_value);
    tcase_add_loop_test(tests, masked_logits_do_not_widen_the_bound_on_the_others, 0, 3);
    tcase_add_test(tests, small_logits_beside_a_mask_keep_their_own_scale);
    tcase_add_test(tests, a_few_outliers_without_a_gap_do_not_either);
    tcase_add_test(tests, a_sum_that_happens_to_cancel_keeps_the_scale_of_its_neighbours);
    tcase_add_test(tests, a_wild_actual_value_does_not_widen_the_tolerance);
    tcase_add_test(tests, zeros_are_held_to_the_floor);
    tcase_add_test(tests, non_finite_values_pass_only_against_their_like);
    tcase_add_test(tests, exact_means_equal_bits);
    tcase_add_test(tests, sixteen_bit_floats_may_be_one_step_off);
    tcase_add_test(tests, every_bit_of_an_integer_or_bool_counts);
    tcase_add_test(tests, statistics_cover_every_element);
    tcase_add_test(tests, a_nan_is_the_worst_element);
    tcase_add_test(tests, wide_integers_are_reported_exactly);
    tcase_add_test(tests, another_type_or_shape_is_an_error);
}
