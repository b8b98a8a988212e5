/* Outputs as later inputs. tests/onnxruntime/test_fed_back_outputs.py runs a decoder on real backends. */
#include "allocations.h"
#include "fixtures.h"

#include "core/runtime/context.h"

#include <stdlib.h>

/* clang-format off */
static const char growing[] = JSON({
    "miai": 1,
    "inputs": [{"name": "x", "dtype": "f32", "shape": [1]}, {"name": "past", "dtype": "f32", "shape": ["length"]}],
    "nodes": [{"op": "Concat", "inputs": ["past", "x"], "outputs": ["present"], "attrs": {"axis": 0}},
              {"op": "Identity", "inputs": ["present"], "outputs": ["again"]}],
    "outputs": ["present", "again"]});
static const char reversing[] = JSON({
    "miai": 1,
    "inputs": [{"name": "state", "dtype": "f32", "shape": ["batch", 3]}],
    "nodes": [{"op": "Slice", "inputs": ["state"], "outputs": ["next"],
               "attrs": {"starts": [2], "ends": [-4], "axes": [1], "steps": [-1]}}],
    "outputs": ["next"]});
static const char reversing_in_stages[] = JSON({
    "miai": 1,
    "inputs": [{"name": "state", "dtype": "f32", "shape": ["batch", 3]}],
    "nodes": [{"op": "ReduceMax", "inputs": ["state"], "outputs": ["top"], "attrs": {"keepdims": 0}},
              {"op": "Equal", "inputs": ["top", "top"], "outputs": ["is_number"]},
              {"op": "Slice", "inputs": ["state"], "outputs": ["reversed"],
               "attrs": {"starts": [2], "ends": [-4], "axes": [1], "steps": [-1]}},
              {"op": "If", "inputs": ["is_number", "reversed", "state"], "outputs": ["next"]}],
    "outputs": ["next"]});
/* clang-format on */

/* ---- A device for one Concat, which counts what it moves ---- */

static size_t uploaded, downloaded, live_tensors;
static bool fails;

static bool supports(void *device, const miai_node *node) {
    (void)device;
    return node->op == MIAI_OP_CONCAT;
}

static miai_status compile(void *device, const miai_graph *part, miai_compiled *compiled, miai_error *error) {
    (void)device, (void)error;
    compiled->program = (void *)part;
    return MIAI_OK;
}

static void release(void *device, void *handle) {
    (void)device, (void)handle;
}

static miai_status submit(void *device, const void *handle, const miai_run_args *args, miai_error *error) {
    (void)device, (void)error;
    const miai_graph *part = handle;
    const miai_node *joined = part->outputs[0];
    char *to = args->output_tensors && args->output_tensors[0] ? args->output_tensors[0] : args->outputs[0];
    downloaded += to == args->outputs[0] ? miai_node_bytes(joined) : 0;
    for (size_t k = 0; k < joined->input_count; k++) {
        size_t i = part->inputs[0] != joined->inputs[k];
        size_t bytes = miai_node_bytes(part->inputs[i]);
        const void *from = args->input_tensors && args->input_tensors[i] ? args->input_tensors[i] : args->inputs[i];
        uploaded += from == args->inputs[i] ? bytes : 0;
        to = (char *)memcpy(to, from, bytes) + bytes;
    }
    return fails ? MIAI_ERROR_BACKEND : MIAI_OK;
}

static miai_status device_new(void *device, size_t bytes, void **tensor, miai_error *error) {
    (void)device, (void)error;
    live_tensors++;
    *tensor = malloc(bytes);
    return MIAI_OK;
}

static miai_status device_read(void *device, void *tensor, size_t bytes, void *to, miai_error *error) {
    (void)device, (void)error;
    downloaded += bytes;
    memcpy(to, tensor, bytes);
    return fails ? MIAI_ERROR_BACKEND : MIAI_OK;
}

static void device_free(void *device, void *tensor) {
    (void)device;
    live_tensors--;
    free(tensor);
}

#define CONCAT_SLOTS .name = "device", .supports = supports, .compile = compile, .release = release, .submit = submit
static const miai_backend keeping = {MIAI_BACKEND_HEADER, CONCAT_SLOTS, .tensor_new = device_new,
                                     .tensor_read = device_read, .tensor_free = device_free};
static const miai_backend forgetting = {MIAI_BACKEND_HEADER, CONCAT_SLOTS};

/* Each run appends its `x` to `cache`. */
static miai_context *appending_context(const miai_backend *device, miai_value *cache) {
    miai_error error = {0};
    miai_config *config = CONFIG("backend", "device");
    ASSERT_OK(miai_config_add_backend(config, device, &error), error);
    miai_context *context = fixture_context(fixture_model(growing), config);
    ASSERT_OK(miai_context_select_outputs(context, (const char *[]){"present"}, 1, &error), error);
    ASSERT_OK(miai_context_bind_input_value(context, "past", cache, &error), error);
    ASSERT_OK(miai_context_bind_output_value(context, "present", cache, &error), error);
    return context;
}

/* From 1 on, the past is the bound value's. */
static miai_status append(miai_context *context, int number, miai_error *error) {
    miai_tensor inputs[] = {{NULL, MIAI_F32, 1, {1}, &(float){(float)number}},
                            {"past", MIAI_F32, 1, {1}, &(float){-1}}};
    return miai_run(context, inputs, number == 0 ? 2 : 1, error);
}

static void assert_counts_up(const miai_tensor *tensor, int64_t count) {
    ck_assert_ptr_nonnull(tensor);
    ck_assert_int_eq(tensor->shape[0], count + 1);
    for (int64_t i = 0; i <= count; i++) {
        ck_assert_float_eq(((const float *)tensor->data)[i], (float)(i - 1));
    }
}

static bool has_values(const float *data, const float *expected, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (data[i] != expected[i]) {
            return false;
        }
    }
    return true;
}

/* ---- Tests ---- */

START_TEST(a_growing_cache_moves_only_when_it_is_read) {
    miai_error error = {0};
    miai_value *cache = miai_value_new(&error);
    miai_context *context = appending_context(_i ? &keeping : &forgetting, cache);
    for (int i = 0; i < 100; i++) {
        ASSERT_OK(append(context, i, &error), error);
    }
    ck_assert_ptr_null(miai_output(context, "present"));
    ck_assert_int_eq(miai_value_describe(cache)->shape[0], 101);
    ck_assert_uint_eq(uploaded, sizeof(float) * (_i ? 101 : 5150));
    ck_assert_uint_eq(downloaded, sizeof(float) * (_i ? 0 : 5150));
    miai_context_free(context);
    assert_counts_up(miai_value_read(cache, &error), 100);
    assert_counts_up(miai_value_read(cache, &error), 100);
    ck_assert_uint_eq(downloaded, sizeof(float) * (_i ? 101 : 5150));
    miai_value_free(cache);
    ck_assert_uint_eq(live_tensors, 0);
}
END_TEST

START_TEST(sessions_take_turns_with_one_value) {
    miai_error error = {0};
    miai_value *cache = miai_value_new(&error);
    miai_context *contexts[] = {appending_context(&keeping, cache), appending_context(&forgetting, cache),
                                appending_context(&keeping, cache)};
    for (int i = 0; i < 12; i++) {
        ASSERT_OK(append(contexts[i % 3], i, &error), error);
    }
    assert_counts_up(miai_value_read(cache, &error), 12);
    miai_value_free(cache);
    for (size_t i = 0; i < 3; i++) {
        miai_context_free(contexts[i]);
    }
    ck_assert_uint_eq(live_tensors, 0);
}
END_TEST

START_TEST(a_failure_leaves_the_value_as_it_was) {
    miai_error error = {0};
    miai_value *cache = miai_value_new(&error);
    miai_context *context = appending_context(&keeping, cache);
    ck_assert_ptr_null(miai_value_describe(cache));
    ck_assert_ptr_null(miai_value_read(cache, &error));
    ck_assert_int_eq(append(context, 1, &error), MIAI_ERROR_INPUT);
    ASSERT_CONTAINS(error.message, "'past'");
    ASSERT_OK(append(context, 0, &error), error);
    fails = true;
    ck_assert_int_eq(append(context, 7, &error), MIAI_ERROR_BACKEND);
    ck_assert_ptr_null(miai_value_read(cache, &error));
    fails = false;
    ASSERT_OK(append(context, 1, &error), error);
    assert_counts_up(miai_value_read(cache, &error), 2);
    ASSERT_OK(append(context, 0, &error), error); /* a listed input beats the bound one */
    assert_counts_up(miai_value_read(cache, &error), 1);

    ck_assert_int_eq(miai_context_bind_input_value(context, "pest", cache, &error), MIAI_ERROR_INPUT);
    ASSERT_CONTAINS(error.message, "did you mean 'past'");
    ASSERT_OK(miai_context_select_outputs(context, NULL, 0, &error), error);
    ASSERT_OK(miai_context_bind_output_value(context, "again", cache, &error), error);
    ck_assert_int_eq(append(context, 1, &error), MIAI_ERROR_USAGE);
    ASSERT_CONTAINS(error.message, "bound to the same value");
    miai_value_free(cache);
    miai_context_free(context);
}
END_TEST

START_TEST(a_second_name_of_a_kept_output_reaches_the_host) {
    miai_error error = {0};
    miai_value *cache = miai_value_new(&error);
    miai_context *context = appending_context(&keeping, cache);
    ASSERT_OK(miai_context_select_outputs(context, NULL, 0, &error), error);
    for (int i = 0; i < 3; i++) {
        ASSERT_OK(append(context, i, &error), error);
        assert_counts_up(miai_output(context, "again"), i + 1);
    }
    miai_value_free(cache);
    miai_context_free(context);
}
END_TEST

/* The model reverses its rows, so a run that wrote over its input would go wrong. It runs whole, in slices and in
 * stages, first through miai_output and then through a value. */
START_TEST(state_goes_round_with_no_allocation) {
    static const float start[] = {1, 2, 3, 4, 5, 6}, reversed[] = {3, 2, 1, 6, 5, 4};
    miai_error error = {0};
    miai_context *context = fixture_context(fixture_model(_i % 3 == 2 ? reversing_in_stages : reversing),
                                            CONFIG("backend", "cpu", "threads", "1"));
    context->session->slice_rows = _i % 3 == 1;
    ck_assert_int_eq(context->staging != NULL, _i % 3 == 2);
    miai_value *value = _i >= 3 ? miai_value_new(&error) : NULL;
    ASSERT_OK(miai_context_bind_input_value(context, "state", value, &error), error);
    ASSERT_OK(miai_context_bind_output_value(context, "next", value, &error), error);
    miai_tensor state = {NULL, MIAI_F32, 2, {2, 3}, start};
    size_t warm = 0;
    for (int i = 0; i < 8; i++) {
        warm = i == 3 ? allocations_counted() : warm;
        miai_status status = miai_run(context, &state, value && i > 0 ? 0 : 1, &error);
        const void *before = state.data;
        state.data =
            status != MIAI_OK ? NULL : (value ? miai_value_read(value, &error) : miai_output(context, "next"))->data;
        if (!state.data || state.data == before || !has_values(state.data, i % 2 ? start : reversed, 6)) {
            ck_abort_msg("run %d went wrong: %s", i, error.message);
        }
    }
    size_t after = allocations_counted();
    ck_assert_uint_eq(after, warm);
    miai_context_free(context);
    miai_value_free(value);
}
END_TEST

START_TEST(a_run_without_memory_for_its_value_can_be_repeated) {
    miai_error error = {0};
    miai_value *cache = miai_value_new(&error);
    miai_context *context = appending_context(&forgetting, cache);
    for (int i = 0; i < 3; i++) {
        miai_status status = MIAI_ERROR_MEMORY;
        for (size_t spared = 0; status == MIAI_ERROR_MEMORY; spared++) {
            allocations_fail(spared, 1);
            status = append(context, i, &error);
            allocations_fail(0, 0);
        }
        ASSERT_OK(status, error);
    }
    assert_counts_up(miai_value_read(cache, &error), 3);
    miai_value_free(cache);
    miai_context_free(context);
}
END_TEST

/* On a device, on the host, in the caller's memory, and there while that is an input too. */
START_TEST(a_reproducible_result_is_canonical_wherever_it_is) {
    miai_error error = {0};
    miai_backend device = _i == 0 ? keeping : forgetting;
    device.arithmetic_version = MIAI_ARITHMETIC_VERSION;
    miai_config *config = CONFIG("backend", "device", "reproducible", "true");
    ASSERT_OK(miai_config_add_backend(config, &device, &error), error);
    miai_context *context = fixture_context(fixture_model(growing), config);
    miai_value *value = miai_value_new(&error);
    const uint32_t odd[] = {0x80000000U, 0xffc00001U};
    uint32_t given[2];
    uint32_t bound[2];
    uint32_t *place = _i == 2 ? bound : given;
    ASSERT_OK(miai_context_select_outputs(context, (const char *[]){"present"}, 1, &error), error);
    ASSERT_OK(_i < 2 ? miai_context_bind_output_value(context, "present", value, &error)
                     : miai_context_bind_output(context, "present", place, sizeof bound, &error),
              error);
    miai_tensor inputs[] = {{"x", MIAI_F32, 1, {1}, given + 1}, {"past", MIAI_F32, 1, {1}, given}};
    for (int run = 0; run < 3; run++) {
        memcpy(given, odd, sizeof given);
        ASSERT_OK(miai_run(context, inputs, 2, &error), error);
        ck_assert(_i != 0 || downloaded == (size_t)run * sizeof given);
        const uint32_t *found = _i < 2 ? miai_value_read(value, &error)->data : place;
        ck_assert_uint_eq(found[0], 0);
        ck_assert_uint_eq(found[1], 0x7fc00000U);
    }
    miai_value_free(value);
    miai_context_free(context);
}
END_TEST

UNIT_SUITE(values) {
    tcase_add_loop_test(tests, a_reproducible_result_is_canonical_wherever_it_is, 0, 4);
    tcase_add_loop_test(tests, a_growing_cache_moves_only_when_it_is_read, 0, 2);
    tcase_add_test(tests, sessions_take_turns_with_one_value);
    tcase_add_test(tests, a_failure_leaves_the_value_as_it_was);
    tcase_add_test(tests, a_second_name_of_a_kept_output_reaches_the_host);
    tcase_add_test(tests, a_run_without_memory_for_its_value_can_be_repeated);
    tcase_add_loop_test(tests, state_goes_round_with_no_allocation, 0, 6);
}
