/* The Det op, by Gaussian elimination with partial pivoting. It is in double, or in float32 if `reproducible`. */
#ifndef MIAI_CPU_SCALAR_DETERMINANT_H
#define MIAI_CPU_SCALAR_DETERMINANT_H

#include <miai/backend.h>

size_t scalar_determinant_scratch_bytes(const miai_node *node);

/* Computes the elements from `first` up to `end`, from row-major matrices. */
void scalar_determinants(const miai_node *node, bool reproducible, const void *input, void *output, size_t first,
                         size_t end, void *scratch);

#endif
