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
#define MANY_THREADS 37
#define MANY_CALLERS 20 /* more than a pool has boards */
#define MOST_TASKS 9
#define MOST_ROWS 3

static void on_threads(int count, void *(*work)(void *), void *user) {
    pthread_t threads[MANY_CALLERS];
    for (int i = 0; i < count; i++) {
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work, user), 0);
    }
    for (int i = 0; i < count; i++) {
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
    on_threads(THREADS, run_jobs, pool);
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

static void note_worker(void *calls, size_t worker) {
    ((int *)calls)[worker]++;
    sched_yield();
}

static void *call_workers(void *pool) {
    bool right = true;
    for (size_t count = 1; right && count <= MANY_THREADS + 1; count++) {
        int calls[MANY_THREADS + 1] = {0};
        pool_count_run(pool, 1);
        pool_run_workers(pool, count, note_worker, calls);
        pool_count_run(pool, -1);
        right = calls[0] == 1;
        for (size_t worker = 1; worker <= MANY_THREADS; worker++) {
            right = right && calls[worker] <= (worker < count && worker < MANY_THREADS);
        }
    }
    return right ? NULL : "a worker was called twice, or beyond the count";
}

START_TEST(each_worker_is_called_at_most_once) {
    miai_pool *pool = miai_pool_new(MANY_THREADS, NULL);
    on_threads(MANY_CALLERS, call_workers, pool);
    miai_pool_free(pool);
}
END_TEST

static void wait_for_all(atomic_int *arrived, int count) {
    for (++*arrived; *arrived < count;) {
        sched_yield();
    }
}

static void meet_many(void *arrived, size_t worker) {
    (void)worker;
    wait_for_all(arrived, MANY_THREADS);
}

START_TEST(workers_wake_each_other) {
    miai_pool *pool = miai_pool_new(MANY_THREADS, NULL);
    for (int round = 0; round < 3; round++) {
        sleep_milliseconds(30);
        atomic_int arrived = 0;
        pool_run_workers(pool, MANY_THREADS, meet_many, &arrived);
        ck_assert_int_eq(arrived, MANY_THREADS);
    }
    miai_pool_free(pool);
}
END_TEST

/* ---- A backend whose run ends only once the tasks of two runs are all in progress ---- */

static struct {
    const miai_host *host;
    int tasks_per_run;
    atomic_int runs, tasks;
} pair;

static miai_status pair_open(const miai_host *host, const miai_open_args *args, miai_opened *opened,
                             miai_error *error) {
    (void)args, (void)opened, (void)error;
    pair.host = host;
    return MIAI_OK;
}

static bool pair_supports(void *device, const miai_node *node) {
    (void)device, (void)node;
    return true;
}

static void pair_task(void *user, size_t task, size_t worker) {
    (void)user, (void)task, (void)worker;
    wait_for_all(&pair.tasks, 2 * pair.tasks_per_run);
}

static void pair_alone(void *user, size_t task, size_t worker) {
    if (task == 0) {
        pair_task(user, task, worker);
    }
}

static miai_status pair_run(void *device, const miai_node *node, const void *const *inputs, void *output,
                            miai_error *error) {
    (void)device, (void)node, (void)inputs, (void)output, (void)error;
    wait_for_all(&pair.runs, 2);
    if (pair.tasks_per_run == 1) {
        pair.host->parallel_for(pair.host, 2, pair_alone, NULL);
    } else {
        pair.host->parallel_for(pair.host, (size_t)pair.tasks_per_run, pair_task, NULL);
    }
    return MIAI_OK;
}

static void *run_once(void *session) {
    miai_context *context = miai_context_new(session, NULL);
    miai_status status = miai_run(context, &(miai_tensor){"x", MIAI_F32, 1, {1}, &(float){0}}, 1, NULL);
    miai_context_free(context);
    return status == MIAI_OK ? NULL : "the run failed";
}

/* Each run gets half of the pool's threads, its caller included. */
START_TEST(two_contexts_compute_at_once) {
    static const miai_backend table = {MIAI_BACKEND_HEADER, .name = "pair", .open = pair_open,
                                       .supports = pair_supports, .run_node = pair_run};
    static const char *const threads[] = {"2", "4", "6"};
    pair.tasks_per_run = _i + 1;
    pair.runs = pair.tasks = 0;
    miai_config *config = CONFIG("threads", threads[_i]);
    ck_assert_int_eq(miai_config_add_backend(config, &table, NULL), MIAI_OK);
    ck_assert_int_eq(miai_config_set(config, "backend", "pair", NULL), MIAI_OK);
    /* clang-format off */
    miai_session *session = fixture_session(fixture_model(JSON({
        "miai": 1,
        "inputs": [{"name": "x", "dtype": "f32", "shape": [1]}],
        "nodes": [{"op": "Neg", "inputs": ["x"], "outputs": ["y"]}],
        "outputs": ["y"]})), config);
    /* clang-format on */
    on_threads(2, run_once, session);
    ck_assert_int_eq(pair.tasks, 2 * pair.tasks_per_run);
    miai_session_free(session);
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
    on_threads(THREADS, load_and_use, config);
    miai_session *session = fixture_session(load_connect4(), config);
    on_threads(THREADS, use_session, session);
    miai_session_free(session);
}
END_TEST

UNIT_SUITE(threads) {
    tcase_add_loop_test(tests, each_task_runs_once_whoever_calls, 1, THREADS + 1);
    tcase_add_test(tests, sleeping_threads_are_woken);
    tcase_add_test(tests, each_worker_is_called_at_most_once);
    tcase_add_test(tests, workers_wake_each_other);
    tcase_add_loop_test(tests, two_contexts_compute_at_once, 0, 3);
    tcase_add_test(tests, an_idle_session_and_batcher_use_no_processor);
    tcase_add_test(tests, threads_share_a_session_or_load_their_own_on_one_pool);
}
