/*
 * Running a product. A pass takes a block of rows through one chunk of the depth of a block of panels. While a panel
 * is multiplied, the next piece of the weights, a share of the next pass's rows and the epilogue's operands are
 * fetched.
 */
#ifndef MIAI_CPU_SIMD_OPS_GEMM_RUN_H
#define MIAI_CPU_SIMD_OPS_GEMM_RUN_H

#include "cpu/simd/int16/format.h"
#include "cpu/simd/knobs.h"
#include "cpu/simd/ops/conv_shape.h"
#include "cpu/simd/panels.h"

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

void gemm_run(const job *run, size_t task, void *scratch);

#endif
