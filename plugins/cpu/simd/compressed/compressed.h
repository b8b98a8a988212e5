/*
 * The kernels of a GEMM whose weights stay in 4, 8 or 16 bits.
 *
 * The columns are cut into groups of GROUP_VECTORS vectors, and each group is one stream of blocks along K. A block of
 * integers starts with a line of scales, and a line of zero points unless all are the same. Then come its steps, which
 * hold 32 bits for each column: four weights of 8 bits, or eight of 4. Of those eight, the first four are the bytes'
 * low halves. 16-bit floats are one block, with a step for each K.
 */
#ifndef MIAI_CPU_SIMD_COMPRESSED_COMPRESSED_H
#define MIAI_CPU_SIMD_COMPRESSED_COMPRESSED_H

#include "cpu/simd/kernels/kernels.h"

#define GROUP_VECTORS 4
/* The processor's own prefetcher stops at each page, and starts too slowly to reach the memory's bandwidth. */
#define PREFETCHED_BYTES 4096

/* For integer dot products, each DIGIT_K activations share a scale, and are split into one to three signed bytes. */
#define DIGIT_K 32
#define MOST_DIGITS 3
#define DIGIT_LINES 6              /* a register tile's rows, times their digits */
#define DIGIT_FLOATS (DIGIT_K + 2) /* the digits, their scale, and what a zero point multiplies */

typedef enum weight_type {
    WEIGHT_U4,
    WEIGHT_U8,
    WEIGHT_F16,
    WEIGHT_BF16,
    WEIGHT_TYPES
} weight_type;

typedef struct weight_format {
    weight_type type;
    size_t k_size;
    size_t block_k;
    bool has_zeros;
    float zero; /* unless `has_zeros` */
    size_t header_bytes, block_bytes, group_bytes;
} weight_format;

static inline bool weight_is_integer(weight_type type) {
    return type == WEIGHT_U4 || type == WEIGHT_U8;
}

static inline size_t weight_step_k(weight_type type) {
    return type == WEIGHT_U4 ? 8 : type == WEIGHT_U8 ? 4 : 1;
}

static inline size_t weight_step_bytes(weight_type type, size_t lanes) {
    return GROUP_VECTORS * lanes * (weight_is_integer(type) ? sizeof(uint32_t) : sizeof(uint16_t));
}

/* Where the weight at `index` of a step lies in its column's 32 bits. */
static inline unsigned weight_shift(weight_type type, size_t index) {
    return (unsigned)(type == WEIGHT_U4 ? index % 4 * 8 + index / 4 * 4 : index * 8);
}

/* A few rows times one group, over a range of K that starts at a step. */
typedef struct group_work {
    const weight_format *format;
    const char *weights; /* the group's start */
    size_t k, k_count;
    const float *left; /* the first row, from `k` on; or a tile of digits */
    size_t left_stride;
    float *result; /* rows as wide as a group. If `k` is not 0, the products are added to them */
} group_work;

typedef void (*group_fn)(const group_work *work);

#define MOST_FLOAT_ROWS 6

typedef struct compressed_kernels {
    size_t float_rows;    /* the most that `multiply` takes */
    size_t panel_vectors; /* of the panels that `widen` writes */
    /* Widens the weights in registers. Each result is one sum in order of K, as in the f32 GEMM. */
    group_fn multiply[WEIGHT_TYPES][MOST_FLOAT_ROWS];
    /* Writes the weights to `result` as f32 panels, one after another. */
    group_fn widen[WEIGHT_TYPES];

    /* The rest may be NULL. By the type of integers, the digits and the rows, each counted from 0. These take all K. */
    group_fn multiply_digits[2][MOST_DIGITS][DIGIT_LINES];
    /*
     * Writes DIGIT_FLOATS for each DIGIT_K of a row, `stride` floats apart. Returns false if the digits do not stand
     * for the row well enough, which then needs `multiply`.
     */
    bool (*split_row)(const weight_format *format, const float *row, size_t digits, float *to, size_t stride);
    bool has_dot_product; /* one instruction, which makes even three digits faster than floats */
} compressed_kernels;

extern const compressed_kernels compressed_portable;
extern const compressed_kernels compressed_portable_fma;
extern const compressed_kernels compressed_neon;
extern const compressed_kernels compressed_neondot;
extern const compressed_kernels compressed_avx2;
extern const compressed_kernels compressed_avxvnni;
extern const compressed_kernels compressed_avx512;
extern const compressed_kernels compressed_avx512vnni;

#endif
