/* The error of one readout, row by row. */
#ifndef MIAI_CHECK_METRICS_MEASURE_H
#define MIAI_CHECK_METRICS_MEASURE_H

#include "core/check/metrics/spec.h"

/* Each list is in the model's order, and `actual` has the shapes of `expected`. */
typedef struct readout_tensors {
    miai_tensor *inputs;
    miai_tensor *actual;
    miai_tensor *expected;
} readout_tensors;

/* In the readout's unit. A row that reads as NaN, on either side, has an infinite error. */
typedef struct readout_errors {
    size_t row_count;
    double mean;
    double p99;
    double max;
    size_t worst_row;
    size_t changed_count; /* for READOUT_TOP_CHOICE, the rows in which another choice is on top */
} readout_errors;

/* Fails if the readout does not fit the tensors' shapes. */
miai_status readout_measure(const readout *spec, const readout_tensors *tensors, readout_errors *errors,
                            miai_error *error);

#endif
