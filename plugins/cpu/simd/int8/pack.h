/* The packed right operand of an integer GEMM. int8.h describes its panels. */
#ifndef MIAI_CPU_SIMD_INT8_PACK_H
#define MIAI_CPU_SIMD_INT8_PACK_H

#include "cpu/simd/builder.h"

/* The bits to flip in an element or zero point that has `dtype` and is wanted as `wanted`. */
static inline uint8_t int8_flip(miai_dtype dtype, miai_dtype wanted) {
    return dtype == wanted ? 0 : TOP_BIT;
}

static inline int32_t int8_as_signed(uint8_t byte, miai_dtype dtype) {
    return (byte ^ int8_flip(dtype, MIAI_U8)) - TOP_BIT;
}

/* Matrices to pack. K consists of `taps` runs of equal length, as in a convolution's filters. */
typedef struct int8_matrices {
    const miai_node *node;
    view stack; /* the first `batch_axes` axes count the matrices */
    int batch_axes;
    size_t k_size, columns, taps;
    ptrdiff_t k_stride, column_stride, tap_stride;
} int8_matrices;

/*
 * Returns where the panels are, one matrix after another. A constant is packed now, and `*weights` gets the reference,
 * for the step that reads it. Anything else is packed by a step that this emits.
 */
place int8_pack_right(builder *b, const int8_matrices *source, packed_weights **weights);

#endif
