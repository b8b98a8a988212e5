/* The pool, idle threads, and a real network that many threads load and run at once. */
#include "fixtures.h"

#include "core/base/pool.h"

#include <math.h>
#include <miai/batcher.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define THREADS 4
#define MOST_TASKS 9
#define MOST_ROWS 3

static void on_threads(void *(*work)(void *), void *user) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work, user), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        void *fault = NULL;
        pthread_join(threads[i], &fault);
        ck_assert_msg(!fault, "%s", (const char *)fault);
    }
}

static void sleep_milliseconds(long count) {
    nanosleep(&(struct timespec){.tv_nsec = count * 1000000}, NULL);
}

/* The counters are not atomic, so a missing barrier, or two threads with the same worker number, shows as a race. */
typedef struct tally {
    int by_task[MOST_TASKS];
    size_t by_worker[THREADS];
} tally;

static void count_task(void *user, size_t task, size_t worker) {
    tally *counts = user;
    counts->by_task[task]++;
    counts->by_worker[worker]++;
}

static void *run_jobs(void *pool) {
    for (size_t job = 0; job < 2000; job++) {
        tally counts = {0};
        size_t count = job % (MOST_TASKS + 1);
        pool_run(pool, count, count_task, &counts);
        bool right = counts.by_worker[0] + counts.by_worker[1] + counts.by_worker[2] + counts.by_worker[3] == count;
        for (size_t task = 0; task < MOST_TASKS; task++) {
            right = right && counts.by_task[task] == (task < count);
        }
        if (!right) {
            return "a task did not run exactly once";
        }
    }
    return NULL;
}

START_TEST(each_task_runs_once_whoever_calls) {
    miai_pool *pool = miai_pool_new((size_t)_i, NULL);
    on_threads(run_jobs, pool);
    miai_pool_free(pool);
}
END_TEST

typedef struct meeting {
    atomic_int arrived;
    int finished[THREADS];
} meeting;

/* The job ends only if every worker takes part, and the caller has to sleep until the others are done. */
static void meet(void *user, size_t task, size_t worker) {
    (void)task;
    meeting *place = user;
    for (place->arrived++; place->arrived < THREADS;) {
        sched_yield();
    }
    sleep_milliseconds(worker ? 10 : 0);
    place->finished[worker]++;
}

START_TEST(sleeping_threads_are_woken) {
    miai_pool *pool = miai_pool_new(THREADS, NULL);
    for (int round = 0; round < 5; round++) {
        meeting place = {0};
        pool_run(pool, THREADS, meet, &place);
        ck_assert(place.finished[0] == 1 && place.finished[1] == 1 && place.finished[2] == 1 && place.finished[3] == 1);
        sleep_milliseconds(10);
    }
    miai_pool_free(pool);
}
END_TEST

static miai_model *load_connect4(void) {
    const char *folder = getenv("MIAI_SOURCE_DIR");
    char path[4096];
    (void)snprintf(path, sizeof path, "%s/examples/connect4/connect4.json", folder ? folder : ".");
    return miai_model_load(path, NULL, NULL);
}

static const float empty_boards[MOST_ROWS][3][6][7];

static miai_tensor boards(int64_t rows) {
    return (miai_tensor){"board", MIAI_F32, 4, {rows, 3, 6, 7}, empty_boards};
}

static double process_seconds(void) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
}

/* CPU time, which a busy machine does not raise. One thread that never slept would use thirty times the bound. */
START_TEST(an_idle_session_and_batcher_use_no_processor) {
    miai_error error = {0};
    miai_session *session = fixture_session(load_connect4(), CONFIG("threads", "4"));
    miai_batcher *batcher = miai_batcher_new(&session, 1, NULL, &error);
    miai_request *request = miai_request_new(batcher, &error);
    miai_tensor input = boards(MOST_ROWS);
    ASSERT_OK(miai_request_run(request, &input, 1, &error), error);
    double before = process_seconds();
    sleep_milliseconds(300);
    ck_assert_double_lt(process_seconds() - before, 0.01);
    miai_request_free(request);
    miai_batcher_free(batcher);
    miai_session_free(session);
}
END_TEST

static float expected_policy[7];

static bool policy_is_expected(const miai_context *context, int64_t rows) {
    const miai_tensor *policy = miai_output(context, "policy");
    bool right = policy != NULL;
    for (int64_t i = 0; right && i < rows * 7; i++) {
        right = fabsf(((const float *)policy->data)[i] - expected_policy[i % 7]) < 1e-4F;
    }
    return right;
}

static void *use_session(void *session) {
    miai_context *context = miai_context_new(session, NULL);
    bool right = true;
    for (int64_t rows = 1; right && rows <= MOST_ROWS; rows++) {
        miai_tensor input = boards(rows);
        right = miai_run(context, &input, 1, NULL) == MIAI_OK && policy_is_expected(context, rows);
    }
    miai_context_free(context);
    return right ? NULL : "the policy is not that of the reference";
}

static void *load_and_use(void *config) {
    miai_model *model = load_connect4();
    miai_session *session = miai_session_new(model, config, NULL);
    miai_model_free(model);
    void *fault = use_session(session);
    miai_session_free(session);
    return fault;
}

START_TEST(threads_share_a_session_or_load_their_own_on_one_pool) {
    miai_context *reference = fixture_context(load_connect4(), CONFIG("backend", "reference"));
    miai_tensor input = boards(1);
    ck_assert_int_eq(miai_run(reference, &input, 1, NULL), MIAI_OK);
    memcpy(expected_policy, miai_output(reference, "policy")->data, sizeof expected_policy);
    miai_context_free(reference);

    miai_config *config = CONFIG("max_cached_plans", "1");
    miai_pool *pool = miai_pool_new(3, NULL);
    miai_config_set_pool(config, pool);
    miai_pool_free(pool);
    on_threads(load_and_use, config);
    miai_session *session = fixture_session(load_connect4(), config);
    on_threads(use_session, session);
    miai_session_free(session);
}
END_TEST

UNIT_SUITE(threads) {
    tcase_add_loop_test(tests, each_task_runs_once_whoever_calls, 1, THREADS + 1);
    tcase_add_test(tests, sleeping_threads_are_woken);
    tcase_add_test(tests, an_idle_session_and_batcher_use_no_processor);
    tcase_add_test(tests, threads_share_a_session_or_load_their_own_on_one_pool);
}
