/* One node alone: running candidates on it, holding them to the reference, and timing them against each other. */
#ifndef MIAI_TUNE_RACE_H
#define MIAI_TUNE_RACE_H

#include "core/check/fragment.h"
#include "core/tune/survey.h"

#define FEWEST_ROUNDS 3
#define MOST_ROUNDS 31

typedef struct track {
    const tunable *shape;
    const harness_pair *sides;
    double *compile_seconds; /* grows by each candidate's planning and first run */
    miai_tensor **operands;  /* seeded, for the inputs that are not constant */
    size_t operand_count;
    miai_tensor *expected;
    double smallest_scale; /* of its elements */
} track;

/* Computes the expected result. Set the first three fields before, and call track_close in any case. */
miai_status track_open(track *course, uint64_t seed, miai_error *error);
void track_close(track *course);

typedef enum verdict {
    VERDICT_CORRECT,
    VERDICT_UNSUPPORTED, /* the backend declined the values */
    VERDICT_WRONG,
    VERDICT_FAILED
} verdict;

/* A compiled candidate. Zero is none. */
typedef struct runner {
    knob_values values;
    harness_run run;
    miai_tensor *inputs;
    size_t input_count;
    double *step_seconds;
    double seconds[MOST_ROUNDS]; /* of its last race */
    size_t round_count;
    miai_error why; /* it is not correct */
} runner;

/* Compiles and checks a candidate on the first `batch` rows. Call runner_end in any case. */
verdict runner_start(runner *entrant, const track *course, const knob_values *values, int64_t batch);
void runner_end(runner *entrant);

/* Checks the result of its latest run. */
verdict runner_check(runner *entrant, const track *course, int64_t batch);

/* Runs each in turn, for at least `rounds` rounds and for more while they take under `seconds`. Returns the runner
 * whose run failed, or NULL. */
runner *race(runner *const *entrants, size_t count, size_t rounds, double seconds);

/* From their last race: a runner's median time, and a quantile of its time over the other's, round by round. */
double runner_median(const runner *entrant);
double runner_ratio(const runner *entrant, const runner *other, double quantile);

#endif
