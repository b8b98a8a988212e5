/* The FFT in float32, as docs/arithmetic.md defines it. Each lane of a vector has a signal of its own. */
#include "cpu/scalar/fourier_plan.h"
#include "cpu/scalar/values.h"

#define SIGNALS_TOGETHER 4

typedef float real __attribute__((vector_size(SIGNALS_TOGETHER * sizeof(float)), aligned(sizeof(double))));

static inline real splat(double x) {
    return (real){(float)x, (float)x, (float)x, (float)x};
}

/* Lanes without a signal repeat the first. */
static void load_samples(real *samples, scalar_source x, size_t first, size_t signals, size_t count) {
    size_t starts[SIGNALS_TOGETHER];
    for (size_t lane = 0; lane < SIGNALS_TOGETHER; lane++) {
        starts[lane] = (first + (lane < signals ? lane : 0)) * count;
    }
    const float *floats = x.data;
    for (size_t i = 0; i < count; i++) {
        samples[i] = (real){floats[starts[0] + i], floats[starts[1] + i], floats[starts[2] + i], floats[starts[3] + i]};
    }
}

static void store_parts(void *output, miai_dtype dtype, const real *parts, size_t first, size_t signals, size_t count) {
    (void)dtype;
    for (size_t lane = 0; lane < signals; lane++) {
        for (size_t i = 0; i < count; i++) {
            ((float *)output)[(first + lane) * count + i] = parts[i][lane];
        }
    }
}

#include "cpu/scalar/fourier_passes.h"

const fourier_kernel fourier_f32 = {sizeof(phasor), fill_tables, transform};
