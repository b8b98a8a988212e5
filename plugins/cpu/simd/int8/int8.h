/*
 * The kernels of MatMulInteger and ConvInteger. All sums wrap, so every ISA gives the same bits.
 *
 * They multiply u8 rows by i8 columns, as VNNI does. An operand of the other type has its top bit flipped as it is
 * packed, and so has its zero point. Zero points are not packed, since a run may give them. They are applied to the
 * sums:
 *
 *   sum((a - a_zero) * (b - b_zero)) = sum(a * b) - a_zero * sum(b) - b_zero * sum(a - a_zero)
 *
 * A word of 32 bits holds consecutive elements along K: four bytes, or two that are widened to 16 bits.
 */
#ifndef MIAI_CPU_SIMD_INT8_INT8_H
#define MIAI_CPU_SIMD_INT8_INT8_H

#include <stdint.h>

#include "common/sizes.h"

#define TOP_BIT 0x80

typedef struct int8_gemm_args {
    size_t rows, columns, k_words;
    const uint32_t *left;
    size_t left_stride;
    const uint32_t *row_zeros;
    const uint32_t *row_sums;     /* of a - a_zero */
    const uint32_t *panels;       /* each has `lanes` columns: k_words vectors, then one of the columns' sums */
    const uint32_t *column_zeros; /* whole vectors */
    uint32_t *result;
    size_t result_stride;
} int8_gemm_args;

/* The taps of a depthwise window that lie inside the image. */
typedef struct int8_tap {
    const uint8_t *pixel;
    const int32_t *weights; /* by channel, less their zero points */
} int8_tap;

typedef struct int8_window {
    const int8_tap *taps;
    size_t tap_count, channels;
    uint8_t flip, zero;
    uint32_t *result;
} int8_window;

typedef struct int8_kernels {
    size_t lanes;
    size_t word_elements;
    size_t tile_rows, tile_vectors;
    /* Packs `count` bytes, each XORed with `flip`, into whole vectors that end in zeros. Returns the bytes' sum. */
    uint32_t (*pack_row)(const uint8_t *from, size_t count, uint8_t flip, uint32_t *to);
    void (*gemm)(const int8_gemm_args *work);
    void (*depthwise)(const int8_window *window);
} int8_kernels;

static inline size_t int8_panel_words(const int8_kernels *with, size_t k_size) {
    return (divide_up(k_size, with->word_elements) + 1) * with->lanes;
}

extern const int8_kernels int8_portable;
extern const int8_kernels int8_neon;
extern const int8_kernels int8_avx2;
extern const int8_kernels int8_avxvnni;
extern const int8_kernels int8_avx512;
extern const int8_kernels int8_avx512vnni;

#endif
