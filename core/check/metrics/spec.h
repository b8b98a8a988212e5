/* A model's metrics, parsed from metadata.miai.readouts. docs/metadata.md describes them. */
#ifndef MIAI_CHECK_METRICS_SPEC_H
#define MIAI_CHECK_METRICS_SPEC_H

#include "core/base/json.h"

#include <miai/miai.h>

#define METRIC_MAX_COUNT 256
#define METRIC_MAX_PARTS 16
#define METRIC_ALL_CHANNELS (-1)

typedef enum metric_kind {
    METRIC_SCALED,
    METRIC_TANH,
    METRIC_EXPECTATION, /* from here on, a row is a distribution */
    METRIC_TOP_CHOICE,
    METRIC_DIVERGENCE
} metric_kind;

/* A tensor by its place among the model's inputs or outputs, and an index on its axis 1. */
typedef struct metric_slice {
    size_t tensor;
    int64_t channel;
} metric_slice;

typedef struct metric_part {
    metric_slice output;
    bool masked;
    metric_slice mask; /* of an input */
} metric_part;

/* The texts and weights belong to the model. */
typedef struct metric {
    const char *name;
    const char *unit;
    const char *kind_name;
    metric_kind kind;
    metric_part parts[METRIC_MAX_PARTS];
    size_t part_count;
    bool probabilities; /* and not logits */
    const cJSON *weights;
    double scale;
    double full_limit; /* NaN where there is none */
    double half_limit;
} metric;

typedef struct metric_list {
    metric *items; /* free it with free() */
    size_t count;
} metric_list;

/* A model without metrics gives an empty list, and so does a failure. */
miai_status metrics_parse(const miai_model *model, metric_list *list, miai_error *error);

/* Puts the model's file and the metric's place in front of a message. */
void metric_locate_error(const miai_model *model, size_t index, miai_error *error);

#endif
