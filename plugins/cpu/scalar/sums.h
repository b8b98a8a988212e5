/* The float32 sums of docs/arithmetic.md, in scalar code. The vector kernels share the steps between their blocks. */
#ifndef MIAI_CPU_SCALAR_SUMS_H
#define MIAI_CPU_SCALAR_SUMS_H

#include <math.h>
#include <stddef.h>

#define PARTIAL_SUMS 16   /* that take a block's terms in turn */
#define REDUCED_BLOCK 256 /* terms */
#define PLAIN_UPDATES 512 /* a ScatterElements with more along its axis compensates its sums */

typedef struct compensated {
    float total, error;
} compensated;

/* a + b, and exactly what rounding took from it. An infinite total has no error, and so does not turn into NaN. */
static inline compensated two_sum(float a, float b) {
    float total = a + b;
    float kept = total - a;
    float error = (a - (total - kept)) + (b - kept);
    return (compensated){total, fabsf(error) < INFINITY ? error : 0};
}

static inline compensated add_compensated(compensated sum, float term) {
    return two_sum(sum.total, term + sum.error);
}

/* A reduction's sum, a term at a time. It starts as all zeros. */
typedef struct running_sum {
    float parts[PARTIAL_SUMS];
    size_t count; /* of terms in `parts` */
    compensated blocks;
} running_sum;

void running_sum_add(running_sum *sum, float term);
void running_sum_add_square(running_sum *sum, float x);
float running_sum_finish(running_sum *sum);

/* Floats that lie `step` apart. */
typedef struct float_line {
    const float *first;
    size_t step, count;
} float_line;

/* What a norm knows of a line. The mean is kept in two parts, which matters when it is far larger than the spread. */
typedef struct norm_moments {
    float mean;
    float rest;        /* the mean of x - mean */
    float mean_square; /* of x - mean */
} norm_moments;

/* 1 / sqrt(variance + epsilon). The line is read only if its squares have overflowed. */
float scalar_norm_factor(const float_line *line, const norm_moments *moments, float epsilon);

/* The running sums have the line's step. */
void scalar_cumulative_sum(float_line line, float *sums);

#endif
