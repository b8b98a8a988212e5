/* The magnitudes that a tolerance is a share of. docs/checking.md states the rule. */
#ifndef MIAI_CHECK_SCALE_H
#define MIAI_CHECK_SCALE_H

#include <miai/miai.h>

/* A tensor of nothing but rounding noise has no scale of its own, so a scale is at least this. */
#define SCALE_FLOOR 1e-3

/* One for magnitudes below 1, and one for each power of two that float64 has above that. */
#define SCALE_BINS 1025

typedef struct tensor_scale {
    double of_bin[SCALE_BINS];
} tensor_scale;

void scale_measure(const miai_tensor *expected, tensor_scale *scale);

/* The scale of an element with this expected value. No element has a smaller scale than 0 has. */
double scale_at(const tensor_scale *scale, double expected);

#endif
