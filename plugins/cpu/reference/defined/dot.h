/* The dot product of docs/arithmetic.md. */
#ifndef MIAI_CPU_REFERENCE_DEFINED_DOT_H
#define MIAI_CPU_REFERENCE_DEFINED_DOT_H

#include <stddef.h>

/* result[rows][columns] = left[rows][terms] * right[terms][columns]. Strides lie between rows. */
typedef struct defined_product {
    const float *left, *right;
    float *result;
    size_t left_stride, right_stride, result_stride;
    size_t rows, terms, columns;
} defined_product;

void defined_gemm(const defined_product *product);

/* Of `count` pairs, whose elements lie `a_step` and `b_step` apart. */
float defined_dot(const float *a, size_t a_step, const float *b, size_t b_step, size_t count);

#endif
