/*
 * The kernels of half precision: products of 16-bit integers, with a scale for each row and each column.
 *
 * Two levels of depth share the four bytes of one float, so that rows and panels keep their f32 layout at half the
 * depth. One more level follows, with the scale of the row, or of each column.
 */
#ifndef MIAI_CPU_SIMD_INT16_INT16_H
#define MIAI_CPU_SIMD_INT16_INT16_H

#include "cpu/simd/kernels/kernels.h"

#define MAX_INT16_K 4096 /* of one integer sum; quantise.h says why */

static inline size_t int16_row_floats(size_t k_size) {
    return divide_up(k_size, 2) + 1;
}

/* Their register tile is that of the f32 kernels with the same vectors. */
typedef struct int16_kernels {
    const char *name;
    size_t least_weights;          /* a smaller matrix is faster in f32 */
    size_t least_winograd_weights; /* of one frequency */
    /* Whole vectors are written. */
    void (*quantise_rows)(strided_rows from, size_t rows, size_t k_size, float *to, size_t to_stride);
    void (*quantise_panel)(const float *from, size_t k_size, size_t width, float *to);
    /* `work->k_size` is that before quantising. The result is in f32. */
    void (*gemm)(const gemm_args *work);
} int16_kernels;

extern const int16_kernels int16_avx2;
extern const int16_kernels int16_avxvnni;
extern const int16_kernels int16_avx512;
extern const int16_kernels int16_avx512vnni;

#endif
