/*
 * The kernels behind `precision: half`, which on `cpu` is dynamic int16 quantisation: GEMMs on 16-bit integers with
 * 32-bit sums, and a scale for each left row and each right column.
 *
 * Two consecutive elements along K share the four bytes of one float, so rows and panels keep their f32 layout at half
 * the K. One more float follows along K, which holds the scale of the row or column.
 */
#ifndef MIAI_CPU_SIMD_INT16_INT16_H
#define MIAI_CPU_SIMD_INT16_INT16_H

#include "cpu/simd/kernels/kernels.h"

#define MAX_INT16_K 4096 /* terms in one integer sum; quantise.h says why */

static inline size_t int16_row_floats(size_t k_size) {
    return divide_up(k_size, 2) + 1;
}

/* These use the register tile of the f32 kernels for the same ISA. */
typedef struct int16_kernels {
    const char *name;
    size_t least_weights;          /* a smaller matrix is faster in f32 */
    size_t least_winograd_weights; /* of one frequency */
    /* These write whole vectors. */
    void (*quantise_rows)(strided_rows from, size_t rows, size_t k_size, float *to, size_t to_stride);
    void (*quantise_panel)(const float *from, size_t k_size, size_t width, float *to);
    /* `work->k_size` counts elements, not pairs. The result is in f32. */
    void (*gemm)(const gemm_args *work);
} int16_kernels;

extern const int16_kernels int16_avx2;
extern const int16_kernels int16_avxvnni;
extern const int16_kernels int16_avx512;
extern const int16_kernels int16_avx512vnni;

#endif
