/* The weights of MatMulNBits: columns of packed integers, with a scale and a zero point for each block of rows. */
#ifndef MIAI_FORMATS_ONNX_PACKED_MATRIX_H
#define MIAI_FORMATS_ONNX_PACKED_MATRIX_H

#include "core/graph/graph.h"

typedef struct packed_matrix {
    int bits;
    int64_t block;
    int64_t rows, columns, blocks; /* K, N, and the blocks of a column */
    const miai_node *weights;      /* u8 */
    const miai_node *scales;       /* floats */
    const miai_node *zeros;        /* packed like the weights, floats like the scales, or NULL */
} packed_matrix;

/* The elements that each column has in the weights, and in the zero points. */
int64_t packed_column_bytes(const packed_matrix *m);
int64_t packed_column_zeros(const packed_matrix *m);

/*
 * The constant f32[K, N], made in one pass. Folding the same arithmetic op by op needs five times the memory. The
 * tensors' sizes must have been checked. NULL, and no failure, unless all are constants and the result is affordable.
 */
const miai_node *packed_matrix_fold(graph *g, const packed_matrix *m);

#endif
