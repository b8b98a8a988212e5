/* The Dft op, as a fast Fourier transform in double for every length. */
#ifndef MIAI_CPU_SCALAR_FOURIER_H
#define MIAI_CPU_SCALAR_FOURIER_H

#include <miai/backend.h>

/* The tables for one node. They hold no pointer into themselves, so they may be copied. */
typedef struct scalar_fourier scalar_fourier;

/* NULL when out of memory. The caller frees the result, which has `*bytes` bytes and borrows the node. */
scalar_fourier *scalar_fourier_new(const miai_node *node, size_t *bytes);

size_t scalar_fourier_signals(const scalar_fourier *plan);
size_t scalar_fourier_scratch_bytes(const scalar_fourier *plan);

/* Transforms the signals from `first` up to `end`. All tensors are row-major. */
void scalar_fourier_run(const scalar_fourier *plan, const void *const *inputs, void *output, size_t first, size_t end,
                        void *scratch);

#endif
