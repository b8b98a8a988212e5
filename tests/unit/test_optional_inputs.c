/* Inputs that have a default, through the C API. */
#include "allocations.h"
#include "fixtures.h"

#include <cJSON.h>
#include <miai/batcher.h>

/* clang-format off */
static const char affine_model[] = JSON({
    "miai": 1,
    "inputs": [{"name": "scale", "dtype": "f32", "shape": ["batch"], "default": "two"},
               {"name": "x", "dtype": "f32", "shape": ["batch"]},
               {"name": "shift", "dtype": "f32", "shape": [], "default": "one"}],
    "constants": {"two": {"dtype": "f32", "shape": [1], "values": [2]},
                  "one": {"dtype": "f32", "shape": [], "values": [1]}},
    "nodes": [{"op": "Mul", "inputs": ["x", "scale"], "outputs": ["scaled"]},
              {"op": "Add", "inputs": ["scaled", "shift"], "outputs": ["y"]}],
    "outputs": ["y"]});
/* clang-format on */

static const float values[] = {3, 5, 7};
static const miai_tensor x = {"x", MIAI_F32, 1, {1}, &values[0]};
static const miai_tensor scale = {"scale", MIAI_F32, 1, {1}, &values[1]};
static const miai_tensor shift = {"shift", MIAI_F32, 0, {0}, &values[2]};

static float first_of(const miai_tensor *tensor) {
    return *(const float *)tensor->data;
}

/* Gives -1 on failure, since an assertion would allocate. */
static float run(miai_context *context, const miai_tensor *inputs, size_t count) {
    return miai_run(context, inputs, count, NULL) == MIAI_OK ? first_of(miai_output(context, "y")) : -1;
}

START_TEST(optional_inputs_are_listed_apart) {
    miai_model *model = fixture_model(affine_model);
    ck_assert_uint_eq(miai_model_input_count(model), 1);
    ck_assert_str_eq(miai_model_input(model, 0)->name, "x");
    ck_assert_uint_eq(miai_model_optional_input_count(model), 2);
    ck_assert_str_eq(miai_model_optional_input(model, 0)->dim_names[0], "batch");
    ck_assert_str_eq(miai_model_optional_input(model, 1)->name, "shift");
    ck_assert_ptr_null(miai_model_optional_input(model, 2));
    miai_model_free(model);
}
END_TEST

START_TEST(each_run_chooses_and_a_warm_one_allocates_nothing) {
    miai_context *context = fixture_context(fixture_model(affine_model), CONFIG("backend", "cpu"));
    miai_tensor unnamed = x;
    unnamed.name = NULL;
    for (int round = 0; round < 2; round++) {
        size_t before = allocations_counted();
        float results[] = {run(context, &unnamed, 1), run(context, (miai_tensor[]){scale, x}, 2),
                           run(context, (miai_tensor[]){unnamed, shift}, 2),
                           run(context, (miai_tensor[]){shift, x, scale}, 3)};
        ck_assert(round == 0 || allocations_counted() == before);
        const float expected[] = {3 * 2 + 1, 3 * 5 + 1, 3 * 2 + 7, 3 * 5 + 7};
        for (size_t i = 0; i < 4; i++) {
            ck_assert_float_eq(results[i], expected[i]);
        }
    }
    miai_error error = {0};
    ck_assert_int_eq(miai_run(context, &scale, 1, &error), MIAI_ERROR_INPUT);
    ASSERT_CONTAINS(error.message, "'x' f32[batch] is missing");
    miai_context_free(context);
}
END_TEST

START_TEST(a_run_that_gives_one_survives_any_failed_allocation) {
    miai_status status = MIAI_ERROR_MEMORY;
    for (size_t spared = 0; status != MIAI_OK; spared++) {
        miai_context *context = fixture_context(fixture_model(affine_model), CONFIG("backend", "reference"));
        allocations_fail(spared, 1);
        status = miai_run(context, (miai_tensor[]){x, scale}, 2, NULL);
        allocations_fail(0, 0);
        ck_assert(status == MIAI_OK || status == MIAI_ERROR_MEMORY);
        ck_assert_float_eq(run(context, (miai_tensor[]){x, scale}, 2), 3 * 5 + 1);
        miai_context_free(context);
    }
}
END_TEST

START_TEST(a_check_uses_optional_inputs) {
    miai_model *model = fixture_model(affine_model);
    const float y = 3 * 5 + 1;
    miai_check_options options = {
        .size = MIAI_CHECK_OPTIONS_SIZE, .expected = &(miai_tensor){"y", MIAI_F32, 1, {1}, &y}, .expected_count = 1};
    for (size_t count = 1; count <= 2; count++) {
        miai_error error = {0};
        char *report = miai_check(model, NULL, (miai_tensor[]){x, scale}, count, &options, &error);
        ASSERT_MADE(report, error);
        cJSON *parsed = cJSON_Parse(report);
        ck_assert(cJSON_IsTrue(cJSON_GetObjectItem(parsed, "passed")) == (count == 2));
        cJSON_Delete(parsed);
        miai_text_free(report);
    }
    miai_model_free(model);
}
END_TEST

/* Frees the model. */
static miai_status run_batched(miai_model *model, float *result, miai_error *error) {
    miai_session *session = fixture_session(model, CONFIG("backend", "cpu"));
    miai_batcher *batcher = miai_batcher_new(&session, 1, NULL, error);
    miai_request *request = miai_request_new(batcher, error);
    miai_status status = miai_request_run(request, (miai_tensor[]){x, scale}, 2, error);
    *result = status == MIAI_OK ? first_of(miai_request_output(request, "y")) : 0;
    miai_request_free(request);
    miai_batcher_free(batcher);
    miai_session_free(session);
    return status;
}

START_TEST(the_batcher_needs_a_model_that_requires_them) {
    miai_model *model = fixture_model(affine_model);
    miai_error error = {0};
    ck_assert_ptr_null(miai_model_require_inputs(model, (const char *[]){"scal"}, 1, &error));
    ASSERT_CONTAINS(error.message, "'scale'");
    miai_model *strict = miai_model_require_inputs(model, (const char *[]){"scale"}, 1, &error);
    ASSERT_MADE(strict, error);
    float result = 0;
    ck_assert_int_eq(run_batched(model, &result, &error), MIAI_ERROR_INPUT);
    ASSERT_CONTAINS(error.message, "miai_model_require_inputs");
    ck_assert_int_eq(run_batched(strict, &result, &error), MIAI_OK);
    ck_assert_float_eq(result, 3 * 5 + 1);
}
END_TEST

UNIT_SUITE(optional_inputs) {
    tcase_add_test(tests, optional_inputs_are_listed_apart);
    tcase_add_test(tests, each_run_chooses_and_a_warm_one_allocates_nothing);
    tcase_add_test(tests, a_run_that_gives_one_survives_any_failed_allocation);
    tcase_add_test(tests, a_check_uses_optional_inputs);
    tcase_add_test(tests, the_batcher_needs_a_model_that_requires_them);
}
