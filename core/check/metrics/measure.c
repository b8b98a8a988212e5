#include "core/check/metrics/measure.h"

#include "core/base/error.h"
#include "core/check/compare.h"
#include "core/formats/fields.h"
#include "core/graph/tensor.h"
#include "plugins/common/math64.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* ---- Shapes ---- */

/* The elements that a slice has in each row. */
static size_t slice_width(const miai_tensor *tensors, metric_slice slice) {
    const miai_tensor *tensor = &tensors[slice.tensor];
    int first_axis = slice.channel == METRIC_ALL_CHANNELS ? 1 : 2;
    return miai_shape_count(tensor->rank - first_axis, tensor->shape + first_axis);
}

static double slice_element(const miai_tensor *tensors, metric_slice slice, size_t row, size_t width, size_t index) {
    const miai_tensor *tensor = &tensors[slice.tensor];
    size_t plane = slice.channel == METRIC_ALL_CHANNELS ? row : row * (size_t)tensor->shape[1] + (size_t)slice.channel;
    return element_get(tensor->data, tensor->dtype, plane * width + index);
}

static bool slice_fits(const miai_tensor *tensors, metric_slice slice, int64_t rows, miai_error *error) {
    const miai_tensor *tensor = &tensors[slice.tensor];
    shape_text shape = shape_describe(tensor->dtype, tensor->rank, tensor->shape);
    if (tensor->rank == 0) {
        error_set(error, MIAI_ERROR_MODEL, "\"%s\" is a scalar, and has no rows", tensor->name);
    } else if (tensor->shape[0] != rows) {
        error_set(error, MIAI_ERROR_MODEL, "\"%s\" is %s, but the first part has %" PRId64 " rows", tensor->name,
                  shape.text, rows);
    } else if (slice.channel >= (tensor->rank >= 2 ? tensor->shape[1] : 0)) {
        error_set(error, MIAI_ERROR_MODEL, "\"%s\" is %s, and has no channel %" PRId64 " on axis 1", tensor->name,
                  shape.text, slice.channel);
    } else {
        return true;
    }
    return false;
}

static bool part_fits(const metric_part *part, const metric_tensors *tensors, int64_t rows, miai_error *error) {
    if (!slice_fits(tensors->expected, part->output, rows, error) ||
        (part->masked && !slice_fits(tensors->inputs, part->mask, rows, error))) {
        return false;
    }
    size_t width = slice_width(tensors->expected, part->output);
    size_t mask_width = part->masked ? slice_width(tensors->inputs, part->mask) : width;
    if (mask_width != width) {
        error_set(error, MIAI_ERROR_MODEL, "a row has %zu elements, but its mask has %zu", width, mask_width);
    }
    return mask_width == width;
}

/* Gives the number of elements in a row of all parts together. */
static miai_status check_shapes(const metric *spec, const metric_tensors *tensors, int64_t rows, size_t *width,
                                miai_error *error) {
    for (size_t i = 0; i < spec->part_count; i++) {
        if (!part_fits(&spec->parts[i], tensors, rows, error)) {
            error_prefix(error, "from[%zu]", i);
            return MIAI_ERROR_MODEL;
        }
        *width += slice_width(tensors->expected, spec->parts[i].output);
    }
    if (spec->weights && field_count(spec->weights) != *width) {
        return error_set(error, MIAI_ERROR_MODEL, "a row has %zu elements, but \"weights\" has %zu", *width,
                         field_count(spec->weights));
    }
    return MIAI_OK;
}

/* ---- One row ---- */

/* The elements of a row that no mask hides. */
typedef struct row_values {
    double *actual;
    double *expected;
    double *weights;
    size_t count;
} row_values;

static void read_row(const metric *spec, const metric_tensors *tensors, size_t row, row_values *values) {
    const cJSON *weight = spec->weights ? spec->weights->child : NULL;
    values->count = 0;
    for (const metric_part *part = spec->parts; part < spec->parts + spec->part_count; part++) {
        size_t width = slice_width(tensors->expected, part->output);
        for (size_t i = 0; i < width; i++, weight = weight ? weight->next : NULL) {
            if (!part->masked || slice_element(tensors->inputs, part->mask, row, width, i) != 0) {
                values->actual[values->count] = slice_element(tensors->actual, part->output, row, width, i);
                values->expected[values->count] = slice_element(tensors->expected, part->output, row, width, i);
                values->weights[values->count++] = weight ? weight->valuedouble : 0;
            }
        }
    }
}

static size_t first_largest(const double *values, size_t count) {
    size_t largest = 0;
    for (size_t i = 1; i < count; i++) {
        largest = values[i] > values[largest] ? i : largest;
    }
    return largest;
}

/* Logarithms keep a divergence finite where a probability would underflow. One NaN makes the whole row NaN. */
static void to_log_probabilities(double *values, size_t count, bool from_probabilities) {
    for (size_t i = 0; from_probabilities && i < count; i++) {
        values[i] = math64_log(values[i]);
    }
    double largest = values[first_largest(values, count)];
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        values[i] -= largest;
        sum += math64_exp(values[i]);
    }
    double log_sum = math64_log(sum);
    for (size_t i = 0; i < count; i++) {
        values[i] -= log_sum;
    }
}

static double elementwise_error(const row_values *row, bool through_tanh) {
    double largest = 0;
    for (size_t i = 0; i < row->count; i++) {
        double actual = through_tanh ? math64_tanh(row->actual[i]) : row->actual[i];
        double expected = through_tanh ? math64_tanh(row->expected[i]) : row->expected[i];
        if (isnan(actual) || isnan(expected)) {
            return NAN;
        }
        largest = actual == expected ? largest : fmax(largest, fabs(actual - expected));
    }
    return largest;
}

static double expectation_error(const row_values *row) {
    double sum = 0;
    for (size_t i = 0; i < row->count; i++) {
        sum += row->weights[i] * (math64_exp(row->actual[i]) - math64_exp(row->expected[i]));
    }
    return fabs(sum);
}

static double divergence(const row_values *row) {
    double sum = 0;
    for (size_t i = 0; i < row->count; i++) {
        double probability = math64_exp(row->expected[i]);
        sum += probability == 0 ? 0 : probability * (row->expected[i] - row->actual[i]);
    }
    return sum < 0 ? 0 : sum; /* rounding can take it below zero */
}

static double row_error(const metric *spec, row_values *row, size_t *changed_count) {
    if (spec->kind < METRIC_EXPECTATION || row->count == 0) {
        return elementwise_error(row, spec->kind == METRIC_TANH);
    }
    to_log_probabilities(row->actual, row->count, spec->probabilities);
    to_log_probabilities(row->expected, row->count, spec->probabilities);
    if (spec->kind != METRIC_TOP_CHOICE) {
        return spec->kind == METRIC_EXPECTATION ? expectation_error(row) : divergence(row);
    }
    size_t top = first_largest(row->expected, row->count);
    double change = fabs(math64_exp(row->actual[top]) - math64_exp(row->expected[top]));
    *changed_count += isnan(change) || first_largest(row->actual, row->count) != top;
    return change;
}

/* ---- All rows ---- */

miai_status metric_measure(const metric *spec, const metric_tensors *tensors, metric_errors *errors,
                           miai_error *error) {
    const miai_tensor *first = &tensors->expected[spec->parts[0].output.tensor];
    size_t rows = first->rank > 0 ? (size_t)first->shape[0] : 0;
    size_t width = 0;
    *errors = (metric_errors){.row_count = rows};
    miai_status status = check_shapes(spec, tensors, (int64_t)rows, &width, error);
    if (status != MIAI_OK || rows == 0) {
        return status;
    }
    double *by_row = calloc(rows + 3 * width, sizeof *by_row);
    if (!by_row) {
        return error_no_memory(error);
    }
    row_values values = {by_row + rows, by_row + rows + width, by_row + rows + 2 * width, 0};
    for (size_t row = 0; row < rows; row++) {
        read_row(spec, tensors, row, &values);
        double found = fabs(spec->scale) * row_error(spec, &values, &errors->changed_count);
        by_row[row] = isnan(found) ? (double)INFINITY : found;
        errors->mean += by_row[row] / (double)rows;
    }
    errors->worst_row = first_largest(by_row, rows);
    errors->max = by_row[errors->worst_row];
    errors->p99 = compare_percentile_99(by_row, rows, rows);
    free(by_row);
    return MIAI_OK;
}
