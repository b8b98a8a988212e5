/*
 * Usage: half_repeats MODEL SCENE, for a model from x[rows, 16] to y[rows, 16] with a tensor in between, which
 * overflows float16 if x is HUGE. Runs it on `opencl` at half precision. After each part of the scene, prints how many
 * faults have made a run repeat, and the error against `reference` as a share of the largest output.
 */
#define _POSIX_C_SOURCE 200809L /* NOLINT: for sigaction */
#include <math.h>
#include <miai/miai.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WIDTH 16
#define ROWS 8
#define THREADS 3
#define HUGE_SIZE 1e6F

static miai_session *tested;
static miai_session *reference;
static atomic_int repeats;
static _Thread_local miai_error error;

static void require(bool holds) {
    if (!holds) {
        (void)fprintf(stderr, "failed: %s\n", error.message);
        exit(1);
    }
}

static void count_repeats(void *user, miai_log_level level, const char *message) {
    (void)user;
    (void)level;
    repeats += strstr(message, "repeating the run") != NULL;
}

static miai_session *open_session(const char *path, const char *backend, const char *precision) {
    miai_config *config = miai_config_new(&error);
    miai_config_set(config, "backend", backend, &error);
    miai_config_set(config, "precision", precision, &error);
    miai_config_set_log(config, count_repeats, NULL);
    miai_model *model = miai_model_load(path, config, &error);
    miai_session *session = miai_session_new(model, config, &error);
    miai_model_free(model);
    miai_config_free(config);
    require(session != NULL);
    return session;
}

static miai_tensor input_of(float *values, int rows, float size) {
    for (int i = 0; i < rows * WIDTH; i++) {
        values[i] = size * (float)(i * i % 23 - 11) / 11;
    }
    return (miai_tensor){"x", MIAI_F32, 2, {rows, WIDTH}, values};
}

static float error_of(const miai_tensor *input, const miai_tensor *output) {
    miai_context *context = miai_context_new(reference, &error);
    require(output && miai_run(context, input, 1, &error) == MIAI_OK);
    const float *expected = miai_output(context, "y")->data;
    float largest = 0;
    float worst = 0;
    for (int i = 0; i < input->shape[0] * WIDTH; i++) {
        float difference = fabsf(((const float *)output->data)[i] - expected[i]);
        largest = fmaxf(largest, fabsf(expected[i]));
        worst = fmaxf(worst, isnan(difference) ? INFINITY : difference);
    }
    miai_context_free(context);
    return worst / largest;
}

static float run(miai_context *context, int rows, float size) {
    float values[ROWS * WIDTH];
    miai_tensor input = input_of(values, rows, size);
    require(miai_submit(context, &input, 1, &error) == MIAI_OK && miai_wait(context, &error) == MIAI_OK);
    return error_of(&input, miai_output(context, "y"));
}

static void report(float worst) {
    printf("%d %g\n", atomic_load(&repeats), worst);
}

static void later_runs(miai_context *context) {
    miai_context *other = miai_context_new(tested, &error);
    report(run(other, ROWS, 1));
    report(run(context, ROWS, HUGE_SIZE));
    report(run(other, ROWS, HUGE_SIZE));
    report(run(context, ROWS / 2, HUGE_SIZE));
    miai_context_free(other);
}

static void *run_alone(void *worst) {
    miai_context *context = miai_context_new(tested, &error);
    *(float *)worst = run(context, ROWS, HUGE_SIZE);
    miai_context_free(context);
    return NULL;
}

static void at_once(void) {
    pthread_t threads[THREADS];
    float worst[THREADS];
    for (int i = 0; i < THREADS; i++) {
        require(pthread_create(&threads[i], NULL, run_alone, &worst[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        report(worst[i]);
    }
}

/* The first run stays in range, and its output, which stays on the device, is large enough for the second not to. */
static void fed_back(miai_context *context) {
    float values[ROWS * WIDTH];
    miai_tensor input = input_of(values, ROWS, 4e3F);
    miai_value *first = miai_value_new(&error);
    miai_value *second = miai_value_new(&error);
    miai_context_bind_output_value(context, "y", first, &error);
    require(miai_run(context, &input, 1, &error) == MIAI_OK);
    report(0);
    miai_context_bind_input_value(context, "x", first, &error);
    miai_context_bind_output_value(context, "y", second, &error);
    require(miai_run(context, NULL, 0, &error) == MIAI_OK);
    input.data = miai_value_read(first, &error)->data;
    report(error_of(&input, miai_value_read(second, &error)));
    miai_value_free(first);
    miai_value_free(second);
}

static bool count_down(void *left) {
    return --*(int *)left < 0;
}

/* Stops an overflowing run after each of its launches in turn, and follows each with a run that is in range. */
static void cancelled(miai_context *context) {
    float values[ROWS * WIDTH];
    miai_tensor input = input_of(values, ROWS, HUGE_SIZE);
    for (int asks = 0;; asks++) {
        int left = asks;
        report(run(context, ROWS, 1));
        miai_context_set_cancel(context, count_down, &left);
        miai_status status = miai_submit(context, &input, 1, &error);
        left = 0;
        require((status == MIAI_OK ? miai_wait(context, &error) : status) == MIAI_ERROR_CANCELLED);
        miai_context_set_cancel(context, NULL, NULL);
        if (status == MIAI_OK) { /* it was the repeat that stopped */
            report(run(context, ROWS, HUGE_SIZE));
            return;
        }
    }
}

static void keeps_signals(miai_context *context) {
    report(run(context, ROWS, 1));
    report(run(context, ROWS, HUGE_SIZE));
    struct sigaction action;
    require(sigaction(SIGUSR2, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
}

int main(int count, char **arguments) {
    require(count == 3);
    reference = open_session(arguments[1], "reference", "full");
    tested = open_session(arguments[1], "opencl", "half");
    miai_context *context = miai_context_new(tested, &error);
    if (strcmp(arguments[2], "later_runs") == 0) {
        later_runs(context);
    } else if (strcmp(arguments[2], "at_once") == 0) {
        at_once();
    } else if (strcmp(arguments[2], "fed_back") == 0) {
        fed_back(context);
    } else if (strcmp(arguments[2], "cancelled") == 0) {
        cancelled(context);
    } else if (strcmp(arguments[2], "keeps_signals") == 0) {
        keeps_signals(context);
    } else {
        report(run(context, ROWS, 1));
    }
    miai_context_free(context);
    miai_session_free(tested);
    miai_session_free(reference);
    return 0;
}
