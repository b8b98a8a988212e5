/*
 * A length with only small prime factors takes one Stockham pass for each. Any other becomes a convolution whose length
 * is a power of two (Bluestein's algorithm). A real signal of even length is read as a complex one of half the length.
 */
#include "cpu/scalar/fourier.h"

#include "cpu/scalar/fourier_plan.h"

#include <stdlib.h>

/* The shortest power of two in which the convolution does not wrap around. */
static size_t convolution_length(size_t length) {
    size_t padded = 1;
    while (padded < 2 * length - 1) {
        padded *= 2;
    }
    return padded;
}

static bool has_small_factors(size_t count) {
    for (size_t radix; (radix = fourier_radix(count)) != 0;) {
        count /= radix;
    }
    return count == 1;
}

scalar_fourier *scalar_fourier_new(const miai_node *node, bool reproducible, size_t *bytes) {
    const fourier_kernel *kernel = reproducible && node->dtype == MIAI_F32 ? &fourier_f32 : &fourier_f64;
    const miai_node *x = node->inputs[0];
    size_t length = (size_t)x->shape[x->rank - 2];
    size_t points = x->shape[x->rank - 1] == 1 && length % 2 == 0 ? length / 2 : length;
    bool convolves = !has_small_factors(points);
    size_t padded = convolves ? convolution_length(points) : points;
    size_t halves_at = convolves ? 2 * padded + points : padded;
    *bytes = sizeof(scalar_fourier) + (halves_at + length - points) * kernel->phasor_bytes;
    scalar_fourier *plan = malloc(*bytes);
    if (!plan) {
        return NULL;
    }
    size_t buffer_points = padded > length ? padded : length;
    *plan = (scalar_fourier){node, kernel, length, points, padded, buffer_points, padded, padded + points, halves_at};
    if (!kernel->fill_tables(plan)) {
        free(plan);
        return NULL;
    }
    return plan;
}

size_t scalar_fourier_signals(const scalar_fourier *plan) {
    return miai_shape_count(plan->node->rank - 2, plan->node->shape);
}

size_t scalar_fourier_scratch_bytes(const scalar_fourier *plan) {
    return 2 * plan->buffer_points * plan->kernel->phasor_bytes;
}

void scalar_fourier_run(const scalar_fourier *plan, const void *const *inputs, void *output, size_t first, size_t end,
                        void *scratch) {
    plan->kernel->transform(plan, inputs, output, first, end, scratch);
}
