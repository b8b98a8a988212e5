/* Trying a winner in the plan that a run uses, where its node has neighbours that fuse with it. */
#ifndef MIAI_TUNE_IN_MODEL_H
#define MIAI_TUNE_IN_MODEL_H

#include "core/check/fragment.h"
#include "core/tune/survey.h"

/* Set the first five fields, and zero the rest. */
typedef struct model_test {
    const miai_model *model;
    const miai_context *context; /* bound to the sizes that are tuned */
    const survey *found;
    const harness_pair *sides;
    uint64_t seed;

    graph *written; /* not fused, and sized unless the model runs in stages */
    miai_tensor *inputs;
    miai_tensor **samples;
    harness_run expected;
    miai_error failure; /* why `expected` could not be computed */
    bool has_warned;
} model_test;

/* False, with the reason, if the model goes wrong when the nodes of `shape` have these values. */
bool model_test_passes(model_test *test, const tunable *shape, const knob_values *values, miai_error *why);
void model_test_close(model_test *test);

#endif
