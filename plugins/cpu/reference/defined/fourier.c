#include "cpu/reference/defined/fourier.h"

#include "common/math64.h"

#include <math.h>

#define MOST_TERMS 64 /* fewer than a block of a dot product has */

/* What each number of a signal is multiplied by for one number of the result. */
static void find_factors(const reference_job *job, size_t column, size_t length, size_t parts, float *factors) {
    for (size_t i = 0; i < length * parts; i++) {
        math64_phasor root = math64_root_of_unity(i / parts * (column / 2), length);
        const double by_part[2][2] = {{root.re, root.im}, {-root.im, root.re}};
        factors[i] = (float)by_part[i % parts][column % 2];
        if (job->node->input_count > 1) {
            factors[i] *= (float)scalar_real_at(reference_input(job, 1), (int64_t)(i / parts));
        }
    }
}

bool defined_direct_dft(const reference_job *job) {
    const miai_node *node = job->node;
    size_t length = (size_t)node->inputs[0]->shape[node->rank - 2];
    size_t parts = (size_t)node->inputs[0]->shape[node->rank - 1];
    size_t columns = 2 * (size_t)node->shape[node->rank - 2];
    size_t signals = miai_shape_count(node->rank - 2, node->shape);
    for (size_t column = 0; column < columns; column++) {
        float factors[MOST_TERMS];
        find_factors(job, column, length, parts, factors);
        for (size_t signal = 0; signal < signals; signal++) {
            float sum = 0;
            for (size_t i = 0; i < length * parts; i++) {
                int64_t at = (int64_t)(signal * length * parts + i);
                sum = fmaf((float)scalar_real_at(reference_input(job, 0), at), factors[i], sum);
            }
            scalar_store_real(job->output, node->dtype, signal * columns + column, sum);
        }
    }
    return true;
}
