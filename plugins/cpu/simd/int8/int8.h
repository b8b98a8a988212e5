/*
 * The kernels of MatMulInteger and ConvInteger. All sums wrap, so every ISA gives the same bits.
 *
 * They multiply rows of `left_type` by i8 columns. An operand of the other type has its top bit flipped as it is
 * packed, and so has its zero point. Zero points are not packed, since a run may give them. They are applied to the
 * sums:
 *
 *   sum((a - a_zero) * (b - b_zero)) = sum(a * b) - a_zero * sum(b) - b_zero * sum(a - a_zero)
 *
 * A word of a packed row has 32 bits, and holds consecutive elements along K: four bytes, or two that are widened to 16
 * bits. K consists of runs of whole words, such as the lines of a window. The right operand has zeros for what follows
 * a run's last element, so the left one may have anything there.
 *
 * A panel has up to `tile_vectors` vectors of columns. First come the columns' sums, and then for each word of K each
 * column's elements, which stay bytes.
 */
#ifndef MIAI_CPU_SIMD_INT8_INT8_H
#define MIAI_CPU_SIMD_INT8_INT8_H

#include <miai/backend.h>

#include "cpu/simd/kernels/kernels.h"

#define TOP_BIT 0x80
#define INT8_SLACK 64 /* bytes after the last packed row that kernels may read */

/* Rows of bytes to be packed, each element XORed with `flip`. */
typedef struct int8_rows {
    const uint8_t *first;
    ptrdiff_t stride;
    size_t count, elements;
    uint8_t flip;
} int8_rows;

/* The columns of one panel. A run of K has `taps` times `channels` elements. */
typedef struct int8_columns {
    const uint8_t *first;
    size_t count;
    size_t runs, taps, channels;
    ptrdiff_t column_stride, run_stride, tap_stride, channel_stride;
    uint8_t flip;
} int8_columns;

/* Every other weight of a vector that was split. The panel keeps the others. */
typedef struct int8_rest {
    uint32_t run, word;
    uint8_t weights[32];
} int8_rest;

typedef struct int8_gemm_args {
    size_t rows, columns;
    size_t runs, run_elements;
    const uint8_t *left;
    const size_t *row_offsets; /* from `left` to each row's first run, in bytes */
    size_t run_stride;         /* in bytes */
    const uint8_t *panels;
    const int8_rest *rests;       /* for kernels that split vectors */
    const size_t *rest_starts;    /* for each vector of columns and for one more: its first index in `rests` */
    uint32_t zero;                /* of all rows */
    const uint32_t *row_terms;    /* NULL, or what each row's sums start from */
    const uint32_t *row_zeros;    /* NULL, unless zero points vary. Then these three give them, and `zero` is 0 */
    const uint32_t *row_sums;     /* of a - a_zero */
    const uint32_t *column_zeros; /* whole vectors */
    uint32_t *sums;               /* whole vectors */
    size_t sums_stride;
} int8_gemm_args;

/* Consecutive windows of one line whose taps overlap the image alike. Arrays are vertical, then horizontal. */
typedef struct int8_windows {
    const uint8_t *first; /* the first window's first tap on the image */
    size_t points, point_stride;
    size_t taps[2], tap_strides[2];
    size_t channels;
    uint8_t flip;             /* makes the image u8 */
    uint8_t zero;             /* of that u8 image */
    const int32_t *weights;   /* of the first tap, less their zero points; whole vectors */
    size_t weight_strides[2]; /* between taps */
} int8_windows;

/* The sums of a block of the result. */
typedef struct int8_sums {
    uint32_t *first; /* whole vectors */
    size_t stride;
    size_t point, point_count; /* counted across all samples */
    size_t column, column_count;
} int8_sums;

/* The start of an epilogue that the kernel `rescale` covers, in this order. Any stage may be NULL. */
typedef struct int8_rescaling {
    const stage *offsets; /* i32, added to the sums. These three are the same for all rows */
    const stage *factors;
    const stage *addends;
    bool rectifies;
    const stage *quantise;   /* does not divide, and meets no NaN. Either `dequantise` follows, or a `store` of bytes */
    const stage *dequantise; /* with the same zero point */
    const stage *store;      /* without it, floats replace the sums */
    size_t store_stride;
} int8_rescaling;

/*
 * Winograd's F(4x4, 3x3) in integers, which is exact. With the filters' transform scaled by 24 along each side, both
 * operands fit 16 bits. The sums wrap, and hold 576 times the result. The factor 9 has an inverse modulo 2^32, and the
 * factor 64 costs six bits.
 */
#define INT8_TILE 4
#define INT8_SPAN 6
#define INT8_FREQUENCIES 36
#define INT8_WINOGRAD_WEIGHT 227          /* the largest magnitude whose transform fits */
#define INT8_WINOGRAD_SUM ((1 << 25) - 1) /* the largest magnitude of a result, before the image's zero point */

typedef struct int8_winograd_kernels {
    /* `points` points to each input point's channels, which fill at least one vector of 16-bit elements. */
    void (*input)(const uint8_t *const *points, size_t channels, uint8_t flip, uint8_t *frequencies,
                  size_t frequency_stride);
    /* As `gemm`, for one run of 16-bit elements. The panels have 16-bit elements too, and no sums. */
    void (*gemm)(const int8_gemm_args *work);
    /* Writes a tile's points, and takes `zero` times each filter's sum off them. */
    void (*output)(const uint32_t *frequencies, size_t frequency_stride, const uint32_t *filter_sums, uint32_t zero,
                   const int8_sums *points, size_t line_stride);
} int8_winograd_kernels;

typedef struct int8_kernels {
    miai_dtype left_type;
    size_t lanes;
    size_t word_elements;
    size_t tile_rows, tile_vectors;
    size_t pair_cost; /* the time of a product of 16-bit elements, over that of bytes */
    void (*pack_rows)(const int8_rows *rows, uint8_t *to, size_t to_stride);
    void (*pack_panel)(const int8_columns *columns, uint8_t *to);
    void (*sum_rows)(const int8_gemm_args *work, uint32_t *sums);
    void (*gemm)(const int8_gemm_args *work);
    void (*depthwise)(const int8_windows *windows, uint32_t *sums, size_t sums_stride);
    void (*max_pool)(const int8_windows *windows, uint8_t *result);
    void (*rescale)(const int8_rescaling *how, const int8_sums *sums);
    void (*look_up)(const uint8_t *table, const uint8_t *indices, size_t count, uint8_t *result);
    /* Writes the smallest and the largest of one or more floats, or twice NaN if they have one. */
    void (*find_range)(const float *from, size_t count, float *range);
    int8_winograd_kernels winograd;
    /* May be NULL. A faster GEMM for constant weights, with all that it needs, and `split_vectors`. */
    const struct int8_kernels *for_constants;
    /*
     * Counts the vectors of weights that must be split, among those of one vector of a panel's columns. Unless `rests`
     * is NULL, this splits them too.
     */
    size_t (*split_vectors)(uint8_t *first, size_t stride, size_t runs, size_t run_words, int8_rest *rests);
} int8_kernels;

/* What a packed column takes, with its sum. */
static inline size_t int8_column_bytes(size_t word_elements, size_t runs, size_t run_elements) {
    return sizeof(uint32_t) + runs * round_up(run_elements, word_elements);
}

/* The bits to flip in an element or zero point that has `dtype` and is wanted as `wanted`. */
static inline uint8_t int8_flip(miai_dtype dtype, miai_dtype wanted) {
    return dtype == wanted ? 0 : TOP_BIT;
}

/* The value that an element or zero point has once it is flipped to be `wanted`. */
static inline int32_t int8_value_as(uint8_t byte, miai_dtype dtype, miai_dtype wanted) {
    return (byte ^ int8_flip(dtype, MIAI_U8)) - (wanted == MIAI_I8 ? TOP_BIT : 0);
}

extern const int8_kernels int8_portable;
extern const int8_kernels int8_neon;
extern const int8_kernels int8_neondot;
extern const int8_kernels int8_avx2;
extern const int8_kernels int8_avx2_bytes;
extern const int8_kernels int8_avxvnni;
extern const int8_kernels int8_avx512;
extern const int8_kernels int8_avx512vnni;

#endif
