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

#endif
