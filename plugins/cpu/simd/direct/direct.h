/*
 * The kernels of direct convolution, which read their windows from the image and need no im2col. Each sum adds its taps
 * in a fixed order, so the way that an image is cut into tiles and tasks never changes the bits.
 */
#ifndef MIAI_CPU_SIMD_DIRECT_DIRECT_H
#define MIAI_CPU_SIMD_DIRECT_DIRECT_H

#include "cpu/simd/kernels/kernels.h"
#include "cpu/simd/ops/conv_shape.h"

#define TILE_POINTS 8 /* in the highest register tile */
#define MAX_TILE_OPS 8

/* What a kernel can do to a tile of sums before it stores them. A column is an output channel. */
typedef enum tile_op_kind {
    TILE_ADD_COLUMNS,    /* x + data, which has a value for each column */
    TILE_MUL_COLUMNS,    /* x * data */
    TILE_LEAKY_COLUMNS,  /* max(x, x * data) */
    TILE_ADD_ROWS,       /* x + data, which has a value for each point and column */
    TILE_AFFINE,         /* x * scale + shift */
    TILE_CLAMP,          /* x between `low` and `high` */
    TILE_GATE,           /* x * clamp(x * scale + shift), such as hard-swish */
    TILE_UNFUSED_AFFINE, /* these two round the product before the sum */
    TILE_UNFUSED_GATE,
    TILE_DIVIDE, /* x / scale */
    TILE_LEAKY   /* max(x, x * scale) */
} tile_op_kind;

typedef struct tile_op {
    tile_op_kind kind;
    float scale, shift, low, high;
    const float *data;
    ptrdiff_t sample_stride, point_stride;
} tile_op;

/* Where one call of a kernel puts its consecutive points. */
typedef struct tile_output {
    const tile_op *ops;
    size_t op_count;
    size_t sample, point; /* of the first point, for the operands of `ops` */
    float *result;        /* column 0 of the first point */
    size_t stride;
} tile_output;

/* Whole lines of one sample's result, or a part of one line. */
typedef struct image_block {
    size_t sample;
    size_t y, lines;
    size_t x, width;
} image_block;

/* The distances between the elements of an image, in floats. */
typedef struct image_strides {
    ptrdiff_t sample, channel, line, point;
} image_strides;

/* A block's windows, none of which has a tap in the padding. */
typedef struct window_grid {
    const float *first;
    size_t lines, width;
    ptrdiff_t line_stride, point_stride, group_stride;
    const int32_t *offsets; /* of each of a window's `k_size` elements */
    size_t k_size;
} window_grid;

/* The output channels of each group are cut into panels of three vectors, and then of two. */
typedef struct filter_panels {
    size_t lanes;
    size_t columns, padded_columns; /* of a group */
    size_t count, wide_count;       /* likewise */
} filter_panels;

static inline size_t filter_panel_start(const filter_panels *shape, size_t panel) {
    return smaller((2 * panel + smaller(panel, shape->wide_count)) * shape->lanes, shape->padded_columns);
}

/* The lanes of a vector are output channels. */
typedef struct dense_work {
    window_grid windows;
    const float *weights; /* each panel has `k_size` rows */
    filter_panels panels;
    size_t first_panel, end_panel; /* counted across the groups */
    bool has_cold_weights;         /* which are then prefetched, in place of the next windows */
    tile_output output;
} dense_work;

/* The lanes of a vector are points of a line. Windows are 1 float apart, and lines are padded to whole vectors. */
typedef struct planar_work {
    window_grid windows;
    const float *filters; /* a row of `k_size` for each output channel */
    size_t groups, columns;
    float *result; /* a row for each output channel, with room for a vector after the last point */
    size_t result_stride;
} planar_work;

typedef struct depthwise_work {
    const conv_shape *conv;
    const float *image; /* the sample, whose channels are contiguous */
    image_strides strides;
    size_t ring_lines;    /* if not 0, line y of the image is at y modulo this */
    const float *weights; /* a row for each tap, padded to whole vectors; NULL for a max pool */
    size_t weight_stride;
    bool sums_in_order; /* of the taps, row by row */
    image_block block;
    tile_output output;
} depthwise_work;

/* Each result row is a weighted sum of rows of a table. A tap whose index is out of range reads zeros. */
typedef struct blend_work {
    const float *table;
    size_t choices, table_stride;
    const int64_t *indices; /* of the first result row; a negative one counts from the end */
    const float *weights;   /* likewise; NULL copies the row of a single tap */
    size_t taps, tap_stride;
    size_t rows, columns;
    float *result;
} blend_work;

typedef struct direct_kernels {
    size_t lanes;
    const struct direct_kernels *narrower; /* may be NULL: kernels with shorter vectors, for layers that fit in one */
    void (*dense)(const dense_work *work);
    void (*planar)(const planar_work *work);
    void (*depthwise)(const depthwise_work *work);
    void (*blend)(const blend_work *work);
    /* Multiplies each row by `factors`, and packs the rows. */
    void (*scale_columns)(strided_rows from, size_t rows, size_t columns, const float *factors, float *to);
} direct_kernels;

extern const direct_kernels direct_portable;
extern const direct_kernels direct_portable_fma;
extern const direct_kernels direct_neon;
extern const direct_kernels direct_avx2;
extern const direct_kernels direct_avx512;

#endif
