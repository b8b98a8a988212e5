/* The threaded GEMM behind MatMulInteger and ConvInteger. */
#ifndef MIAI_CPU_SIMD_OPS_INTEGER_GEMM_H
#define MIAI_CPU_SIMD_OPS_INTEGER_GEMM_H

#include "cpu/simd/int8/pack.h"
#include "cpu/simd/ops/conv_shape.h"
#include "cpu/simd/ops/integer_step.h"

/* Consecutive rows of a matrix: part of one line, or whole lines of one sample. */
typedef struct row_block {
    size_t matrix, sample;
    size_t line, lines;
    size_t x, width;
} row_block;

typedef struct integer_gemm integer_gemm;

/* How a block's rows are packed. */
typedef struct row_packer {
    size_t (*bytes)(const integer_gemm *plan, size_t lines, size_t width);
    /* Writes where each row starts. Returns the bytes from one of a row's runs to the next. */
    size_t (*pack)(const job *run, const row_block *block, uint8_t *to, size_t *row_offsets);
} row_packer;

/* For one line of rows that are those of `left`, whose last two axes are a matrix with contiguous rows. */
extern const row_packer matrix_rows;

struct integer_gemm {
    size_t matrices;
    size_t samples, lines, width; /* these count the rows of a matrix */
    const row_packer *packer;
    view left;       /* for the packer */
    conv_shape conv; /* likewise */
    view left_zero;  /* its axes count the rows of all matrices */
    view right_zero; /* its axes count the matrices, and the last one the columns */
    view right_of;   /* its axes count the matrices, and its offsets number the right ones */
    bool are_groups; /* the matrices' results lie side by side, and not one after another */

    /* integer_gemm_step fills in the rest. */
    const int8_kernels *with;
    miai_dtype left_type, right_type;
    size_t panel_bytes, panel_vectors; /* as in int8_panels */
    size_t runs, run_elements, columns;
    bool zeros_vary; /* from row to row, or from column to column */
    bool needs_row_sums;
    size_t line_parts, width_parts, column_parts;
    size_t width_unit;              /* of which a part of a line is a multiple */
    size_t block_rows, block_bytes; /* at most */
    size_t chunk_rows, chunk_columns;
};

/* Returns the step that computes `node`, for the caller to open. */
step *integer_gemm_step(builder *b, const miai_node *node, const char *kernel, integer_gemm plan,
                        const int8_matrices *right);

#endif
