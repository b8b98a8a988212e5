/* The threaded GEMM behind MatMulInteger and ConvInteger. */
#ifndef MIAI_CPU_SIMD_OPS_INTEGER_GEMM_H
#define MIAI_CPU_SIMD_OPS_INTEGER_GEMM_H

#include "cpu/simd/int8/pack.h"
#include "cpu/simd/ops/conv_shape.h"

/* A step's inputs, in the order of the node's. */
enum {
    INPUT_LEFT,
    INPUT_RIGHT,
    INPUT_LEFT_ZERO,
    INPUT_RIGHT_ZERO
};

/* Returns a row of a left matrix: in place, or written to `spare`. */
typedef const uint8_t *(*read_row_fn)(const job *run, size_t matrix, size_t row, uint8_t *spare);

typedef struct integer_gemm {
    size_t matrices, rows;
    read_row_fn read_row;
    view left;       /* for read_row */
    conv_shape conv; /* likewise */
    view left_zero;  /* its axes count the rows of all matrices */
    view right_zero; /* its axes count the matrices, and the last one the columns */
    view right_of;   /* its axes count the matrices, and its offsets number the right ones */
    size_t result_matrix_stride, result_row_stride;

    /* integer_gemm_emit fills in the rest. */
    const int8_kernels *with;
    miai_dtype left_type, right_type;
    size_t k_size, columns;
    size_t row_words;
    size_t block_rows, row_blocks;
    size_t block_columns, column_blocks;
} integer_gemm;

/* Emits the steps that compute `node`, whose result lies in `order`. */
void integer_gemm_emit(builder *b, const miai_node *node, const char *kernel, integer_gemm plan,
                       const int8_matrices *right, layout order);

#endif
