/* The Dft op, as a fast Fourier transform for every length. It is in double, or in float32 if `reproducible`. */
#ifndef MIAI_CPU_SCALAR_FOURIER_H
#define MIAI_CPU_SCALAR_FOURIER_H

#include <miai/backend.h>

/*
 * Whether the reproducible mode defines this Dft as dot products, and not as an FFT. Their products are exact, so they
 * do not cancel by rounding. Vocoders need that, since they divide the parts of a short transform's bins.
 */
static inline bool scalar_fourier_is_direct(const miai_node *node) {
    return node->dtype == MIAI_F32 && node->inputs[0]->shape[node->rank - 2] <= 32;
}

/* The tables for one node. They hold no pointer into themselves, so they may be copied. */
typedef struct scalar_fourier scalar_fourier;

/* NULL when out of memory. The caller frees the result, which has `*bytes` bytes and borrows the node. */
scalar_fourier *scalar_fourier_new(const miai_node *node, bool reproducible, size_t *bytes);

size_t scalar_fourier_signals(const scalar_fourier *plan);
size_t scalar_fourier_scratch_bytes(const scalar_fourier *plan);

/* Transforms the signals from `first` up to `end`. All tensors are row-major. */
void scalar_fourier_run(const scalar_fourier *plan, const void *const *inputs, void *output, size_t first, size_t end,
                        void *scratch);

#endif
