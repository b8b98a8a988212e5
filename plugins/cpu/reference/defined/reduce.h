/* Sums, means and products of f32, as docs/arithmetic.md defines them. */
#ifndef MIAI_CPU_REFERENCE_DEFINED_REDUCE_H
#define MIAI_CPU_REFERENCE_DEFINED_REDUCE_H

#include "cpu/scalar/walk.h"

/* One result of ReduceSum, ReduceMean or ReduceProd. `terms` walks from `first`, and ends where it began. */
float defined_reduction(miai_op op, const float *first, scalar_walk *terms);

/* The taps of a window that lie on the image. Arrays are vertical, then horizontal. */
typedef struct pooled_window {
    const float *image;
    int64_t first;
    int64_t counts[2], steps[2];
    int64_t divisors[2];
} pooled_window;

float defined_average(const pooled_window *window, const int64_t *kernel_shape);

#endif
