/* Cancelling a run. test_callers_memory.py does it to a whole network on each backend. */
#include "mock_device.h"

#include "core/runtime/context.h"

/* clang-format off */
static const char three_negations[] = JSON({
    "miai": 1,
    "inputs": [{"name": "x", "dtype": "f32", "shape": ["batch", 1]}],
    "nodes": [{"op": "Neg", "inputs": ["x"], "outputs": ["a"]},
              {"op": "Neg", "inputs": ["a"], "outputs": ["b"]},
              {"op": "Neg", "inputs": ["b"], "outputs": ["y"]}],
    "outputs": ["y"]});
/* clang-format on */

static const miai_tensor three_rows = {"x", MIAI_F32, 2, {3, 1}, (const float[]){1, 2, 3}};
static size_t steps_run;

static bool takes_all(void *device, const miai_node *node) {
    (void)device, (void)node;
    return true;
}

static miai_status count_step(void *device, const miai_node *node, const void *const *inputs, void *output,
                              miai_error *error) {
    (void)device, (void)error;
    memcpy(output, inputs[0], miai_node_bytes(node));
    steps_run++;
    return MIAI_OK;
}

static bool after_steps(void *limit) {
    return steps_run >= *(const size_t *)limit;
}

/* Whole, the batch takes 3 steps, and in slices of one row 9. */
START_TEST(no_step_starts_once_the_run_is_cancelled) {
    static const miai_backend counter = {MIAI_BACKEND_HEADER, .name = "counter", .supports = takes_all,
                                         .run_node = count_step};
    miai_error error = {0};
    miai_config *config = CONFIG("backend", "counter");
    ASSERT_OK(miai_config_add_backend(config, &counter, &error), error);
    miai_context *context = fixture_context(fixture_model(three_negations), config);
    context->session->slice_rows = _i;
    size_t limit = 0;
    miai_context_set_cancel(context, after_steps, &limit);
    for (; limit < (_i ? 9U : 3U); limit++) {
        steps_run = 0;
        ck_assert_int_eq(miai_run(context, &three_rows, 1, &error), MIAI_ERROR_CANCELLED);
        ck_assert_str_eq(error.message, "the run was cancelled");
        ck_assert_uint_eq(steps_run, limit);
        ck_assert_ptr_null(miai_output(context, "y"));
        ck_assert(limit > 0 || !context->current); /* not even a plan was compiled */
    }
    miai_context_set_cancel(context, NULL, NULL);
    ASSERT_OK(miai_run(context, &three_rows, 1, &error), error);
    ck_assert_mem_eq(miai_output(context, "y")->data, three_rows.data, 3 * sizeof(float));
    miai_context_free(context);
}
END_TEST

static bool once_the_device_has_run(void *user) {
    (void)user;
    return mock_history()[0] != '\0';
}

START_TEST(a_backend_that_never_asks_stops_between_slices) {
    miai_session *session = mock_session(MIAI_DEVICE_DISCRETE_GPU);
    miai_context *context = miai_context_new(session, NULL);
    session->slice_rows = 1;
    mock_release();
    miai_context_set_cancel(context, once_the_device_has_run, NULL);
    ck_assert_int_eq(miai_run(context, &three_rows, 1, NULL), MIAI_ERROR_CANCELLED);
    ck_assert_str_eq(mock_history(), "[1]");
    miai_context_free(context);
    miai_session_free(session);
}
END_TEST

START_TEST(a_plugin_does_not_ask_an_older_host) {
    miai_run_args args = {.is_cancelled = after_steps, .cancel_user = &(size_t){0}};
    ck_assert(miai_run_is_cancelled(&(miai_host){.abi_minor = 1}, &args));
    ck_assert(!miai_run_is_cancelled(&(miai_host){.abi_minor = 0}, &args));
}
END_TEST

UNIT_SUITE(cancel) {
    tcase_add_loop_test(tests, no_step_starts_once_the_run_is_cancelled, 0, 2);
    tcase_add_test(tests, a_backend_that_never_asks_stops_between_slices);
    tcase_add_test(tests, a_plugin_does_not_ask_an_older_host);
}
