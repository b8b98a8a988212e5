/* Softmax and the three norms. */
#include "cpu/reference/defined/normalize.h"
#include "common/math64.h"
#include "cpu/reference/kernels.h"

#include <math.h>

static void softmax_line(const reference_job *job, int64_t first, int64_t step, int64_t count) {
    if (job->reproducible && job->node->dtype == MIAI_F32) {
        defined_softmax(job, (size_t)first, (size_t)step, (size_t)count);
        return;
    }
    scalar_source x = reference_input(job, 0);
    int64_t end = first + count * step;
    double top = -INFINITY;
    for (int64_t i = first; i < end; i += step) {
        top = fmax(top, scalar_real_at(x, i));
    }
    double total = 0;
    for (int64_t i = first; i < end; i += step) {
        total += math64_exp(scalar_real_at(x, i) - top);
    }
    for (int64_t i = first; i < end; i += step) {
        scalar_store_real(job->output, x.dtype, (size_t)i, math64_exp(scalar_real_at(x, i) - top) / total);
    }
}

bool reference_softmax(const reference_job *job) {
    const miai_node *node = job->node;
    int64_t axis = node->attrs->axis;
    int64_t outer = (int64_t)scalar_span(node, 0, axis);
    int64_t inner = (int64_t)scalar_span(node, axis + 1, node->rank);
    for (int64_t i = 0; i < outer; i++) {
        for (int64_t j = 0; j < inner; j++) {
            softmax_line(job, i * node->shape[axis] * inner + j, inner, node->shape[axis]);
        }
    }
    return true;
}

bool reference_batch_normalization(const reference_job *job) {
    const miai_node *node = job->node;
    if (job->reproducible && node->dtype == MIAI_F32) {
        defined_batch_normalization(job);
        return true;
    }
    scalar_source x = reference_input(job, 0);
    int64_t size = (int64_t)scalar_span(node, 2, node->rank);
    for (int64_t plane = 0; plane < node->shape[0] * node->shape[1]; plane++) {
        int64_t channel = plane % node->shape[1];
        double scale = scalar_real_at(reference_input(job, 1), channel);
        double bias = scalar_real_at(reference_input(job, 2), channel);
        double mean = scalar_real_at(reference_input(job, 3), channel);
        double factor = scale / fabs(sqrt(scalar_real_at(reference_input(job, 4), channel) + node->attrs->epsilon));
        for (int64_t i = plane * size; i < (plane + 1) * size; i++) {
            scalar_store_real(job->output, x.dtype, (size_t)i, (scalar_real_at(x, i) - mean) * factor + bias);
        }
    }
    return true;
}

/* RMSNormalization is LayerNormalization without subtracting the mean. */
static void normalize_row(const reference_job *job, int64_t first, int64_t count) {
    const miai_node *node = job->node;
    if (job->reproducible && node->dtype == MIAI_F32) {
        defined_row_normalization(job, (size_t)first, (size_t)count);
        return;
    }
    scalar_source x = reference_input(job, 0);
    double centre = 0;
    if (node->op == MIAI_OP_LAYER_NORMALIZATION) {
        for (int64_t i = 0; i < count; i++) {
            centre += scalar_real_at(x, first + i);
        }
        centre /= (double)count;
    }
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        double distance = scalar_real_at(x, first + i) - centre;
        squares += distance * distance;
    }
    double deviation = sqrt(squares / (double)count + node->attrs->epsilon);
    for (int64_t i = 0; i < count; i++) {
        double y = (scalar_real_at(x, first + i) - centre) / deviation * scalar_real_at(reference_input(job, 1), i);
        if (node->input_count > 2) {
            y += scalar_real_at(reference_input(job, 2), i);
        }
        scalar_store_real(job->output, x.dtype, (size_t)(first + i), y);
    }
}

bool reference_row_normalization(const reference_job *job) {
    const miai_node *node = job->node;
    int64_t rows = (int64_t)scalar_span(node, 0, node->attrs->axis);
    int64_t count = (int64_t)scalar_span(node, node->attrs->axis, node->rank);
    for (int64_t row = 0; row < rows; row++) {
        normalize_row(job, row * count, count);
    }
    return true;
}
