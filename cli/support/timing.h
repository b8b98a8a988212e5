/* Timing a model's runs. */
#ifndef MIAI_CLI_SUPPORT_TIMING_H
#define MIAI_CLI_SUPPORT_TIMING_H

#include "inputs.h"

#define TIMING_MAX_SAMPLES 2048

/* All in seconds. */
typedef struct timing {
    double first; /* includes planning, and counts in nothing below */
    size_t run_count;
    double min, p10, median, p90, max;
    /* In the order taken. Past the limit they are evenly spaced runs, and the quantiles are theirs. */
    double samples[TIMING_MAX_SAMPLES];
    size_t sample_count;
} timing;

/* Runs the job's context once, then for `seconds` and at least three times. `task` labels the progress bar. */
bool timing_measure(timing *result, const input_set *inputs, double seconds, const char *task);

#endif
