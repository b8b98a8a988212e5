/*
 * Runs a GEMM step. A pass multiplies one block of rows by one block of panels, over one chunk of K. While the kernel
 * works on a panel, it prefetches the next weights, part of the next pass's rows and the epilogue's operands.
 */
#ifndef MIAI_CPU_SIMD_OPS_GEMM_RUN_H
#define MIAI_CPU_SIMD_OPS_GEMM_RUN_H

#include "cpu/simd/int16/format.h"
#include "cpu/simd/knobs.h"
#include "cpu/simd/ops/conv_shape.h"
#include "cpu/simd/paired/format.h"
#include "cpu/simd/panels.h"

typedef struct gemm_plan gemm_plan;

/* A block of one group's left operand: a range of rows by a range of K. */
typedef struct left_part {
    size_t group;
    size_t row, rows;
    size_t k, k_count;
} left_part;

/* Writes a block of the im2col matrix, with its rows `copy_stride` floats apart. */
typedef void (*im2col_fn)(const job *run, const left_part *part, float *rows);

/* How much of the left operand is zero. A sparse GEMM beats dense f32 at ZEROS_MANY, and int16 at ZEROS_MOST. */
typedef enum zero_share {
    ZEROS_FEW,
    ZEROS_MANY,
    ZEROS_MOST
} zero_share;

struct gemm_plan {
    size_t segments; /* runs of rows that share one stride and one right operand */
    size_t segment_rows;
    ptrdiff_t segment_stride;
    size_t row_stride;
    im2col_fn im2col; /* NULL if the rows are read in place */
    conv_shape conv;
    panels right;
    size_t groups; /* of a grouped convolution: each reads its own range of K and writes its own columns */
    bool right_per_segment;
    zero_share zeros;
    cpu_knobs knobs;
    /* gemm_step chooses the rest. */
    bool drops_zeros;
    bool may_pair;
    size_t row_blocks, column_blocks;
    size_t chunks, chunk_k; /* K is cut into `chunks` of `chunk_k` */
    size_t panels_together; /* panels whose sums go through the epilogue in one call */
    size_t sum_stride;
    size_t total_floats; /* of scratch, for the totals of the groups of chunks; 0 if there is one group */
    size_t copy_stride;  /* 0 if the left operand is not copied */
    int16_format int16;
    paired_format paired;
};

void gemm_run(const job *run, size_t task, void *scratch);

#endif
