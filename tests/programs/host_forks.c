/* The scenes of host.c that fork. */
#include "host.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>

#define CHILD_SECONDS 60
#define BUSY_FORKS 40

/* True in the child, which an alarm ends if it hangs. The parent waits for it to end well. */
static bool in_child(void) {
    pid_t child = fork();
    if (child == 0) {
        alarm(CHILD_SECONDS);
        return true;
    }
    int ending = 0;
    REQUIRE(child > 0 && waitpid(child, &ending, 0) == child && ending == 0);
    return false;
}

static void let_workers_sleep(void) {
    nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
}

void fork_while_idle(char **arguments) {
    miai_session *session = open_tripler(config_for(arguments[0]));
    miai_context *context = miai_context_new(session, &error);
    REQUIRE(run_tripler(context, MOST_ROWS));
    for (int runs = 0; runs < 2; runs++) {
        let_workers_sleep();
        if (in_child()) {
            REQUIRE(!runs || (run_tripler(context, MOST_ROWS) && run_tripler(context, 3)));
            let_workers_sleep();
            if (in_child()) {
                REQUIRE(run_tripler(context, 2));
            }
            miai_context_free(context);
            miai_session_free(session);
            _exit(0);
        }
    }
    REQUIRE(run_tripler(context, 3));
    miai_context_free(context);
    miai_session_free(session);
}

static atomic_bool stop;

static void *plan_and_run(void *session) {
    for (int64_t round = 0; !stop; round++) {
        miai_context *context = miai_context_new(session, &error);
        REQUIRE(run_tripler(context, 1 + round % MOST_ROWS));
        miai_context_free(context);
    }
    return NULL;
}

void fork_while_busy(char **arguments) {
    miai_config *config = config_for(arguments[0]);
    REQUIRE(miai_config_set(config, "max_cached_plans", "1", &error) == MIAI_OK);
    miai_session *session = open_tripler(config);
    pthread_t threads[2];
    for (size_t i = 0; i < 2; i++) {
        REQUIRE(pthread_create(&threads[i], NULL, plan_and_run, session) == 0);
    }
    for (int i = 0; i < BUSY_FORKS; i++) {
        if (in_child()) {
            miai_context *context = miai_context_new(session, &error);
            REQUIRE(run_tripler(context, MOST_ROWS) && run_tripler(context, 1) && run_tripler(context, 2));
            miai_context_free(context);
            miai_session_free(session);
            _exit(0);
        }
    }
    stop = true;
    for (size_t i = 0; i < 2; i++) {
        pthread_join(threads[i], NULL);
    }
    miai_session_free(session);
}

/* ---- Backend `gate` takes no node. While the gate is shut, it holds up the plan that asks it. ---- */

static atomic_bool is_shut;
static atomic_bool has_caller;

static bool gate_supports(void *device, const miai_node *node) {
    (void)device, (void)node;
    for (has_caller = is_shut; is_shut;) {
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    return false;
}

static miai_status gate_run(void *device, const miai_node *node, const void *const *inputs, void *output,
                            miai_error *failure) {
    (void)device, (void)node, (void)inputs, (void)output, (void)failure;
    return MIAI_ERROR_BACKEND;
}

static miai_session *open_behind_gate(void) {
    static const miai_backend gate = {MIAI_BACKEND_HEADER, .name = "gate", .supports = gate_supports,
                                      .run_node = gate_run};
    miai_config *config = config_for("gate,cpu");
    REQUIRE(miai_config_add_backend(config, &gate, &error) == MIAI_OK);
    return open_tripler(config);
}

static void await_caller(void) {
    while (!has_caller) {
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
}

static void *run_two_rows(void *context) {
    REQUIRE(run_tripler(context, 2));
    return NULL;
}

void fork_while_compiling(char **arguments) {
    (void)arguments;
    miai_session *session = open_behind_gate();
    miai_context *mine = miai_context_new(session, &error);
    miai_context *other = miai_context_new(session, &error);
    REQUIRE(run_tripler(mine, 1));
    pthread_t thread;
    is_shut = true;
    REQUIRE(pthread_create(&thread, NULL, run_two_rows, other) == 0);
    await_caller();
    if (in_child()) {
        is_shut = false;
        REQUIRE(run_tripler(mine, 1) && run_tripler(mine, 2) && run_tripler(mine, 1));
        miai_context_free(mine);
        miai_context_free(other);
        miai_session_free(session);
        _exit(0);
    }
    is_shut = false;
    pthread_join(thread, NULL);
    miai_context_free(mine);
    miai_context_free(other);
    miai_session_free(session);
}

static void *ask(void *request) {
    miai_tensor input = tripler_input(1);
    REQUIRE(miai_request_run(request, &input, 1, &error) == MIAI_OK);
    return NULL;
}

static void free_requests(miai_request **requests, miai_batcher *batcher) {
    for (size_t i = 0; i < 3; i++) {
        miai_request_free(requests[i]);
    }
    miai_batcher_free(batcher);
}

/* One request is in a batch with a thread waiting for it, one is queued, and one is idle. */
void fork_with_batcher(char **arguments) {
    (void)arguments;
    miai_session *session = open_behind_gate();
    miai_batcher *batcher = miai_batcher_new(&session, 1, NULL, &error);
    miai_request *requests[3];
    for (size_t i = 0; i < 3; i++) {
        REQUIRE(requests[i] = miai_request_new(batcher, &error));
    }
    pthread_t thread;
    is_shut = true;
    REQUIRE(pthread_create(&thread, NULL, ask, requests[0]) == 0);
    await_caller();
    miai_tensor input = tripler_input(1);
    REQUIRE(miai_request_submit(requests[1], &input, 1, NULL, NULL, &error) == MIAI_OK);
    if (in_child()) {
        is_shut = false;
        REQUIRE(miai_request_wait(requests[1], &error) == MIAI_ERROR_CLOSED && strstr(error.message, "forked"));
        REQUIRE(miai_request_run(requests[2], &input, 1, &error) == MIAI_ERROR_CLOSED);
        REQUIRE(miai_batcher_prepare(batcher, NULL, 0, &error) == MIAI_ERROR_CLOSED);
        free_requests(requests, batcher);
        (void)ask(miai_request_new(miai_batcher_new(&session, 1, NULL, &error), &error));
        _exit(0);
    }
    is_shut = false;
    pthread_join(thread, NULL);
    REQUIRE(miai_request_wait(requests[1], &error) == MIAI_OK);
    free_requests(requests, batcher);
    miai_session_free(session);
}

static bool is_refused(bool succeeded) {
    return !succeeded && error.status == MIAI_ERROR_BACKEND && strstr(error.message, "before this process was forked");
}

void fork_with_driver(char **arguments) {
    if (in_child()) { /* nothing is open yet */
        REQUIRE(run_tripler(miai_context_new(open_tripler(config_for(arguments[0])), &error), 1));
        _exit(0);
    }
    miai_session *session = open_tripler(config_for(arguments[0]));
    miai_context *idle = miai_context_new(session, &error);
    miai_context *in_flight = miai_context_new(session, &error);
    miai_tensor input = tripler_input(1);
    REQUIRE(run_tripler(idle, 1) && miai_submit(in_flight, &input, 1, &error) == MIAI_OK);
    if (in_child()) {
        REQUIRE(is_refused(miai_wait(in_flight, &error) == MIAI_OK));
        REQUIRE(is_refused(run_tripler(idle, 1)) && is_refused(run_tripler(idle, 2)));
        REQUIRE(is_refused(miai_context_new(session, &error)));
        miai_context_free(idle);
        miai_context_free(in_flight);
        miai_session_free(session);
        REQUIRE(is_refused(open_tripler(config_for(arguments[0]))));
        REQUIRE(run_tripler(miai_context_new(open_tripler(config_for("auto")), &error), 1));
        _exit(0);
    }
    REQUIRE(miai_wait(in_flight, &error) == MIAI_OK && run_tripler(idle, 1));
    miai_context_free(idle);
    miai_context_free(in_flight);
    miai_session_free(session);
}
