/* Tuning one shape. */
#ifndef MIAI_TUNE_SEARCH_H
#define MIAI_TUNE_SEARCH_H

#include "core/tune/crash_journal.h"
#include "core/tune/in_model.h"
#include "core/tune/race.h"

#define MOST_VERIFIED_BATCHES 64
#define MOST_HINTS 3

/* What all shapes of one tuning share. */
typedef struct tuner {
    harness_pair sides;
    model_test whole;
    crash_journal journal;
    uint64_t seed;
    double compile_seconds;
    const logger *log;
    json_builder report;
} tuner;

typedef struct search_request {
    const tunable *shape;
    const knob_values *previous; /* what the store has, or NULL */
    knob_values hints[MOST_HINTS];
    size_t hint_count;
    double seconds;      /* besides compiling */
    double wall_seconds; /* with it */
    double progress[2];  /* of the whole tuning, before and after this shape */
    cJSON *report;       /* gets "rejected", the counts of candidates, and "knob_effects" */
} search_request;

typedef enum search_outcome {
    OUTCOME_IMPROVED,
    OUTCOME_PREVIOUS,
    OUTCOME_DEFAULT,
    OUTCOME_DEFAULT_WRONG /* there is no result */
} search_outcome;

typedef struct search_result {
    search_outcome outcome;
    knob_values values;
    double default_seconds;
    double tuned_seconds;
    int64_t batches[MOST_VERIFIED_BATCHES];
    size_t batch_count;
    size_t candidate_count; /* that were compiled and timed */
    double search_seconds;
} search_result;

/* Calls `keep` as soon as there is a result, since weighing the knobs takes further time. */
typedef miai_status (*keep_fn)(void *user, const search_result *result, miai_error *error);
miai_status search_shape(tuner *shared, const search_request *request, search_result *result, keep_fn keep, void *user,
                         miai_error *error);

#endif
