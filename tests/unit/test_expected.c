/* miai_check with outputs that the caller gives. */
#include "fixtures.h"

static const char manifest[] =
    "{\"miai\": 1, \"inputs\": [{\"name\": \"x\", \"dtype\": \"f32\", \"shape\": [\"batch\"]}],"
    " \"nodes\": [{\"op\": \"Neg\", \"inputs\": [\"x\"], \"outputs\": [\"y\"]}], \"outputs\": [\"x\", \"y\"],"
    " \"metadata\": {\"miai\": {\"readouts\": [{\"name\": \"r\", \"kind\": \"scaled\","
    " \"from\": [{\"output\": \"y\", \"mask\": {\"input\": \"x\"}}]}]}}}";
static const float xs[] = {1, 2};
static const float ys[] = {-1, -2};

static miai_tensor pair(const char *name, const float *values) {
    return (miai_tensor){name, MIAI_F32, 1, {2}, values};
}

static char *check_with(const miai_check_options *options, miai_error *error) {
    miai_model *model = fixture_model(manifest);
    miai_config *config = CONFIG("backend", "reference");
    miai_tensor input = pair(NULL, xs);
    char *report = miai_check(model, config, &input, 1, options, error);
    miai_config_free(config);
    miai_model_free(model);
    return report;
}

static char *check_against(miai_tensor first, miai_tensor second, miai_error *error) {
    const miai_tensor expected[] = {first, second};
    miai_check_options options = {.size = MIAI_CHECK_OPTIONS_SIZE, .expected = expected, .expected_count = 2};
    return check_with(&options, error);
}

static bool passes(char *report) {
    ck_assert_ptr_nonnull(report);
    return fixture_count_in(report, "\"passed\":\tfalse") == 0;
}

static void assert_refused(miai_tensor second, const char *cause) {
    miai_error error = {0};
    ck_assert_ptr_null(check_against(pair("x", xs), second, &error));
    ASSERT_CONTAINS(error.message, cause);
}

START_TEST(outputs_are_matched_by_name_or_position) {
    ck_assert(passes(check_against(pair("y", ys), pair("x", xs), NULL)));
    ck_assert(passes(check_against(pair(NULL, xs), pair(NULL, ys), NULL)));
    ck_assert(!passes(check_against(pair(NULL, ys), pair(NULL, xs), NULL)));
}
END_TEST

START_TEST(a_tensor_that_does_not_fit_is_named) {
    assert_refused(pair("z", ys), "\"z\": the model has no such output");
    assert_refused(pair("x", xs), "\"x\": it is given twice");
    assert_refused(pair("y", NULL), "\"y\": its data is NULL");
    assert_refused((miai_tensor){"y", MIAI_I32, 1, {2}, ys}, "\"y\": its type must be f32");
    assert_refused((miai_tensor){"y", MIAI_F32, 1, {1}, ys}, "\"y\": cannot compare f32[2] with the expected f32[1]");
}
END_TEST

START_TEST(options_are_read_up_to_their_size) {
    miai_error error = {0};
    miai_tensor only = pair("x", xs);
    miai_check_options options = {.size = MIAI_CHECK_OPTIONS_SIZE, .expected = &only, .expected_count = 1};
    ck_assert_ptr_null(check_with(&options, &error));
    ASSERT_CONTAINS(error.message, "the model has 2 outputs, but the expected list has 1");
    options.size = offsetof(miai_check_options, exact) + sizeof(bool);
    ck_assert(passes(check_with(&options, NULL)));
}
END_TEST

static char *check_actual(miai_tensor only, miai_error *error) {
    return check_with(&(miai_check_options){.size = MIAI_CHECK_OPTIONS_SIZE, .actual = &only, .actual_count = 1},
                      error);
}

START_TEST(some_outputs_of_an_earlier_run_are_tested) {
    ck_assert(passes(check_actual(pair("y", ys), NULL)));
    ck_assert(passes(check_actual(pair(NULL, xs), NULL)));
    ck_assert(!passes(check_actual(pair("y", xs), NULL)));
    miai_error error = {0};
    ck_assert_ptr_null(check_actual(pair("z", ys), &error));
    ASSERT_CONTAINS(error.message, "actual output \"z\": the model has no such output");
    miai_tensor only = pair("y", ys);
    miai_check_options options = {.size = MIAI_CHECK_OPTIONS_SIZE, .actual = &only};
    ck_assert_ptr_null(check_with(&options, &error));
    ASSERT_CONTAINS(error.message, "the actual list has 0");
    options.actual_count = 1;
    options.reproducer_dir = "unused";
    ck_assert_ptr_null(check_with(&options, &error));
    ASSERT_CONTAINS(error.message, "can only compare");
}
END_TEST

UNIT_SUITE(expected) {
    tcase_add_test(tests, some_outputs_of_an_earlier_run_are_tested);
    tcase_add_test(tests, outputs_are_matched_by_name_or_position);
    tcase_add_test(tests, a_tensor_that_does_not_fit_is_named);
    tcase_add_test(tests, options_are_read_up_to_their_size);
}
