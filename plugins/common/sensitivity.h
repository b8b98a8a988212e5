/*
 * Finds the GEMMs that must stay in f32 at half precision. The error of a 16-bit GEMM is proportional to the norm of
 * the row, which swamps small results. Most networks tolerate that. A logarithm does not, since it makes the quiet
 * bands of a spectrum count as much as the loud ones. Neither does a divisor, or the base of a Pow that takes a higher
 * root. Nor does a MatMul that is cast to integers, as in the lowering of MatMulInteger: its sums must be exact.
 */
#ifndef MIAI_COMMON_SENSITIVITY_H
#define MIAI_COMMON_SENSITIVITY_H

#include <miai/backend.h>

/* Whether a tensor's small elements matter as much as its large ones. */
typedef enum sensitivity {
    INSENSITIVE,
    SENSITIVE_UNLESS_POOLED, /* feeds a divisor or a root; a reduction on the way makes that a harmless norm */
    SENSITIVE_ALWAYS
} sensitivity;

/* Returns each node's sensitivity, by index, or NULL if memory ran out. The caller frees it. */
sensitivity *sensitivity_of_nodes(const miai_graph *graph);

#endif
