/* The step behind MatMul and every convolution but Winograd's: rows times packed matrices, then an epilogue. */
#ifndef MIAI_CPU_SIMD_OPS_GEMM_H
#define MIAI_CPU_SIMD_OPS_GEMM_H

#include "cpu/simd/builder.h"
#include "cpu/simd/int16/format.h"
#include "cpu/simd/knobs.h"
#include "cpu/simd/panels.h"

/* A convolution over channels-last images. Arrays hold the vertical value, then the horizontal one. */
typedef struct conv_shape {
    size_t samples;
    size_t in_channels, out_channels, groups;
    size_t in_size[2], out_size[2];
    size_t taps[2], strides[2], dilations[2], pads[2];
} conv_shape;

#define FLOAT_CHUNKS 32 /* of the depth, whose sums are added in float32. Such groups are added in double. */

typedef struct gemm_plan gemm_plan;

/* Some rows of one group's left side, and a range of their levels of depth. */
typedef struct left_part {
    size_t group;
    size_t row, rows;
    size_t k, k_count;
} left_part;

/* Writes a part of the left side, with its rows `copy_stride` floats apart. */
typedef void (*im2col_fn)(const job *run, const left_part *part, float *rows);

/* Leaving the left side's zeros out beats a plain f32 product if they are many, and a 16-bit one if they are most. */
typedef enum zero_share {
    ZEROS_FEW,
    ZEROS_MANY,
    ZEROS_MOST
} zero_share;

struct gemm_plan {
    size_t segments; /* runs of rows that have one stride and one right side */
    size_t segment_rows;
    ptrdiff_t segment_stride;
    size_t row_stride;
    im2col_fn im2col; /* NULL if the rows are read in place */
    conv_shape conv;
    panels right;
    size_t groups; /* right sides that read their own part of a row, and write their own columns */
    bool right_per_segment;
    zero_share zeros;
    cpu_knobs knobs;
    /* gemm_step chooses the rest. */
    bool drops_zeros;
    size_t row_blocks, column_blocks;
    size_t chunks, chunk_k; /* of the depth */
    size_t panels_together; /* go through the epilogue */
    size_t sum_stride;
    size_t total_floats; /* of scratch, for the totals in double; 0 up to FLOAT_CHUNKS */
    size_t copy_stride;  /* 0 if the left side is not copied */
    int16_format int16;
};

/* Right sides, as a view whose leading `batch_axes` count them. */
typedef struct right_side {
    const miai_node *node;
    view source;
    int batch_axes;
    matrix_source strides; /* without `data` */
} right_side;

/* Packs `right` for `user`: now if it is constant, or else in a step before. */
place pack_right(builder *b, step *user, const gemm_plan *gemm, const right_side *right);

/* A step that is not open yet. It packs `right`. */
step *gemm_step(builder *b, const miai_node *node, const char *kernel, gemm_plan plan, place left,
                const right_side *right);

void gemm_run(const job *run, size_t task, void *scratch);

#endif
