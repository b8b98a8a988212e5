/* The mean and variance of what elementwise ops make of independent normal variables. */
#ifndef MIAI_GPU_HALF_MOMENTS_H
#define MIAI_GPU_HALF_MOMENTS_H

#include <math.h>
#include <miai/backend.h>

/* A variance that is infinite or NaN means that nothing is known. */
typedef struct moments {
    double mean;
    double variance;
} moments;

#define MOMENTS_UNKNOWN ((moments){0, INFINITY})

static inline double mean_square(moments x) {
    return x.mean * x.mean + x.variance;
}

moments moments_sum(moments a, moments b);
moments moments_product(moments a, moments b);

/* Of a value that is drawn from any of these. */
moments moments_mixture(const moments *parts, size_t count);

/* Of an elementwise node, from those of its inputs. Unknown for any other op. */
moments moments_of_elementwise(const miai_node *node, const moments *inputs);

#endif
