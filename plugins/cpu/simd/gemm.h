/* The step behind MatMul and every convolution but Winograd's: rows times packed matrices, then an epilogue. */
#ifndef MIAI_CPU_GEMM_H
#define MIAI_CPU_GEMM_H

#include "cpu/simd/builder.h"
#include "cpu/simd/knobs.h"
#include "cpu/simd/panels.h"

/* A convolution over channels-last images. Arrays hold the vertical value, then the horizontal one. */
typedef struct conv_shape {
    size_t samples;
    size_t in_channels, out_channels, groups;
    size_t in_size[2], out_size[2];
    size_t taps[2], strides[2], dilations[2], pads[2];
} conv_shape;

typedef struct gemm_plan gemm_plan;

/* Writes the left side's rows `first` to `first + count - 1`, for one group, `right.depth` floats apart. */
typedef void (*gather_fn)(const gemm_plan *plan, const float *input, size_t group, size_t first, size_t count,
                          float *rows);

struct gemm_plan {
    size_t segments; /* runs of rows that have one stride and one right side */
    size_t segment_rows;
    ptrdiff_t segment_stride;
    size_t row_stride;
    gather_fn gather; /* NULL if the rows are read in place */
    conv_shape conv;
    panels right;
    size_t groups; /* right sides that read their own part of a row, and write their own columns */
    bool right_per_segment;
    cpu_knobs knobs;
    size_t row_blocks; /* the split into tasks, which gemm_step chooses */
    size_t column_blocks;
};

/* Right sides, as a view whose leading `batch_axes` count them. */
typedef struct right_side {
    const miai_node *node;
    view source;
    int batch_axes;
    matrix_source strides; /* without `data` */
} right_side;

/* A step that is not open yet. It packs `right`: now if it is constant, or else in a step before. */
step *gemm_step(builder *b, const char *kernel, gemm_plan plan, place left, const right_side *right);

#endif
