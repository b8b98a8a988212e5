/*
 * Usage: opencl_threads MODEL, for the Connect Four network. Two threads share a session on `opencl`, and each keeps
 * two contexts in flight, with ever other batches. Prints how many runs there were, and their largest difference from
 * `reference`.
 */
#include <math.h>
#include <miai/miai.h>
#include <pthread.h>
#include <stdio.h>

enum {
    THREADS = 2,
    IN_FLIGHT = 2,
    ROUNDS = 10,
    BOARDS = 12,
    BOARD_SIZE = 3 * 6 * 7,
    COLUMNS = 7
};

static float boards[BOARDS][BOARD_SIZE];

typedef struct worker {
    miai_session *session;
    const float *expected; /* the policy of each board */
    int number;
    int runs;
    float largest_difference;
    miai_error error;
} worker;

static miai_tensor boards_from(int first) {
    return (miai_tensor){"board", MIAI_F32, 4, {BOARDS - first, 3, 6, 7}, boards[first]};
}

static void compare(worker *self, const miai_context *context, size_t first) {
    const float *policy = miai_output(context, "policy")->data;
    for (size_t i = 0; i < (BOARDS - first) * COLUMNS; i++) {
        float difference = fabsf(policy[i] - self->expected[first * COLUMNS + i]);
        self->largest_difference = fmaxf(self->largest_difference, isnan(difference) ? INFINITY : difference);
    }
    self->runs++;
}

static void *work(void *argument) {
    worker *self = argument;
    miai_context *contexts[IN_FLIGHT];
    int firsts[IN_FLIGHT];
    for (int i = 0; i < IN_FLIGHT; i++) {
        contexts[i] = miai_context_new(self->session, &self->error);
    }
    for (int round = 0; round < ROUNDS && self->error.status == MIAI_OK; round++) {
        for (int i = 0; i < IN_FLIGHT; i++) {
            firsts[i] = (5 * round + 3 * i + 7 * self->number) % BOARDS;
            miai_tensor input = boards_from(firsts[i]);
            miai_submit(contexts[i], &input, 1, &self->error);
        }
        for (int i = 0; i < IN_FLIGHT && self->error.status == MIAI_OK; i++) {
            if (miai_wait(contexts[i], &self->error) == MIAI_OK) {
                compare(self, contexts[i], (size_t)firsts[i]);
            }
        }
    }
    for (int i = 0; i < IN_FLIGHT; i++) {
        miai_context_free(contexts[i]);
    }
    return NULL;
}

static miai_session *open_session(const char *path, const char *backend, miai_error *error) {
    miai_config *config = miai_config_new(error);
    miai_config_set(config, "backend", backend, error);
    miai_model *model = miai_model_load(path, config, error);
    miai_session *session = miai_session_new(model, config, error);
    miai_model_free(model);
    miai_config_free(config);
    return session;
}

static void run_workers(miai_session *session, const float *expected) {
    worker workers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){.session = session, .expected = expected, .number = i};
        pthread_create(&threads[i], NULL, work, &workers[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        printf("%d %g %s\n", workers[i].runs, workers[i].largest_difference, workers[i].error.message);
    }
}

int main(int count, char **arguments) {
    for (int i = 0; i < BOARDS * BOARD_SIZE; i++) {
        boards[i / BOARD_SIZE][i % BOARD_SIZE] = (float)(i * i % 11 < 2 && i % 13 != 0);
    }
    miai_error error = {0};
    miai_session *reference = open_session(arguments[count - 1], "reference", &error);
    miai_session *session = open_session(arguments[count - 1], "opencl", &error);
    miai_context *context = miai_context_new(reference, &error);
    miai_tensor all = boards_from(0);
    if (session && miai_run(context, &all, 1, &error) == MIAI_OK) {
        run_workers(session, miai_output(context, "policy")->data);
    } else {
        (void)fprintf(stderr, "%s\n", error.message);
    }
    miai_context_free(context);
    miai_session_free(session);
    miai_session_free(reference);
    return error.status != MIAI_OK;
}
