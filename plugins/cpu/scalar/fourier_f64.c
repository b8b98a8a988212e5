/*
 * The FFT in double. That includes the window. Products that were rounded to float would now and then cancel exactly,
 * and a model that divides the parts of a bin to find its phase would get NaN.
 */
#include "cpu/scalar/fourier_plan.h"
#include "cpu/scalar/values.h"

#define SIGNALS_TOGETHER 1

typedef double real;

static inline real splat(double x) {
    return x;
}

static void load_samples(real *samples, scalar_source x, size_t first, size_t signals, size_t count) {
    scalar_load_reals(samples, x, (int64_t)(first * count), 1, signals * count);
}

static void store_parts(void *output, miai_dtype dtype, const real *parts, size_t first, size_t signals, size_t count) {
    scalar_store_reals(output, dtype, first * count, parts, signals * count);
}

#include "cpu/scalar/fourier_passes.h"

const fourier_kernel fourier_f64 = {sizeof(phasor), fill_tables, transform};
