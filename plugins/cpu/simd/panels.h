/* The packed form of a product's right side: panels of a few vectors' width, each contiguous and padded with zeros. */
#ifndef MIAI_CPU_PANELS_H
#define MIAI_CPU_PANELS_H

#include "cpu/simd/kernels/kernels.h"

typedef struct panels {
    size_t depth;
    size_t columns;
    size_t padded_columns;
    size_t count;
    size_t width;      /* in columns, of all but the last two panels */
    size_t last_start; /* the first column of the last panel */
} panels;

/* A matrix in memory. Its depth is `taps` runs of equal length, as in a convolution's filters. */
typedef struct matrix_source {
    const float *data;
    ptrdiff_t column_stride;
    ptrdiff_t depth_stride;
    size_t taps;
    ptrdiff_t tap_stride;
} matrix_source;

panels panels_of(const kernels *with, size_t depth, size_t columns);

static inline size_t panels_floats(const panels *shape) {
    return shape->depth * shape->padded_columns;
}

/* The first column of a panel; for `count`, the padded end. The panel lies `depth` times as far into the matrix. */
static inline size_t panel_start(const panels *shape, size_t panel) {
    return panel + 1 < shape->count ? panel * shape->width
           : panel < shape->count   ? shape->last_start
                                    : shape->padded_columns;
}

/* `packed` is the start of the whole matrix. */
void panel_pack(const panels *shape, size_t panel, const matrix_source *source, float *packed);

/* Runs `work` on panels `first` to `end` - 1, whose results lie side by side. Its fetches are spread over them. */
void panels_multiply(const kernels *with, const panels *shape, const float *packed, size_t first, size_t end,
                     product work);

#endif
