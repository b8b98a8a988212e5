/* The shapes of a model that its backends have knobs for. */
#ifndef MIAI_TUNE_SURVEY_H
#define MIAI_TUNE_SURVEY_H

#include "core/check/stage_cases.h"

typedef struct tunable {
    backend *owner;
    const miai_node *node; /* the first of its kind, in a plan that the survey or its context holds */
    const char *signature;
    int64_t batch;
    knob_list knobs;
    size_t count; /* of nodes, each as often as its stage runs */
    double work;  /* of one node */
    double share; /* of all tunable work */
    size_t position;
    bool is_settled; /* this tuning has chosen `settled` for it */
    knob_values settled;
} tunable;

typedef struct survey {
    tunable **shapes; /* the heaviest first */
    size_t count;
    size_t capacity;
    miai_context **stages; /* they hold the plans of a model in stages */
    size_t stage_count;
    arena memory;
} survey;

/* Plans the context for these inputs, for the first time and with default knobs. A model in stages is run, so its
 * inputs need data. Call survey_free in any case. */
miai_status survey_model(survey *found, miai_context *context, const miai_tensor *inputs, size_t input_count,
                         miai_error *error);
void survey_free(survey *found);

/* Adds the fields that tell the shape and its backend from all others, apart from the batch. The store is loaded. */
void tunable_identify(json_builder *json, const tunable *shape);

#endif
