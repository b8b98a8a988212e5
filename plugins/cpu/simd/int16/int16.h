/*
 * The kernels of half precision: products of 16-bit integers, with a scale for each row and each column.
 *
 * Two levels of depth share the four bytes of one float, so that rows and panels keep their f32 layout at half the
 * depth. One more level follows, with the scale of the row, or of each column.
 */
#ifndef MIAI_CPU_HALF_H
#define MIAI_CPU_HALF_H

#include "cpu/simd/kernels/kernels.h"

#define HALF_MAX_DEPTH 4096 /* of one integer sum; quantise.h says why */

static inline size_t half_levels(size_t depth) {
    return divide_up(depth, 2) + 1;
}

/* Their register tile is that of the f32 kernels with the same vectors. */
typedef struct half_kernels {
    const char *name;
    size_t least_weights;          /* a smaller matrix is faster in f32 */
    size_t least_winograd_weights; /* of one frequency */
    /* Whole vectors are written. */
    void (*quantise_rows)(strided_rows from, size_t rows, size_t depth, float *to, size_t to_stride);
    void (*quantise_panel)(const float *from, size_t depth, size_t width, float *to);
    /* `work->depth` is that before quantising. The result is in f32. */
    void (*multiply)(const product *work);
} half_kernels;

extern const half_kernels half_avx2;
extern const half_kernels half_avxvnni;
extern const half_kernels half_avx512;
extern const half_kernels half_avx512vnni;

#endif
