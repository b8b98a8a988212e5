/*
 * The kernels behind `precision: half`, which on `cpu` is dynamic int16 quantisation: GEMMs on 16-bit integers with
 * 32-bit sums, and a scale for each left row and each right column.
 *
 * Four consecutive elements along K, a quad, share the eight bytes of two floats, so rows and panels keep their f32
 * layout at half the K. Two more floats follow along K: the scale of the row or column, and a word for the ISA's use.
 */
#ifndef MIAI_CPU_SIMD_INT16_INT16_H
#define MIAI_CPU_SIMD_INT16_INT16_H

#include "cpu/simd/kernels/kernels.h"

#define MAX_INT16_K 4096 /* terms in one integer sum; quantise.h says why */
#define INT16_TRAILER 2  /* the floats after the last quad */

static inline size_t int16_quad_floats(size_t k_size) {
    return divide_up(k_size, 4) * 2;
}

static inline size_t int16_row_floats(size_t k_size) {
    return int16_quad_floats(k_size) + INT16_TRAILER;
}

#define INT16_BLOCK_HEADER 16 /* floats before the keys; the first is 0 for a block that stays in f32 */

static inline size_t int16_value_stride(size_t value_size) {
    return round_up(value_size, 16);
}

/* The floats that hold a block's quantised keys and values. */
static inline size_t int16_block_floats(size_t key_size, size_t value_size) {
    return INT16_BLOCK_HEADER + int16_row_floats(key_size) * ATTEND_KEYS +
           int16_row_floats(ATTEND_KEYS) * int16_value_stride(value_size);
}

/* These read the f32 operands that `block` points to. */
typedef struct int16_attention {
    void (*quantise_queries)(const key_block *block, float *queries);
    void (*quantise_keys)(const key_block *block, float *keys_and_values);
    /* Does the work of the f32 `attend`. Returns false, and does nothing, if the block must stay in f32. */
    bool (*attend)(const key_block *block, const float *queries, const float *keys_and_values);
} int16_attention;

/* These use the panels of the f32 kernels for the same ISA. */
typedef struct int16_kernels {
    const char *name;
    size_t least_weights;          /* a smaller matrix is faster in f32 */
    size_t least_winograd_weights; /* of one frequency */
    size_t least_conv_size;        /* K N / (K + N), below which a direct convolution in f32 is faster */
    bool beats_line_winograd;      /* im2col in int16 is faster than F(4, 4) in f32 */
    /* These write whole vectors. */
    void (*quantise_rows)(strided_rows from, size_t rows, size_t k_size, float *to, size_t to_stride);
    void (*quantise_panel)(const float *from, size_t k_size, size_t width, float *to);
    /* `work->k_size` counts elements. The result is in f32. */
    void (*gemm)(const gemm_args *work);
    const int16_attention *attention; /* NULL where f32 is as fast */
} int16_kernels;

extern const int16_kernels int16_avx2;
extern const int16_kernels int16_avxvnni;
extern const int16_kernels int16_avx512;
extern const int16_kernels int16_avx512vnni;
extern const int16_kernels int16_avx512paired;
extern const int16_kernels int16_neondot;

#endif
