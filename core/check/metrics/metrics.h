/* The part of a check that is in the user's terms: the model's metrics, batched and unbatched. */
#ifndef MIAI_CHECK_METRICS_METRICS_H
#define MIAI_CHECK_METRICS_METRICS_H

#include "core/base/json.h"

#include <miai/miai.h>

#define METRIC_UNBATCHED_ROWS 32

/* A run that is done, and whose outputs have the expected types and shapes. */
typedef struct metric_run {
    const miai_model *model;
    miai_session *session;       /* the tested one */
    const miai_context *context; /* holds its outputs, and is left as it is */
    const miai_tensor *inputs;   /* as miai_run took them */
    size_t input_count;
    const miai_tensor *expected; /* in the model's order */
    bool half;                   /* either side has half precision */
    bool exact;                  /* a row must have the same bits alone as in the batch */
} metric_run;

/* Reports the errors in the model's metrics that show without a run. */
miai_status metrics_validate(const miai_model *model, miai_error *error);

/* Adds "readouts" and "unbatched" to the report's root, and clears `*passed` if any of it fails. */
miai_status metrics_compare(const metric_run *run, json_builder *json, bool *passed, miai_error *error);

#endif
