/* Graphs that run in stages, through the C API. ops/test_stages.py checks the results of many more. */
#include "allocations.h"
#include "fixtures.h"

#include "core/runtime/context.h"
#include "plugins/cpu/reference/reference.h"

#include <miai/batcher.h>

/* clang-format off */
/* y is -x if the sum of x is positive, and else x twice in a row. z is the first `sum` elements of abs(x). */
static const char branching[] = JSON({
    "miai": 1,
    "inputs": [{"name": "x", "dtype": "f32", "shape": ["length"]}],
    "constants": {"zero": {"dtype": "f32", "shape": [], "values": [0]},
                  "start": {"dtype": "i64", "shape": [1], "values": [0]}},
    "nodes": [{"op": "ReduceSum", "inputs": ["x"], "outputs": ["sum"], "attrs": {"keepdims": 0}},
              {"op": "Greater", "inputs": ["sum", "zero"], "outputs": ["is_positive"]},
              {"op": "Neg", "inputs": ["x"], "outputs": ["negated"]},
              {"op": "Concat", "inputs": ["x", "x"], "outputs": ["twice"], "attrs": {"axis": 0}},
              {"op": "If", "inputs": ["is_positive", "negated", "twice"], "outputs": ["y"]},
              {"op": "Cast", "inputs": ["sum"], "outputs": ["count"], "attrs": {"to": "i64"}},
              {"op": "Reshape", "inputs": ["count"], "outputs": ["end"], "attrs": {"shape": [1]}},
              {"op": "Abs", "inputs": ["x"], "outputs": ["sizes"]},
              {"op": "Slice", "inputs": ["sizes", "start", "end"], "outputs": ["z"]}],
    "outputs": ["y", "z"]});

/* Each trip adds abs(x) to y, which starts as x. z has the y that each trip started with. */
static const char looping[] = JSON({
    "miai": 1,
    "inputs": [{"name": "x", "dtype": "f32", "shape": ["length"]}, {"name": "trips", "dtype": "i64", "shape": []}],
    "constants": {"true": {"dtype": "bool", "shape": [], "values": [true]}},
    "nodes": [{"op": "LoopIndex", "inputs": ["trips", "true"], "outputs": ["i"]},
              {"op": "LoopValue", "inputs": ["i", "x"], "outputs": ["sum"]},
              {"op": "Abs", "inputs": ["x"], "outputs": ["step"]},
              {"op": "Add", "inputs": ["sum", "step"], "outputs": ["next"]},
              {"op": "Loop", "inputs": ["i", "true", "sum", "next", "sum"], "outputs": ["loop"],
               "attrs": {"carried": 1}},
              {"op": "LoopResult", "inputs": ["loop"], "outputs": ["y"]},
              {"op": "LoopResult", "inputs": ["loop"], "outputs": ["z"], "attrs": {"position": 1}}],
    "outputs": ["y", "z"]});

/* y is the sum of x[i:i + 1] over the trips, plus that of abs(x) for each trip but the first. */
static const char walking[] = JSON({
    "miai": 1,
    "inputs": [{"name": "x", "dtype": "f32", "shape": ["length"]}, {"name": "trips", "dtype": "i64", "shape": []}],
    "constants": {"true": {"dtype": "bool", "shape": [], "values": [true]},
                  "nothing": {"dtype": "f32", "shape": [1], "values": [0]},
                  "zero": {"dtype": "i64", "shape": [], "values": [0]},
                  "one": {"dtype": "i64", "shape": [1], "values": [1]}},
    "nodes": [{"op": "LoopIndex", "inputs": ["trips", "true"], "outputs": ["i"]},
              {"op": "LoopValue", "inputs": ["i", "nothing"], "outputs": ["sum"]},
              {"op": "Reshape", "inputs": ["i"], "outputs": ["start"], "attrs": {"shape": [1]}},
              {"op": "Add", "inputs": ["start", "one"], "outputs": ["end"]},
              {"op": "Slice", "inputs": ["x", "start", "end"], "outputs": ["element"]},
              {"op": "Abs", "inputs": ["x"], "outputs": ["sizes"]},
              {"op": "ReduceSum", "inputs": ["sizes"], "outputs": ["total"]},
              {"op": "Greater", "inputs": ["i", "zero"], "outputs": ["is_later"]},
              {"op": "If", "inputs": ["is_later", "total", "nothing"], "outputs": ["extra"]},
              {"op": "Add", "inputs": ["element", "extra"], "outputs": ["step"]},
              {"op": "Add", "inputs": ["sum", "step"], "outputs": ["next"]},
              {"op": "Loop", "inputs": ["i", "true", "sum", "next"], "outputs": ["loop"], "attrs": {"carried": 1}},
              {"op": "LoopResult", "inputs": ["loop"], "outputs": ["y"]}],
    "outputs": ["y"]});

/* The input `rows` is both a size and data. */
static const char sized_by_data[] = JSON({
    "miai": 1,
    "inputs": [{"name": "rows", "dtype": "i64", "shape": [1]}],
    "nodes": [{"op": "Cast", "inputs": ["rows"], "outputs": ["real"], "attrs": {"to": "f32"}},
              {"op": "Neg", "inputs": ["real"], "outputs": ["negated"]},
              {"op": "Expand", "inputs": ["negated", "rows"], "outputs": ["y"]}],
    "outputs": ["y"]});
/* clang-format on */

static const miai_tensor positive = {"x", MIAI_F32, 1, {3}, (const float[]){-1, 1, 2}};
static const miai_tensor negative = {"x", MIAI_F32, 1, {3}, (const float[]){-1, -2, 2}};
static size_t runs_of[OP_CAPACITY];

#define ASSERT_OUTPUT(context, name, ...)                                                                              \
    assert_output(context, name, (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}))

static void assert_output(const miai_context *context, const char *name, const float *expected, size_t bytes) {
    const miai_tensor *output = miai_output(context, name);
    ck_assert_uint_eq(tensor_bytes(output), bytes);
    for (size_t i = 0; i < bytes / sizeof *expected; i++) {
        ck_assert_float_eq(((const float *)output->data)[i], expected[i]);
    }
}

static miai_status count_run(void *device, const miai_node *node, const void *const *inputs, void *output,
                             miai_error *error) {
    runs_of[node->op]++;
    return reference_backend.run_node(device, node, inputs, output, error);
}

static miai_context *open_counting(const char *manifest) {
    static miai_backend counter;
    counter = reference_backend;
    counter.name = "counter";
    counter.run_node = count_run;
    miai_config *config = CONFIG("backend", "counter");
    ck_assert_int_eq(miai_config_add_backend(config, &counter, NULL), MIAI_OK);
    memset(runs_of, 0, sizeof runs_of);
    return fixture_context(fixture_model(manifest), config);
}

static miai_status run_trips(miai_context *context, int64_t trips, miai_error *error) {
    return miai_run(context, (miai_tensor[]){positive, {"trips", MIAI_I64, 0, {0}, &trips}}, 2, error);
}

START_TEST(the_backend_computes_the_condition_and_only_the_taken_branch) {
    miai_error error = {0};
    miai_context *context = open_counting(branching);
    ASSERT_OK(miai_run(context, &positive, 1, &error), error);
    ASSERT_OUTPUT(context, "y", 1, -1, -2);
    ASSERT_OUTPUT(context, "z", 1, 1);
    ck_assert(runs_of[MIAI_OP_REDUCE_SUM] == 1 && runs_of[MIAI_OP_NEG] == 1 && runs_of[MIAI_OP_CONCAT] == 0);
    ASSERT_OK(miai_run(context, &negative, 1, &error), error);
    ASSERT_OUTPUT(context, "y", -1, -2, 2, -1, -2, 2);
    ASSERT_OUTPUT(context, "z", 1, 2);
    ck_assert(runs_of[MIAI_OP_REDUCE_SUM] == 2 && runs_of[MIAI_OP_NEG] == 1 && runs_of[MIAI_OP_CONCAT] == 1);
    miai_context_free(context);
}
END_TEST

START_TEST(the_backend_computes_on_an_input_that_is_also_a_size) {
    miai_error error = {0};
    miai_context *context = open_counting(sized_by_data);
    ASSERT_OK(miai_run(context, &(miai_tensor){"rows", MIAI_I64, 1, {1}, (const int64_t[]){2}}, 1, &error), error);
    ASSERT_OUTPUT(context, "y", -2, -2);
    ck_assert_uint_eq(runs_of[MIAI_OP_NEG], 1);
    miai_context_free(context);
}
END_TEST

START_TEST(stages_of_unwanted_outputs_do_not_run) {
    miai_error error = {0};
    miai_context *context = open_counting(branching);
    ASSERT_OK(miai_context_select_outputs(context, (const char *[]){"z"}, 1, &error), error);
    ASSERT_OK(miai_run(context, &positive, 1, &error), error);
    ASSERT_OUTPUT(context, "z", 1, 1);
    ck_assert(!miai_output(context, "y") && runs_of[MIAI_OP_NEG] == 0 && runs_of[MIAI_OP_GREATER] == 0);
    ASSERT_OK(miai_context_select_outputs(context, (const char *[]){"y"}, 1, &error), error);
    ASSERT_OK(miai_run(context, &positive, 1, &error), error);
    ASSERT_OUTPUT(context, "y", 1, -1, -2);
    ck_assert(!miai_output(context, "z") && runs_of[MIAI_OP_ABS] == 1);
    miai_context_free(context);
}
END_TEST

START_TEST(what_does_not_change_runs_before_the_loop) {
    miai_error error = {0};
    miai_context *context = open_counting(looping);
    ASSERT_OK(run_trips(context, 3, &error), error);
    ASSERT_OUTPUT(context, "y", 2, 4, 8);
    ASSERT_OUTPUT(context, "z", -1, 1, 2, 0, 2, 4, 1, 3, 6);
    ck_assert(runs_of[MIAI_OP_ABS] == 1 && runs_of[MIAI_OP_ADD] == 3);
    ASSERT_OK(run_trips(context, -1, &error), error);
    ASSERT_OUTPUT(context, "y", -1, 1, 2);
    ck_assert(miai_output(context, "y")->data != positive.data && miai_output(context, "z")->shape[0] == 0);
    ck_assert_uint_eq(runs_of[MIAI_OP_ABS], 1);
    miai_context_free(context);
}
END_TEST

START_TEST(what_only_a_branch_in_a_loop_needs_runs_at_most_once) {
    miai_error error = {0};
    miai_context *context = open_counting(walking);
    for (int64_t trips = 1; trips <= 3; trips++) {
        ASSERT_OK(run_trips(context, trips, &error), error);
        ck_assert_uint_eq(runs_of[MIAI_OP_ABS], (size_t)trips - 1);
    }
    ASSERT_OUTPUT(context, "y", 10);
    miai_context_free(context);
}
END_TEST

START_TEST(a_slice_that_moves_needs_no_new_plan) {
    miai_context *context = fixture_context(fixture_model(walking), CONFIG("backend", "cpu", "threads", "1"));
    bool is_good = run_trips(context, 2, NULL) == MIAI_OK;
    size_t before = allocations_counted();
    is_good &= run_trips(context, 3, NULL) == MIAI_OK;
    size_t after = allocations_counted();
    ck_assert(is_good && after == before);
    ASSERT_OUTPUT(context, "y", 10);
    miai_context_free(context);
}
END_TEST

static bool after_five_additions(void *user) {
    (void)user;
    return runs_of[MIAI_OP_ADD] >= 5;
}

START_TEST(a_loop_can_be_cancelled) {
    miai_error error = {0};
    miai_context *context = open_counting(looping);
    miai_context_set_cancel(context, after_five_additions, NULL);
    ck_assert_int_eq(run_trips(context, 1000, &error), MIAI_ERROR_CANCELLED);
    ck_assert(runs_of[MIAI_OP_ADD] == 5 && !miai_output(context, "y"));
    miai_context_set_cancel(context, NULL, NULL);
    ASSERT_OK(run_trips(context, 1, &error), error);
    ASSERT_OUTPUT(context, "y", 0, 2, 4);
    miai_context_free(context);
}
END_TEST

START_TEST(a_warm_run_allocates_nothing) {
    miai_context *branches = fixture_context(fixture_model(branching), CONFIG("backend", "cpu", "threads", "1"));
    miai_context *loop = fixture_context(fixture_model(looping), CONFIG("backend", "cpu", "threads", "1"));
    size_t counted[4];
    bool is_good = true;
    for (size_t i = 0; i < 4; i++) {
        is_good &=
            miai_run(branches, &positive, 1, NULL) == MIAI_OK && miai_run(branches, &negative, 1, NULL) == MIAI_OK;
        is_good &= run_trips(loop, _i, NULL) == MIAI_OK;
        counted[i] = allocations_counted();
    }
    ck_assert(is_good);
    ck_assert_uint_eq(counted[3], counted[0]);
    miai_context_free(branches);
    miai_context_free(loop);
}
END_TEST

START_TEST(prepare_plans_both_branches) {
    miai_error error = {0};
    miai_context *context = fixture_context(fixture_model(branching), CONFIG("backend", "cpu", "threads", "1"));
    ASSERT_OK(miai_context_select_outputs(context, (const char *[]){"y"}, 1, &error), error);
    ASSERT_OK(miai_context_prepare(context, 3, NULL, 0, &error), error);
    size_t before = allocations_counted();
    bool is_good = miai_run(context, &positive, 1, NULL) == MIAI_OK && miai_run(context, &negative, 1, NULL) == MIAI_OK;
    size_t after = allocations_counted();
    ck_assert(is_good && after == before);
    ASSERT_OUTPUT(context, "y", -1, -2, 2, -1, -2, 2);
    miai_context_free(context);
}
END_TEST

static float allocated[2][16];
static int64_t asked_lengths[2];

static void *allocate_output(void *user, size_t index, const miai_tensor *output) {
    (void)user;
    asked_lengths[index] += output->shape[0];
    return allocated[index];
}

START_TEST(the_allocator_is_asked_once_when_the_shape_is_known) {
    miai_error error = {0};
    miai_context *context = open_counting(_i ? looping : branching);
    memset(asked_lengths, 0, sizeof asked_lengths);
    miai_context_set_output_allocator(context, allocate_output, NULL);
    ASSERT_OK(_i ? run_trips(context, 2, &error) : miai_run(context, &negative, 1, &error), error);
    ck_assert(asked_lengths[0] == (_i ? 3 : 6) && asked_lengths[1] == (_i ? 6 : 2));
    ck_assert(miai_output(context, "y")->data == allocated[0] && miai_output(context, "z")->data == allocated[1]);
    ck_assert(allocated[0][2] == (_i ? 6.0F : 2.0F) && allocated[1][1] == (_i ? 1.0F : 2.0F));
    miai_context_free(context);
}
END_TEST

START_TEST(an_output_may_be_bound_to_an_input_that_later_stages_read) {
    miai_error error = {0};
    float memory[] = {-1, 1, 2};
    miai_tensor x = {"x", MIAI_F32, 1, {3}, memory};
    miai_context *context = open_counting(branching);
    ASSERT_OK(miai_context_bind_output(context, "y", memory, sizeof memory, &error), error);
    ASSERT_OK(miai_run(context, &x, 1, &error), error);
    ck_assert(memory[0] == 1 && memory[1] == -1 && memory[2] == -2);
    ASSERT_OUTPUT(context, "z", 1, 1);
    ck_assert_int_eq(miai_run(context, &x, 1, &error), MIAI_ERROR_USAGE);
    ASSERT_CONTAINS(error.message, "is f32[6] and takes 24 bytes, but it is bound to only 12");
    miai_context_free(context);
}
END_TEST

START_TEST(the_batcher_refuses_stages) {
    miai_error error = {0};
    miai_session *session = fixture_session(fixture_model(branching), CONFIG("backend", "cpu"));
    ck_assert_ptr_null(miai_batcher_new(&session, 1, NULL, &error));
    ASSERT_CONTAINS(error.message, "requests cannot share a batch");
    miai_session_free(session);
}
END_TEST

UNIT_SUITE(stages) {
    tcase_add_test(tests, the_backend_computes_the_condition_and_only_the_taken_branch);
    tcase_add_test(tests, the_backend_computes_on_an_input_that_is_also_a_size);
    tcase_add_test(tests, stages_of_unwanted_outputs_do_not_run);
    tcase_add_test(tests, what_does_not_change_runs_before_the_loop);
    tcase_add_test(tests, what_only_a_branch_in_a_loop_needs_runs_at_most_once);
    tcase_add_test(tests, a_slice_that_moves_needs_no_new_plan);
    tcase_add_test(tests, a_loop_can_be_cancelled);
    tcase_add_loop_test(tests, a_warm_run_allocates_nothing, 0, 5);
    tcase_add_test(tests, prepare_plans_both_branches);
    tcase_add_loop_test(tests, the_allocator_is_asked_once_when_the_shape_is_known, 0, 2);
    tcase_add_test(tests, an_output_may_be_bound_to_an_input_that_later_stages_read);
    tcase_add_test(tests, the_batcher_refuses_stages);
}
