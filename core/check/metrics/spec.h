/* metadata.miai.readouts, parsed. docs/metadata.md describes it. */
#ifndef MIAI_CHECK_METRICS_SPEC_H
#define MIAI_CHECK_METRICS_SPEC_H

#include "core/base/json.h"

#include <miai/miai.h>

#define READOUT_MAX_COUNT 256
#define READOUT_MAX_PARTS 16
#define READOUT_ALL_CHANNELS (-1)

typedef enum readout_kind {
    READOUT_SCALED,
    READOUT_TANH,
    READOUT_EXPECTATION, /* from here on, a row is a distribution */
    READOUT_TOP_CHOICE,
    READOUT_DIVERGENCE
} readout_kind;

/* A tensor by its place among the model's inputs or outputs, and an index on its axis 1. */
typedef struct readout_slice {
    size_t tensor;
    int64_t channel;
} readout_slice;

typedef struct readout_part {
    readout_slice output;
    bool masked;
    readout_slice mask; /* of an input */
} readout_part;

/* The texts and weights belong to the model. */
typedef struct readout {
    const char *name;
    const char *unit;
    const char *kind_name;
    readout_kind kind;
    readout_part parts[READOUT_MAX_PARTS];
    size_t part_count;
    bool probabilities; /* and not logits */
    const cJSON *weights;
    double scale;
    double full_limit; /* NaN where there is none */
    double half_limit;
} readout;

typedef struct readout_list {
    readout *items; /* free it with free() */
    size_t count;
} readout_list;

/* A model without readouts gives an empty list, and so does a failure. */
miai_status readouts_parse(const miai_model *model, readout_list *list, miai_error *error);

/* Puts the model's file and the readout's place in front of a message. */
void readout_locate_error(const miai_model *model, size_t index, miai_error *error);

#endif
