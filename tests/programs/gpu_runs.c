/*
 * Usage: gpu_runs BACKEND MODEL plain|buffer THREADS ROWS...
 * The model is y = x - (the largest of x's row), for x of [batch, WIDTH]. Each thread has two contexts, which it keeps
 * in flight together. They run each number of rows in turn, on new values, and every result must be right.
 */
#include "require.h"

#include <miai/miai.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WIDTH 1024
#define MOST_ROWS 64
#define MOST_THREADS 8

static _Thread_local miai_error error;
static miai_session *session;
static bool uses_buffers;
static char **row_counts;

typedef struct runner {
    miai_context *context;
    float *x;
    miai_tensor input;
} runner;

static void submit(runner *self, int64_t rows, unsigned *state) {
    REQUIRE(rows <= MOST_ROWS);
    for (int64_t i = 0; i < rows * WIDTH; i++) {
        *state = *state * 1664525U + 1013904223U;
        self->x[i] = (float)(*state >> 12);
    }
    self->input = (miai_tensor){"x", MIAI_F32, 2, {rows, WIDTH}, self->x};
    REQUIRE(miai_submit(self->context, &self->input, 1, &error) == MIAI_OK);
}

static void finish(const runner *self) {
    REQUIRE(miai_wait(self->context, &error) == MIAI_OK);
    const float *y = miai_output(self->context, "y")->data;
    for (int64_t start = 0; start < self->input.shape[0] * WIDTH; start += WIDTH) {
        float largest = 0;
        for (int64_t i = start; i < start + WIDTH; i++) {
            largest = self->x[i] > largest ? self->x[i] : largest;
        }
        for (int64_t i = start; i < start + WIDTH; i++) {
            REQUIRE(y[i] == self->x[i] - largest);
        }
    }
}

static void *work(void *seed) {
    const size_t bytes = sizeof(float) * MOST_ROWS * WIDTH;
    runner runners[2];
    for (runner *each = runners; each < runners + 2; each++) {
        each->context = miai_context_new(session, &error);
        each->x = uses_buffers ? miai_buffer_new(session, bytes, &error) : malloc(bytes);
        REQUIRE(each->context && each->x);
    }
    for (char **rows = row_counts; *rows; rows++) {
        submit(&runners[0], strtol(*rows, NULL, 10), seed);
        submit(&runners[1], strtol(*rows, NULL, 10), seed);
        finish(&runners[1]);
        finish(&runners[0]);
    }
    for (runner *each = runners; each < runners + 2; each++) {
        (uses_buffers ? miai_buffer_free : free)(each->x);
        miai_context_free(each->context);
    }
    return NULL;
}

int main(int argc, char **argv) {
    REQUIRE(argc > 5);
    miai_config *config = miai_config_new(&error);
    REQUIRE(miai_config_set(config, "backend", argv[1], &error) == MIAI_OK);
    miai_model *model = miai_model_load(argv[2], config, &error);
    session = miai_session_new(model, config, &error);
    uses_buffers = strcmp(argv[3], "buffer") == 0;
    long thread_count = strtol(argv[4], NULL, 10);
    row_counts = argv + 5;
    REQUIRE(session && thread_count <= MOST_THREADS);
    pthread_t threads[MOST_THREADS];
    unsigned seeds[MOST_THREADS];
    for (long i = 0; i < thread_count; i++) {
        seeds[i] = (unsigned)i;
        REQUIRE(pthread_create(&threads[i], NULL, work, &seeds[i]) == 0);
    }
    for (long i = 0; i < thread_count; i++) {
        REQUIRE(pthread_join(threads[i], NULL) == 0);
    }
    miai_session_free(session);
    miai_model_free(model);
    miai_config_free(config);
    return 0;
}
