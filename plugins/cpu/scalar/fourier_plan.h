/* What the FFTs in float32 and in float64 share. */
#ifndef MIAI_CPU_SCALAR_FOURIER_PLAN_H
#define MIAI_CPU_SCALAR_FOURIER_PLAN_H

#include <miai/backend.h>

#define FOURIER_LARGEST_RADIX 61

typedef struct scalar_fourier scalar_fourier;

typedef struct fourier_kernel {
    size_t phasor_bytes;
    bool (*fill_tables)(scalar_fourier *plan); /* false if memory runs out */
    void (*transform)(const scalar_fourier *plan, const void *const *inputs, void *output, size_t first, size_t end,
                      void *scratch);
} fourier_kernel;

extern const fourier_kernel fourier_f32, fourier_f64;

struct scalar_fourier {
    const miai_node *node;
    const fourier_kernel *kernel;
    size_t length; /* of the signal */
    size_t points; /* of the complex transform: the length, or half of it */
    size_t padded; /* of the Stockham transform: `points`, or the length of the convolution */
    size_t buffer_points;
    size_t chirp_at, filter_at, halves_at;
    double tables[]; /* the kernel's phasors; the roots of unity for `padded` come first */
};

/* 0 if no radix divides the count. */
static inline size_t fourier_radix(size_t count) {
    for (size_t radix = count % 4 == 0 ? 4 : 2; radix <= FOURIER_LARGEST_RADIX; radix++) {
        if (count % radix == 0) {
            return radix;
        }
    }
    return 0;
}

#endif
