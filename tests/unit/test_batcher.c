/* The batcher. A held device or a held callback decides what is queued, so no test depends on timing. */
#include "allocations.h"
#include "mock_device.h"

#include <math.h>
#include <miai/batcher.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>

#define CALLS 8
#define OPTIONS(...) (&(miai_batcher_options){.size = MIAI_BATCHER_OPTIONS_SIZE, __VA_ARGS__})

/* clang-format off */
static const char strict_model[] = JSON({
    "miai": 1,
    "inputs": [{"name": "x", "dtype": "f32", "shape": ["batch", "width"]}],
    "constants": {"bound": {"dtype": "f32", "shape": [], "values": [1000]}},
    "nodes": [{"op": "Neg", "inputs": ["x"], "outputs": ["y"]},
              {"op": "Abs", "inputs": ["x"], "outputs": ["size"]},
              {"op": "ReduceSum", "inputs": ["x"], "outputs": ["total"], "attrs": {"axes": [0], "keepdims": 0}},
              {"op": "Less", "inputs": ["x", "bound"], "outputs": ["small"]}],
    "requires": [{"tensor": "small", "message": "x is too large"}],
    "outputs": ["size", "total", "y"],
    "metadata": {"miai": {"finite_outputs": ["y"]}}});

static const char pair_model[] = JSON({
    "miai": 1,
    "inputs": [{"name": "a", "dtype": "u8", "shape": ["n", 3]}, {"name": "b", "dtype": "i64", "shape": ["n"]}],
    "nodes": [{"op": "BitwiseNot", "inputs": ["a"], "outputs": ["not_a"]},
              {"op": "Add", "inputs": ["b", "b"], "outputs": ["twice_b"]}],
    "outputs": ["not_a", "twice_b"]});
/* clang-format on */

static const char *const only_y[] = {"y"};

/* A request with its input, whose elements count up from a first value. */
typedef struct call {
    miai_request *request;
    miai_batcher *batcher;
    float data[12];
    miai_tensor input;
    int answers;
    int wrong;
} call;

/* Frees the session. */
static miai_batcher *batcher_on(miai_session *session, const miai_batcher_options *options, call calls[CALLS]) {
    miai_error error = {0};
    miai_batcher *batcher = miai_batcher_new(&session, 1, options, &error);
    ASSERT_MADE(batcher, error);
    miai_session_free(session);
    for (int i = 0; i < CALLS; i++) {
        calls[i] = (call){.request = miai_request_new(batcher, &error), .batcher = batcher};
        ASSERT_MADE(calls[i].request, error);
    }
    return batcher;
}

static miai_batcher *strict_batcher(size_t in_flight, call calls[CALLS]) {
    return batcher_on(fixture_session(fixture_model(strict_model), CONFIG("backend", "auto", "threads", "2")),
                      OPTIONS(.batches_in_flight = in_flight, .outputs = only_y, .output_count = 1), calls);
}

static void free_all(miai_batcher *batcher, call calls[CALLS]) {
    miai_batcher_free(batcher);
    for (int i = 0; i < CALLS; i++) {
        miai_request_free(calls[i].request);
    }
}

static const miai_tensor *fill(call *c, float first, int rows, int width) {
    for (int i = 0; i < rows * width; i++) {
        c->data[i] = first + (float)i;
    }
    c->input = (miai_tensor){"x", MIAI_F32, 2, {rows, width}, c->data};
    return &c->input;
}

static void send(call *c, float first, int rows, int width, miai_answer_fn answer) {
    miai_error error = {0};
    ASSERT_OK(miai_request_submit(c->request, fill(c, first, rows, width), 1, answer, c, &error), error);
}

static bool is_negated(const call *c) {
    const miai_tensor *y = miai_request_output(c->request, "y");
    bool right = y && y->rank == 2 && y->shape[0] == c->input.shape[0] && y->shape[1] == c->input.shape[1];
    for (size_t i = 0; right && i < miai_shape_count(2, y->shape); i++) {
        right = ((const float *)y->data)[i] == -c->data[i];
    }
    return right;
}

static void expect_answers(const call *calls, int count) {
    for (int i = 0; i < count; i++) {
        miai_error error = {0};
        ASSERT_OK(miai_request_wait(calls[i].request, &error), error);
        ck_assert(is_negated(&calls[i]) && calls[i].wrong == 0);
    }
}

static void expect_failure(miai_status status, const miai_error *error, miai_status wanted, const char *part) {
    ck_assert_int_eq(status, wanted);
    ASSERT_CONTAINS(error->message, part);
}

START_TEST(takes_what_is_queued_oldest_first_by_size_up_to_the_cap) {
    call calls[CALLS];
    miai_batcher *batcher = batcher_on(mock_session(MIAI_DEVICE_HOST), OPTIONS(.largest_batch = 3), calls);
    static const int sizes[CALLS][2] = {{1, 2}, {1, 2}, {1, 3}, {1, 2}, {2, 2}, {1, 3}, {1, 2}, {1, 2}};
    for (int i = 0; i < CALLS; i++) {
        send(&calls[i], (float)(10 * i), sizes[i][0], sizes[i][1], NULL);
        mock_await_runs(1);
    }
    ck_assert_ptr_null(miai_request_output(calls[0].request, "y"));
    mock_release();
    expect_answers(calls, CALLS);
    ck_assert_str_eq(mock_history(), "[0][10 30 60][20 50][40 42 70]");
    uint64_t batches = 0;
    uint64_t rows = 0;
    miai_batcher_counts(batcher, &batches, &rows);
    ck_assert(batches == 4 && rows == 9);
    free_all(batcher, calls);
}
END_TEST

/* One GPU, or two host devices. */
START_TEST(keeps_two_batches_in_flight) {
    miai_error error = {0};
    miai_session *sessions[] = {mock_session(_i ? MIAI_DEVICE_HOST : MIAI_DEVICE_DISCRETE_GPU),
                                mock_session(MIAI_DEVICE_HOST)};
    miai_batcher *batcher = miai_batcher_new(sessions, 1 + (size_t)_i, NULL, &error);
    miai_session_free(sessions[0]);
    miai_session_free(sessions[1]);
    call calls[CALLS] = {0};
    for (int i = 0; i < 5; i++) {
        calls[i].request = miai_request_new(batcher, &error);
        send(&calls[i], (float)i, 1, 2, NULL);
        mock_await_runs(i ? 2 : 1);
    }
    ck_assert_str_eq(mock_history(), "[0][1]");
    mock_release();
    miai_batcher_free(batcher);
    ck_assert_str_eq(mock_history(), "[0][1][2 3 4]");
    expect_answers(calls, 5);
    ck_assert_str_eq(miai_request_output(calls[0].request, "y")->name, "y");
    ck_assert_str_eq(miai_request_output(calls[1].request, "y")->name, "y");
    free_all(NULL, calls);
}
END_TEST

START_TEST(a_failing_device_fails_its_batch_once) {
    call calls[CALLS];
    miai_batcher *batcher = batcher_on(mock_session(MIAI_DEVICE_HOST), NULL, calls);
    send(&calls[0], 1, 1, 1, NULL);
    mock_await_runs(1);
    send(&calls[1], 666, 1, 1, NULL);
    send(&calls[2], 2, 1, 1, NULL);
    mock_release();
    for (int i = 1; i < 3; i++) {
        miai_error error = {0};
        expect_failure(miai_request_wait(calls[i].request, &error), &error, MIAI_ERROR_BACKEND, "mock");
    }
    send(&calls[1], 3, 1, 1, NULL);
    expect_answers(calls, 2);
    ck_assert_str_eq(mock_history(), "[1][666 2][3]");
    free_all(batcher, calls);
}
END_TEST

/* The lane is busy with this callback, so all that it submits makes one batch. */
static void submit_the_others(void *user, miai_request *request, const miai_error *failure) {
    (void)request, (void)failure;
    call *calls = user;
    for (int i = 1; i < CALLS; i++) {
        calls->wrong += miai_request_submit(calls[i].request, &calls[i].input, 1, NULL, NULL, NULL) != MIAI_OK;
    }
}

static void run_as_one_batch(call calls[CALLS]) {
    send(calls, 0, 1, 2, submit_the_others);
    expect_answers(calls, 1);
}

START_TEST(traces_a_failure_to_its_rows) {
    call calls[CALLS];
    miai_batcher *batcher = strict_batcher(1, calls);
    int too_large = 1 + _i;
    int infinite = 1 + (_i + 3) % (CALLS - 1);
    for (int i = 1; i < CALLS; i++) {
        fill(&calls[i], (float)(10 * i), 2, 2);
    }
    calls[too_large].data[0] = 5000;
    calls[infinite].data[3] = -INFINITY;
    run_as_one_batch(calls);
    for (int i = 1; i < CALLS; i++) {
        miai_error error = {0};
        miai_status status = miai_request_wait(calls[i].request, &error);
        if (i == too_large) {
            expect_failure(status, &error, MIAI_ERROR_INPUT, "x is too large");
        } else if (i == infinite) {
            expect_failure(status, &error, MIAI_ERROR_NOT_FINITE, "\"y\" is infinite at [1, 1]");
        }
        ck_assert(is_negated(&calls[i]) == (i != too_large && i != infinite));
        ck_assert_ptr_null(miai_request_output(calls[i].request, "size"));
    }
    free_all(batcher, calls);
}
END_TEST

START_TEST(joins_and_splits_several_tensors) {
    call calls[CALLS];
    miai_batcher *batcher = batcher_on(fixture_session(fixture_model(pair_model), NULL), NULL, calls);
    uint8_t a[CALLS][3] = {0};
    int64_t b[CALLS];
    for (int i = 0; i < CALLS; i++) {
        b[i] = a[i][2] = (uint8_t)(i + 1);
        miai_tensor inputs[] = {{"b", MIAI_I64, 1, {1}, &b[i]}, {"a", MIAI_U8, 2, {1, 3}, a[i]}};
        ck_assert_int_eq(miai_request_submit(calls[i].request, inputs, 2, NULL, NULL, NULL), MIAI_OK);
    }
    miai_batcher_close(batcher);
    for (int i = 0; i < CALLS; i++) {
        ck_assert_int_eq(((const uint8_t *)miai_request_output(calls[i].request, "not_a")->data)[2], 254 - i);
        ck_assert_int_eq(*(const int64_t *)miai_request_output(calls[i].request, "twice_b")->data, 2 * i + 2);
    }
    free_all(batcher, calls);
}
END_TEST

START_TEST(refuses_a_bad_request_at_once) {
    call calls[CALLS];
    miai_batcher *batcher = batcher_on(mock_session(MIAI_DEVICE_HOST), OPTIONS(.largest_batch = 2), calls);
    miai_request *request = calls->request;
    miai_error error = {0};
    expect_failure(miai_request_wait(request, &error), &error, MIAI_ERROR_USAGE, "has not been submitted");
    expect_failure(miai_request_run(request, fill(calls, 0, 3, 1), 1, &error), &error, MIAI_ERROR_INPUT, "3 rows");
    expect_failure(miai_request_run(request, fill(calls, 0, 0, 1), 1, &error), &error, MIAI_ERROR_INPUT, "0 rows");
    expect_failure(miai_request_run(request, NULL, 0, &error), &error, MIAI_ERROR_INPUT, "is missing");
    miai_tensor input = {"x", MIAI_F32, 2, {1, 1}, NULL};
    expect_failure(miai_request_run(request, &input, 1, &error), &error, MIAI_ERROR_USAGE, "has no data");
    input.rank = 1;
    expect_failure(miai_request_run(request, &input, 1, &error), &error, MIAI_ERROR_INPUT, "the model takes");
    send(calls, 7, 1, 1, NULL);
    expect_failure(miai_request_run(request, &calls->input, 1, &error), &error, MIAI_ERROR_USAGE, "already submitted");
    mock_release();
    expect_answers(calls, 1);
    ck_assert_str_eq(mock_history(), "[7]");
    free_all(batcher, calls);
}
END_TEST

static void expect_no_batcher(miai_session *const *sessions, size_t count, const miai_batcher_options *options,
                              const char *part) {
    miai_error error = {0};
    miai_batcher *batcher = miai_batcher_new(sessions, count, options, &error);
    ck_assert_ptr_null(batcher);
    ck_assert_int_ne(miai_request_run(miai_request_new(batcher, &error), NULL, 0, &error), MIAI_OK);
    ASSERT_CONTAINS(error.message, part);
}

START_TEST(refuses_what_it_cannot_batch) {
    miai_session *sessions[] = {fixture_session(fixture_model(strict_model), NULL),
                                fixture_session(fixture_model(pair_model), NULL), NULL};
    expect_no_batcher(sessions, 1, NULL, "output 'total' is f32[width], but batching needs");
    expect_no_batcher(sessions, 2, OPTIONS(.outputs = only_y, .output_count = 1), "differ from those of the first");
    expect_no_batcher(sessions + 1, 1, OPTIONS(.outputs = only_y, .output_count = 1), "no output 'y'");
    expect_no_batcher(sessions, 0, NULL, "at least one session");
    expect_no_batcher(sessions, 3, NULL, "session is NULL");
    expect_no_batcher(sessions, 1, &(miai_batcher_options){0}, "MIAI_BATCHER_OPTIONS_SIZE");
    expect_no_batcher(sessions, 1, OPTIONS(.largest_batch = 4097), "limit of 4096");
    expect_no_batcher(sessions, 2, OPTIONS(.batches_in_flight = SIZE_MAX), "limit of 1024");
    miai_session_free(sessions[0]);
    miai_session_free(sessions[1]);
    static const char *const shapes[] = {"[]", "[1, 3]", "[3, \"n\"]", "[\"n\", \"n\"]"};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        char manifest[256];
        (void)snprintf(manifest, sizeof manifest,
                       "{\"miai\": 1, \"inputs\": [{\"name\": \"x\", \"dtype\": \"f32\", \"shape\": %s}], \"nodes\": "
                       "[{\"op\": \"Neg\", \"inputs\": [\"x\"], \"outputs\": [\"y\"]}], \"outputs\": [\"y\"]}",
                       shapes[i]);
        miai_session *session = fixture_session(fixture_model(manifest), NULL);
        expect_no_batcher(&session, 1, NULL, "input 'x' is f32[");
        miai_session_free(session);
    }
}
END_TEST

#ifdef HAVE_CPU_BACKEND
START_TEST(a_warm_request_allocates_nothing) {
    call calls[CALLS];
    miai_batcher *batcher = strict_batcher(1, calls);
    miai_error error = {0};
    for (int width = 2; width <= 3; width++) {
        ASSERT_OK(miai_batcher_prepare(batcher, &(miai_dim){"width", width}, 1, &error), error);
    }
    for (int i = 0; i < CALLS; i++) {
        ASSERT_OK(miai_request_run(calls[i].request, fill(&calls[i], 1, 1 + i % 3, 2 + i % 2), 1, &error), error);
    }
    size_t before = allocations_counted();
    bool right = miai_request_submit(calls->request, &calls->input, 1, submit_the_others, calls, NULL) == MIAI_OK;
    for (int i = 0; i < CALLS; i++) {
        right = miai_request_wait(calls[i].request, NULL) == MIAI_OK && is_negated(&calls[i]) && right;
    }
    size_t after = allocations_counted();
    ck_assert(right && after == before);
    free_all(batcher, calls);
}
END_TEST
#endif

static void go_on_to_fifty(void *user, miai_request *request, const miai_error *failure) {
    call *c = user;
    c->wrong += failure || !is_negated(c) || miai_request_wait(request, NULL) != MIAI_ERROR_USAGE ||
                miai_request_run(request, &c->input, 1, NULL) != MIAI_ERROR_USAGE;
    if (++c->answers < 50) {
        (void)miai_request_submit(request, fill(c, (float)c->answers, 1, 2), 1, go_on_to_fifty, c, NULL);
    }
}

START_TEST(a_callback_may_submit_again_but_not_wait) {
    call calls[CALLS];
    miai_batcher *batcher = strict_batcher(2, calls);
    for (int i = 0; i < CALLS; i++) {
        send(&calls[i], 0, 1, 2, go_on_to_fifty);
    }
    expect_answers(calls, CALLS);
    for (int i = 0; i < CALLS; i++) {
        ck_assert_int_eq(calls[i].answers, 50);
    }
    free_all(batcher, calls);
}
END_TEST

static void go_on_for_ever(void *user, miai_request *request, const miai_error *failure) {
    (void)failure;
    (void)miai_request_submit(request, &((call *)user)->input, 1, go_on_for_ever, user, NULL);
}

START_TEST(freeing_or_closing_ends_a_chain_of_callbacks) {
    call calls[CALLS];
    miai_batcher *batcher = strict_batcher(2, calls);
    send(&calls[0], 0, 1, 2, go_on_for_ever);
    send(&calls[1], 0, 1, 2, go_on_for_ever);
    miai_request_free(calls[0].request);
    calls[0].request = NULL;
    miai_batcher_close(batcher);
    miai_error error = {0};
    expect_failure(miai_request_wait(calls[1].request, &error), &error, MIAI_ERROR_CLOSED, "the batcher is closed");
    free_all(batcher, calls);
}
END_TEST

static void free_everything(void *user, miai_request *request, const miai_error *failure) {
    (void)failure;
    call *calls = user;
    miai_request_free(request);
    miai_request_free(calls[1].request);
    miai_batcher_free(calls->batcher);
}

START_TEST(a_callback_may_free_requests_and_the_batcher) {
    static call calls[CALLS]; /* the batcher's thread ends by itself, some time after the last answer */
    batcher_on(mock_session(MIAI_DEVICE_HOST), OPTIONS(.largest_batch = 1), calls);
    for (int i = 0; i < CALLS; i++) {
        send(&calls[i], (float)i, 1, 2, i ? NULL : free_everything);
    }
    mock_release();
    expect_answers(calls + 2, CALLS - 2);
    for (int i = 2; i < CALLS; i++) {
        ck_assert_int_eq(miai_request_run(calls[i].request, &calls[i].input, 1, NULL), MIAI_ERROR_CLOSED);
        miai_request_free(calls[i].request);
    }
}
END_TEST

static atomic_int all_answers;

static void *run_until_closed(void *user) {
    call *c = user;
    miai_error error;
    for (int n = 0; miai_request_run(c->request, fill(c, c->data[11] + (float)(n % 50), 1, 1 + n % 3), 1, &error) == 0;
         n++) {
        c->wrong += !is_negated(c);
        all_answers++;
    }
    c->wrong += error.status != MIAI_ERROR_CLOSED;
    return NULL;
}

START_TEST(threads_that_race_with_the_close_are_answered_or_refused) {
    call calls[CALLS];
    miai_batcher *batcher = strict_batcher(1 + (size_t)_i % 2, calls);
    pthread_t threads[CALLS];
    for (int i = 0; i < CALLS; i++) {
        calls[i].data[11] = (float)(100 * i);
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run_until_closed, &calls[i]), 0);
    }
    if (_i > 1) {
        ck_assert_int_eq(miai_batcher_prepare(batcher, NULL, 0, NULL), MIAI_OK);
    }
    while (all_answers < 100 * _i) {
        sched_yield();
    }
    miai_batcher_close(batcher);
    uint64_t rows = 0;
    miai_batcher_counts(batcher, NULL, &rows);
    miai_batcher_free(batcher);
    for (int i = 0; i < CALLS; i++) {
        pthread_join(threads[i], NULL);
        ck_assert_int_eq(calls[i].wrong, 0);
    }
    ck_assert_uint_eq(rows, (uint64_t)all_answers);
    free_all(NULL, calls);
}
END_TEST

UNIT_SUITE(batcher) {
    tcase_add_test(tests, takes_what_is_queued_oldest_first_by_size_up_to_the_cap);
    tcase_add_loop_test(tests, keeps_two_batches_in_flight, 0, 2);
    tcase_add_test(tests, a_failing_device_fails_its_batch_once);
    tcase_add_loop_test(tests, traces_a_failure_to_its_rows, 0, CALLS - 1);
    tcase_add_test(tests, joins_and_splits_several_tensors);
    tcase_add_test(tests, refuses_a_bad_request_at_once);
    tcase_add_test(tests, refuses_what_it_cannot_batch);
#ifdef HAVE_CPU_BACKEND
    tcase_add_test(tests, a_warm_request_allocates_nothing);
#endif
    tcase_add_test(tests, a_callback_may_submit_again_but_not_wait);
    tcase_add_test(tests, freeing_or_closing_ends_a_chain_of_callbacks);
    tcase_add_test(tests, a_callback_may_free_requests_and_the_batcher);
    tcase_add_loop_test(tests, threads_that_race_with_the_close_are_answered_or_refused, 0, 6);
}
