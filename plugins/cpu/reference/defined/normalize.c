#include "cpu/reference/defined/normalize.h"

#include "common/math/scalar.h"
#include "cpu/scalar/sums.h"

void defined_softmax(const reference_job *job, size_t first, size_t step, size_t count) {
    const float *x = (const float *)job->inputs[0] + first;
    float *y = (float *)job->output + first;
    float maximum = -INFINITY;
    for (size_t i = 0; i < count * step; i += step) {
        maximum = x[i] > maximum ? x[i] : maximum;
    }
    running_sum sum = {0};
    for (size_t i = 0; i < count * step; i += step) {
        y[i] = vec_exp(x[i] - maximum);
        running_sum_add(&sum, y[i]);
    }
    float factor = 1 / running_sum_finish(&sum);
    for (size_t i = 0; i < count * step; i += step) {
        y[i] *= factor;
    }
}

static float mean_about(const float *x, size_t count, float centre, void (*add)(running_sum *, float)) {
    running_sum sum = {0};
    for (size_t i = 0; i < count; i++) {
        add(&sum, x[i] - centre);
    }
    return running_sum_finish(&sum) / (float)count;
}

void defined_row_normalization(const reference_job *job, size_t first, size_t count) {
    const miai_node *node = job->node;
    const float *x = (const float *)job->inputs[0] + first;
    const float *scale = job->inputs[1];
    const float *bias = node->input_count > 2 ? job->inputs[2] : NULL;
    norm_moments moments = {0};
    if (node->op == MIAI_OP_LAYER_NORMALIZATION) {
        moments.mean = mean_about(x, count, 0, running_sum_add);
        moments.rest = mean_about(x, count, moments.mean, running_sum_add);
    }
    moments.mean_square = mean_about(x, count, moments.mean, running_sum_add_square);
    float factor = scalar_norm_factor(&(float_line){x, 1, count}, &moments, (float)node->attrs->epsilon);
    float *y = (float *)job->output + first;
    for (size_t i = 0; i < count; i++) {
        y[i] = (x[i] - moments.mean - moments.rest) * factor * scale[i] + (bias ? bias[i] : 0);
    }
}

void defined_batch_normalization(const reference_job *job) {
    const miai_node *node = job->node;
    const float *x = job->inputs[0];
    const float *scale = job->inputs[1];
    const float *bias = job->inputs[2];
    const float *mean = job->inputs[3];
    const float *variance = job->inputs[4];
    size_t size = scalar_span(node, 2, node->rank);
    for (size_t plane = 0; plane < scalar_span(node, 0, 2); plane++) {
        size_t channel = plane % (size_t)node->shape[1];
        float factor = scale[channel] / fabsf(sqrtf(variance[channel] + (float)node->attrs->epsilon));
        for (size_t i = plane * size; i < (plane + 1) * size; i++) {
            ((float *)job->output)[i] = (x[i] - mean[channel]) * factor + bias[channel];
        }
    }
}
