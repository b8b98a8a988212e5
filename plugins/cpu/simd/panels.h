/* The packed right operand of a GEMM: contiguous panels of K rows by a few vectors, padded with zero columns. */
#ifndef MIAI_CPU_SIMD_PANELS_H
#define MIAI_CPU_SIMD_PANELS_H

#include "cpu/simd/kernels/kernels.h"

typedef struct panels {
    size_t k_size;
    size_t columns;
    size_t padded_columns;
    size_t count;
    register_tile tile;
    size_t width;        /* in columns, of a full panel */
    size_t lanes;        /* floats in a vector */
    size_t narrow_first; /* leading and trailing panels that are one vector narrower, to even out the halves */
    size_t narrow_last;
} panels;

/* An unpacked matrix. K consists of `taps` runs of equal length, as in a convolution's filters. */
typedef struct matrix_source {
    const float *data;
    ptrdiff_t column_stride;
    ptrdiff_t k_stride;
    size_t taps;
    ptrdiff_t tap_stride;
} matrix_source;

panels panels_of(const kernels *with, size_t k_size, size_t columns);

static inline size_t panels_floats(const panels *shape) {
    return shape->k_size * shape->padded_columns;
}

/* A panel's first column; for `panel` = `count`, the padded end. The panel's offset is `k_size` times this. */
static inline size_t panel_start(const panels *shape, size_t panel) {
    size_t wide_end = shape->count - shape->narrow_last;
    return panel * shape->width -
           (smaller(panel, shape->narrow_first) + larger(panel, wide_end) - wide_end) * shape->lanes;
}

/* `packed` is the start of the whole matrix. */
void panel_pack(const kernels *with, const panels *shape, size_t panel, const matrix_source *source, float *packed);

/* Like `with->gemm` without extras, but sums K in blocks, so that a long K stays accurate. */
void gemm_in_blocks(const kernels *with, const gemm_args *work);

#endif
