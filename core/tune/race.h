/* A testbed runs candidates on one node alone, checks them against `reference`, and times them against each other. */
#ifndef MIAI_TUNE_RACE_H
#define MIAI_TUNE_RACE_H

#include "core/check/fragment.h"
#include "core/tune/survey.h"

#define FEWEST_ROUNDS 3
#define MOST_ROUNDS 31

typedef struct testbed {
    const tunable *shape;
    const harness_pair *sides;
    double *compile_seconds; /* grows by each candidate's planning and first run */
    miai_tensor **operands;  /* seeded, for the inputs that are not constant */
    size_t operand_count;
    miai_tensor *expected;
    double smallest_scale; /* of its elements */
} testbed;

/* Computes the expected result. Set the first three fields before, and call testbed_close in any case. */
miai_status testbed_open(testbed *bed, uint64_t seed, miai_error *error);
void testbed_close(testbed *bed);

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
    miai_error why; /* why the candidate is not correct */
} runner;

/* Compiles and checks a candidate on the first `batch` rows. Call runner_end in any case. */
verdict runner_start(runner *contender, const testbed *bed, const knob_values *values, int64_t batch);
void runner_end(runner *contender);

/* Checks the result of its latest run. */
verdict runner_check(runner *contender, const testbed *bed, int64_t batch);

/* Runs each in turn, for at least `rounds` rounds and for more while they take under `seconds`. Returns the runner
 * whose run failed, or NULL. */
runner *race(runner *const *runners, size_t count, size_t rounds, double seconds);

/* From their last race: a runner's median time, and a quantile of its time over the other's, round by round. */
double runner_median(const runner *contender);
double runner_ratio(const runner *contender, const runner *other, double quantile);

#endif
