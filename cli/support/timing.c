#include "timing.h"

#include "platform.h"
#include "terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MIN_RUNS 3
#define PROGRESS_INTERVAL 0.1

static bool time_one_run(const input_set *inputs, double *seconds) {
    double start = platform_seconds();
    miai_status status = miai_run(inputs->job->context, inputs->tensors, inputs->count, &inputs->job->error);
    *seconds = platform_seconds() - start;
    return status == MIAI_OK;
}

/* Keeps every `stride`th run, and doubles the stride when the samples are full. */
static void record(timing *result, size_t *stride, double seconds) {
    result->min = fmin(result->min, seconds);
    result->max = fmax(result->max, seconds);
    if (result->run_count++ % *stride != 0) {
        return;
    }
    if (result->sample_count == TIMING_MAX_SAMPLES) {
        result->sample_count /= 2;
        *stride *= 2;
        for (size_t i = 0; i < result->sample_count; i++) {
            result->samples[i] = result->samples[2 * i];
        }
    }
    result->samples[result->sample_count++] = seconds;
}

static int shortest_first(const void *left, const void *right) {
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

static double quantile(const double *sorted, size_t count, double fraction) {
    double position = fraction * (double)(count - 1);
    double below = sorted[(size_t)floor(position)];
    return below + (position - floor(position)) * (sorted[(size_t)ceil(position)] - below);
}

static void summarise(timing *result) {
    double sorted[TIMING_MAX_SAMPLES];
    memcpy(sorted, result->samples, sizeof sorted);
    qsort(sorted, result->sample_count, sizeof *sorted, shortest_first);
    result->p10 = quantile(sorted, result->sample_count, 0.1);
    result->median = quantile(sorted, result->sample_count, 0.5);
    result->p90 = quantile(sorted, result->sample_count, 0.9);
}

bool timing_measure(timing *result, const input_set *inputs, double seconds, const char *task) {
    *result = (timing){.min = INFINITY};
    terminal_progress(NULL, task, 0);
    if (!time_one_run(inputs, &result->first)) {
        return false;
    }
    size_t stride = 1;
    double start = platform_seconds();
    double elapsed = 0;
    double last_drawn = 0;
    while (elapsed < seconds || result->run_count < MIN_RUNS) {
        double run_seconds = 0;
        if (!time_one_run(inputs, &run_seconds)) {
            return false;
        }
        record(result, &stride, run_seconds);
        elapsed = platform_seconds() - start;
        if (elapsed - last_drawn > PROGRESS_INTERVAL) {
            terminal_progress(NULL, task, elapsed / seconds);
            last_drawn = elapsed;
        }
    }
    terminal_end_progress();
    summarise(result);
    return true;
}
