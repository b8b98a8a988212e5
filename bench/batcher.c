/* Times many threads through a batcher against plain batches on the same session, in turns, and then the idle cost. */
#include <miai/batcher.h>
#include <miai/tools.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    SEARCHERS = 16,
    PLAIN_BATCH = 8,
    ROUNDS = 5,
    MOST_INPUTS = 8
};

static const char USAGE[] = "Usage: batcher MODEL LARGEST_BATCH SECONDS_A_TURN [KEY=VALUE...]\n";

typedef struct trial {
    miai_context *context;
    miai_batcher *batcher;
    miai_tensor inputs[MOST_INPUTS]; /* with PLAIN_BATCH rows */
    size_t input_count;
    double seconds;
    double deadline;
    atomic_size_t answered;
} trial;

static double read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void require(bool done, const miai_error *error) {
    if (!done) {
        fprintf(stderr, "batcher: %s\n", error->message);
        _Exit(2);
    }
}

static double plain_rate(const trial *t) {
    miai_error error = {0};
    double start = read_clock(CLOCK_MONOTONIC);
    double rows = 0;
    do {
        require(miai_run(t->context, t->inputs, t->input_count, &error) == MIAI_OK, &error);
        rows += PLAIN_BATCH;
    } while (read_clock(CLOCK_MONOTONIC) < start + t->seconds);
    return rows / (read_clock(CLOCK_MONOTONIC) - start);
}

static void *search(void *user) {
    trial *t = user;
    miai_error error = {0};
    miai_tensor position[MOST_INPUTS];
    for (size_t i = 0; i < t->input_count; i++) {
        position[i] = t->inputs[i];
        position[i].shape[0] = 1;
    }
    miai_request *request = miai_request_new(t->batcher, &error);
    do {
        require(miai_request_run(request, position, t->input_count, &error) == MIAI_OK, &error);
        t->answered++;
    } while (read_clock(CLOCK_MONOTONIC) < t->deadline);
    miai_request_free(request);
    return NULL;
}

/* Starting the threads and the ragged batches at both ends count against the batcher. */
static double batcher_rate(trial *t) {
    pthread_t threads[SEARCHERS];
    double start = read_clock(CLOCK_MONOTONIC);
    t->deadline = start + t->seconds;
    t->answered = 0;
    for (int i = 0; i < SEARCHERS; i++) {
        require(pthread_create(&threads[i], NULL, search, t) == 0, &(miai_error){.message = "cannot start a thread"});
    }
    for (int i = 0; i < SEARCHERS; i++) {
        pthread_join(threads[i], NULL);
    }
    return (double)t->answered / (read_clock(CLOCK_MONOTONIC) - start);
}

static int by_value(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

static void compare(trial *t) {
    double ratios[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        double plain = round % 2 ? 0 : plain_rate(t);
        double batched = batcher_rate(t);
        plain = round % 2 ? plain_rate(t) : plain;
        ratios[round] = batched / plain;
        printf("plain %.1f/s, batcher %.1f/s\n", plain, batched);
    }
    double busy = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    nanosleep(&(struct timespec){.tv_sec = 1}, NULL);
    double idle = read_clock(CLOCK_PROCESS_CPUTIME_ID) - busy;
    uint64_t batches = 0;
    uint64_t rows = 0;
    miai_batcher_counts(t->batcher, &batches, &rows);
    qsort(ratios, ROUNDS, sizeof *ratios, by_value);
    printf("ratio %.2f (%.2f to %.2f), mean batch %.1f; the idle second after it took %.1f ms of CPU\n",
           ratios[ROUNDS / 2], ratios[0], ratios[ROUNDS - 1], (double)rows / (double)batches, 1e3 * idle);
}

static miai_config *read_settings(char **settings, miai_error *error) {
    miai_config *config = miai_config_new(error);
    require(config != NULL, error);
    for (; *settings; settings++) {
        char *equals = strchr(*settings, '=');
        require(equals != NULL, &(miai_error){.message = "a setting must be KEY=VALUE"});
        *equals = '\0';
        require(miai_config_set(config, *settings, equals + 1, error) == MIAI_OK, error);
    }
    return config;
}

int main(int argc, char **argv) {
    if (argc < 4) {
        fputs(USAGE, stderr);
        return 2;
    }
    miai_error error = {0};
    miai_config *config = read_settings(argv + 4, &error);
    miai_model *model = miai_model_load(argv[1], config, &error);
    miai_session *session = miai_session_new(model, config, &error);
    miai_batcher_options options = {.size = MIAI_BATCHER_OPTIONS_SIZE, .largest_batch = strtol(argv[2], NULL, 10)};
    trial t = {.batcher = miai_batcher_new(&session, 1, &options, &error), .seconds = strtod(argv[3], NULL)};
    require(miai_batcher_prepare(t.batcher, NULL, 0, &error) == MIAI_OK, &error);
    t.context = miai_context_new(session, &error);
    t.input_count = miai_model_input_count(model);
    require(t.input_count <= MOST_INPUTS, &(miai_error){.message = "the model has too many inputs"});
    miai_dim batch = {miai_model_input(model, 0)->dim_names[0], PLAIN_BATCH};
    require(miai_model_input_shapes(model, &batch, 1, t.inputs, &error) == MIAI_OK, &error);
    miai_tensor *samples[MOST_INPUTS] = {0};
    for (size_t i = 0; i < t.input_count; i++) {
        samples[i] = miai_tensor_sample(model, &t.inputs[i], 1, &error);
        require(samples[i] != NULL, &error);
        t.inputs[i] = *samples[i];
    }
    require(miai_run(t.context, t.inputs, t.input_count, &error) == MIAI_OK, &error);
    compare(&t);
    for (size_t i = 0; i < MOST_INPUTS; i++) {
        miai_tensor_free(samples[i]);
    }
    miai_batcher_free(t.batcher);
    miai_context_free(t.context);
    miai_session_free(session);
    miai_model_free(model);
    miai_config_free(config);
    return 0;
}
