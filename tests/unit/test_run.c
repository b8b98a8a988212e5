/* The application API, from a loaded model to results. */
#include "allocations.h"
#include "fixtures.h"

#include "core/runtime/context.h"

#include <pthread.h>

#define LARGEST_BATCH 12

/* clang-format off */
/* Each row (a, b) gives sum = relu(a + 2b), and same = the row itself. */
static const char rows_model[] = JSON({
    "miai": 1,
    "inputs": [{"name": "x", "dtype": "f32", "shape": ["batch", 2]}],
    "constants": {"w": {"dtype": "f32", "shape": [2, 1], "values": [1, 2]}},
    "nodes": [{"op": "MatMul", "inputs": ["x", "w"], "outputs": ["product"]},
              {"op": "Relu", "inputs": ["product"], "outputs": ["sum"]},
              {"op": "Identity", "inputs": ["x"], "outputs": ["same"]}],
    "outputs": ["sum", "same"],
    "metadata": {"game": {"size": 19, "name": "go", "komi": true}}});

static const char pair_model[] = JSON({
    "miai": 1,
    "inputs": [{"name": "left", "dtype": "i32", "shape": ["n"]}, {"name": "right", "dtype": "i32", "shape": ["n"]}],
    "nodes": [{"op": "Sub", "inputs": ["left", "right"], "outputs": ["difference"]},
              {"op": "Less", "inputs": ["right", "left"], "outputs": ["ordered"]}],
    "requires": [{"tensor": "ordered", "message": "left must be larger"}],
    "outputs": ["difference"]});

static const char deciding_model[] = JSON({
    "miai": 1,
    "inputs": [{"name": "x", "dtype": "i32", "shape": [6]}, {"name": "sizes", "dtype": "i64", "shape": [2]}],
    "nodes": [{"op": "Reshape", "inputs": ["x", "sizes"], "outputs": ["grid"]},
              {"op": "ReduceSum", "inputs": ["grid"], "outputs": ["sums"], "attrs": {"axes": [1], "keepdims": 0}}],
    "outputs": ["sums"]});
/* clang-format on */

static const char *const backends[] = {"reference", "auto"};

/* Row i is (i, seed), so its sum is i + 2 * seed. */
static bool run_rows(miai_context *context, int batch, int seed) {
    float rows[LARGEST_BATCH][2];
    for (int i = 0; i < batch; i++) {
        rows[i][0] = (float)i;
        rows[i][1] = (float)seed;
    }
    if (miai_run(context, &(miai_tensor){"x", MIAI_F32, 2, {batch, 2}, rows}, 1, NULL) != MIAI_OK) {
        return false;
    }
    const miai_tensor *sum = miai_output(context, "sum");
    bool right = sum->rank == 2 && sum->shape[0] == batch && sum->shape[1] == 1;
    for (int i = 0; right && i < batch; i++) {
        right = ((const float *)sum->data)[i] == (float)(i + 2 * seed);
    }
    return right;
}

START_TEST(runs_any_batch_even_an_empty_one) {
    miai_context *context = fixture_context(fixture_model(rows_model), CONFIG("backend", backends[_i]));
    for (int batch = 0; batch <= LARGEST_BATCH; batch++) {
        ck_assert(run_rows(context, batch, 3));
    }
    miai_context_free(context);
}
END_TEST

START_TEST(describes_a_model) {
    miai_model *model = fixture_model(rows_model);
    const miai_tensor_info *sum = miai_model_output(model, 0);
    ck_assert_str_eq(sum->name, "sum");
    ck_assert_str_eq(sum->dim_names[0], "batch");
    ck_assert(sum->shape[0] == -1 && sum->shape[1] == 1 && !sum->dim_names[1]);
    ck_assert_ptr_null(miai_model_input(model, 1));
    ck_assert_double_eq(miai_model_metadata_number(model, "game.size", -1), 19);
    ck_assert_double_eq(miai_model_metadata_number(model, "game.komi", -1), 1);
    ck_assert_double_eq(miai_model_metadata_number(model, "game.name", -1), -1);
    ck_assert_str_eq(miai_model_metadata_text(model, "game.name"), "go");
    ck_assert_ptr_null(miai_model_metadata_text(model, "game.name.more"));
    miai_model_free(model);
}
END_TEST

START_TEST(a_chain_of_calls_keeps_the_first_error) {
    miai_error error = {0};
    miai_context *context =
        miai_context_new(miai_session_new(miai_model_load("absent", NULL, &error), NULL, &error), &error);
    ck_assert_int_eq(miai_run(context, NULL, 0, &error), MIAI_ERROR_FILE);
    ASSERT_CONTAINS(error.message, "absent");
    ck_assert_ptr_null(miai_output(context, "sum"));
}
END_TEST

/* An error that the program has already dealt with. */
static miai_error *stale(miai_error *error) {
    *error = (miai_error){MIAI_ERROR_FILE, "earlier"};
    return error;
}

START_TEST(null_data_is_a_new_error) {
    miai_error error;
    miai_model *model = fixture_model(rows_model);
    miai_config *config = CONFIG("backend", "reference");
    ck_assert_int_eq(miai_config_set(config, "threads", NULL, stale(&error)), MIAI_ERROR_USAGE);
    ck_assert_int_eq(miai_model_save(model, NULL, stale(&error)), MIAI_ERROR_USAGE);
    ck_assert_int_eq(miai_model_input_shapes(model, NULL, 0, NULL, stale(&error)), MIAI_ERROR_USAGE);
    ck_assert_ptr_null(miai_model_load(NULL, NULL, stale(&error)));
    ASSERT_CONTAINS(error.message, "the path is NULL");

    miai_context *context = fixture_context(model, config);
    ck_assert_int_eq(miai_run(context, NULL, 1, stale(&error)), MIAI_ERROR_USAGE);
    ck_assert_int_eq(miai_context_select_outputs(context, NULL, 1, stale(&error)), MIAI_ERROR_USAGE);
    ck_assert_int_eq(miai_context_prepare(context, 2, NULL, 1, stale(&error)), MIAI_ERROR_USAGE);
    ck_assert_ptr_null(miai_report_plan(context, NULL, 1, stale(&error)));
    ASSERT_CONTAINS(error.message, "the list of inputs is NULL");
    ck_assert(run_rows(context, 2, 1));
    miai_context_free(context);
}
END_TEST

#ifdef HAVE_CPU_BACKEND
/* Not on `reference`, which takes scratch for its float64 sums. */
START_TEST(prepared_runs_allocate_nothing) {
    miai_error error = {0};
    miai_context *context =
        fixture_context(fixture_model(rows_model), CONFIG("backend", "cpu", "max_cached_plans", "2"));
    bool counting = allocations_are_watched();
    size_t at_start = allocations_counted();
    ASSERT_OK(miai_context_prepare(context, LARGEST_BATCH, NULL, 0, &error), error);
    size_t before = allocations_counted();
    bool right = true;
    for (int turn = 0; turn < 3 * LARGEST_BATCH; turn++) {
        right = right && run_rows(context, 1 + turn * 5 % LARGEST_BATCH, turn);
    }
    size_t after = allocations_counted();
    ck_assert(right);
    ck_assert(!counting || before > at_start);
    ck_assert_uint_eq(after, before);
    miai_context_free(context);
}
END_TEST
#endif

START_TEST(computes_only_selected_outputs) {
    miai_error error = {0};
    miai_context *context = fixture_context(fixture_model(rows_model), CONFIG("backend", "reference"));
    float row[] = {4, 5};
    miai_tensor input = {NULL, MIAI_F32, 2, {1, 2}, row};
    ASSERT_OK(miai_context_select_outputs(context, (const char *[]){"same"}, 1, &error), error);
    ck_assert_uint_eq(fixture_count_in(miai_report_plan(context, &input, 1, &error), "MatMul"), 0);
    ASSERT_OK(miai_run(context, &input, 1, &error), error);
    row[1] = 0;
    ck_assert_ptr_null(miai_output(context, "sum"));
    ck_assert_float_eq(((const float *)miai_output(context, "same")->data)[1], 5);

    ck_assert_ptr_null(miai_report_profile(context, miai_output(context, "same"), 1, 1, &error));
    ASSERT_CONTAINS(error.message, "copy it first");
    ck_assert_int_eq(miai_context_select_outputs(context, (const char *[]){"sun"}, 1, &error), MIAI_ERROR_USAGE);
    ASSERT_CONTAINS(error.message, "did you mean 'sum'");
    ASSERT_OK(miai_context_select_outputs(context, NULL, 0, &error), error);
    ck_assert(run_rows(context, 2, 1));
    miai_context_free(context);
}
END_TEST

static const int32_t large[] = {5, 6, 7};
static const int32_t small[] = {1, 6, 2};
static const struct {
    miai_tensor second;
    miai_status status;
    const char *message;
} bad_pairs[] = {
    {{"right", MIAI_I32, 1, {2}, small}, MIAI_ERROR_INPUT, "makes 'n' 2, but it is already 3"},
    {{"right", MIAI_F32, 1, {3}, small}, MIAI_ERROR_INPUT, "is f32[3], but the model takes i32[n]"},
    {{"right", MIAI_I32, 2, {3, 1}, small}, MIAI_ERROR_INPUT, "is i32[3, 1], but"},
    {{"rihgt", MIAI_I32, 1, {3}, small}, MIAI_ERROR_INPUT, "did you mean 'right'"},
    {{"left", MIAI_I32, 1, {3}, small}, MIAI_ERROR_INPUT, "given twice"},
    {{"right", MIAI_I32, 1, {3}, NULL}, MIAI_ERROR_USAGE, "has no data"},
    {{"right", MIAI_I32, 1, {3}, (const char *)small + 1}, MIAI_ERROR_USAGE, "not aligned"},
    {{"right", MIAI_I32, 1, {-3}, small}, MIAI_ERROR_LIMIT, "size -3"},
    {{"right", MIAI_I32, 99, {3}, small}, MIAI_ERROR_LIMIT, "rank 99"},
    {{"right", MIAI_I32, 1, {3}, small}, MIAI_ERROR_INPUT, "left must be larger"},
};

START_TEST(refuses_bad_inputs_and_goes_on) {
    miai_error error = {0};
    miai_context *context = fixture_context(fixture_model(pair_model), CONFIG("backend", "reference"));
    miai_tensor bad[] = {{"left", MIAI_I32, 1, {3}, large}, bad_pairs[_i].second};
    ck_assert_int_eq(miai_run(context, bad, 2, &error), bad_pairs[_i].status);
    ASSERT_CONTAINS(error.message, bad_pairs[_i].message);
    ck_assert_ptr_null(miai_output(context, "difference"));

    miai_tensor good[] = {{"right", MIAI_I32, 1, {1}, small}, {"left", MIAI_I32, 1, {1}, large}};
    ASSERT_OK(miai_run(context, good, 2, &error), error);
    ck_assert_int_eq(*(const int32_t *)miai_output(context, "difference")->data, 4);
    miai_context_free(context);
}
END_TEST

START_TEST(plans_per_value_of_an_input_that_decides_a_shape) {
    miai_error error = {0};
    miai_context *context = fixture_context(fixture_model(deciding_model), CONFIG("backend", backends[_i]));
    int32_t x[] = {1, 2, 3, 4, 5, 6};
    int64_t sizes[] = {2, 3};
    miai_tensor inputs[] = {{"x", MIAI_I32, 1, {6}, x}, {"sizes", MIAI_I64, 1, {2}, sizes}};
    ASSERT_OK(miai_run(context, inputs, 2, &error), error);
    ck_assert(memcmp(miai_output(context, "sums")->data, ((int32_t[]){6, 15}), 2 * sizeof(int32_t)) == 0);
    sizes[0] = 3;
    ck_assert_int_eq(miai_run(context, inputs, 2, &error), MIAI_ERROR_INPUT);
    ASSERT_CONTAINS(error.message, "node 'grid'");
    sizes[1] = 2;
    ASSERT_OK(miai_run(context, inputs, 2, &error), error);
    ck_assert(memcmp(miai_output(context, "sums")->data, ((int32_t[]){3, 7, 11}), 3 * sizeof(int32_t)) == 0);
    miai_context_free(context);
}
END_TEST

static void *run_many_batches(void *session) {
    miai_context *context = miai_context_new(session, NULL);
    bool right = context != NULL;
    for (int turn = 0; right && turn < 200; turn++) {
        right = run_rows(context, 1 + turn * 7 % LARGEST_BATCH, turn);
    }
    miai_context_free(context);
    return right ? session : NULL;
}

START_TEST(many_threads_share_sessions_that_share_a_pool) {
    miai_error error = {0};
    miai_model *model = fixture_model(rows_model);
    miai_config *config = CONFIG("backend", backends[_i], "max_cached_plans", "2");
    miai_pool *pool = miai_pool_new(3, &error);
    miai_config_set_pool(config, pool);
    miai_pool_free(pool);
    miai_session *sessions[] = {miai_session_new(model, config, &error), miai_session_new(model, config, &error)};
    ck_assert_uint_eq(fixture_count_in(miai_report_session(sessions[1], &error), "\"threads\":\t3"), 1);
    pthread_t threads[6];
    for (size_t i = 0; i < 6; i++) {
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run_many_batches, sessions[i % 2]), 0);
    }
    for (size_t i = 0; i < 6; i++) {
        void *result = NULL;
        pthread_join(threads[i], &result);
        ck_assert_ptr_nonnull(result);
    }
    miai_session_free(sessions[0]);
    miai_session_free(sessions[1]);
    miai_config_free(config);
    miai_model_free(model);
}
END_TEST

static size_t plans_of(const miai_context *context) {
    size_t count = 0;
    for (const cached_plan *entry = context->session->plans.plans; entry; entry = entry->next) {
        count++;
    }
    return count;
}

START_TEST(a_context_keeps_the_plans_that_it_prepared_last) {
    static const char copying_model[] =
        "{\"miai\": 1, \"inputs\": [{\"name\": \"x\", \"dtype\": \"u8\", \"shape\": [1, \"n\"]}],"
        "\"nodes\": [], \"outputs\": [\"x\"]}";
    miai_error error = {0};
    miai_context *context =
        fixture_context(fixture_model(copying_model), CONFIG("backend", "reference", "max_cached_plans", "1"));
    ck_assert_int_eq(miai_context_prepare(context, LIMIT_PREPARED_BATCH + 1, NULL, 0, &error), MIAI_ERROR_USAGE);
    ASSERT_CONTAINS(error.message, "limit of 4096");

    ASSERT_OK(miai_context_prepare(context, 1, &(miai_dim){"n", 1}, 1, &error), error);
    for (int64_t n = 2; n < LIMIT_PREPARED_PLANS + 50; n++) {
        ASSERT_OK(miai_context_prepare(context, 1, &(miai_dim){"n", n == LIMIT_PREPARED_PLANS ? 1 : n}, 1, &error),
                  error);
    }
    plan_cache_trim(&context->session->plans);
    ck_assert_uint_eq(plans_of(context), LIMIT_PREPARED_PLANS + 1);
    size_t kept[3] = {0};
    for (size_t i = 0; i < context->prepared_count; i++) {
        int64_t n = context->prepared[i]->plan->graph->inputs[0]->shape[1];
        kept[n < 3 ? n : 0]++;
    }
    ck_assert(kept[1] == 1 && kept[2] == 0); /* the first was prepared again */
    miai_context_free(context);
}
END_TEST

UNIT_SUITE(run) {
    tcase_add_test(tests, a_context_keeps_the_plans_that_it_prepared_last);
    tcase_add_loop_test(tests, runs_any_batch_even_an_empty_one, 0, 2);
    tcase_add_test(tests, describes_a_model);
    tcase_add_test(tests, a_chain_of_calls_keeps_the_first_error);
    tcase_add_test(tests, null_data_is_a_new_error);
#ifdef HAVE_CPU_BACKEND
    tcase_add_test(tests, prepared_runs_allocate_nothing);
#endif
    tcase_add_test(tests, computes_only_selected_outputs);
    tcase_add_loop_test(tests, refuses_bad_inputs_and_goes_on, 0, sizeof bad_pairs / sizeof *bad_pairs);
    tcase_add_loop_test(tests, plans_per_value_of_an_input_that_decides_a_shape, 0, 2);
    tcase_add_loop_test(tests, many_threads_share_sessions_that_share_a_pool, 0, 2);
}
