/* The error of one metric, row by row. */
#ifndef MIAI_CHECK_METRICS_MEASURE_H
#define MIAI_CHECK_METRICS_MEASURE_H

#include "core/check/metrics/spec.h"

/* Each list is in the model's order, and `actual` has the shapes of `expected`. */
typedef struct metric_tensors {
    miai_tensor *inputs;
    miai_tensor *actual;
    miai_tensor *expected;
} metric_tensors;

/* In the metric's unit. A row that reads as NaN, on either side, has an infinite error. */
typedef struct metric_errors {
    size_t row_count;
    double mean;
    double p99;
    double max;
    size_t worst_row;
    size_t changed_count; /* for METRIC_TOP_CHOICE, the rows in which another choice is on top */
} metric_errors;

/* Fails if the metric does not fit the tensors' shapes. */
miai_status metric_measure(const metric *spec, const metric_tensors *tensors, metric_errors *errors, miai_error *error);

#endif
