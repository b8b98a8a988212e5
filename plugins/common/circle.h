/* The points on the unit circle that Fourier transforms multiply by. */
#ifndef MIAI_COMMON_CIRCLE_H
#define MIAI_COMMON_CIRCLE_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#define FULL_TURN 6.283185307179586

typedef struct phasor {
    double re, im;
} phasor;

/* exp(-2 pi i * step / steps). It is exact on the axes, so that a real bin gets no stray imaginary part. */
static inline phasor circle_root(uint64_t step, uint64_t steps) {
    uint64_t quarters = step % steps * 4;
    double angle = FULL_TURN / 4 * (double)(quarters % steps) / (double)steps;
    double c = cos(angle);
    double s = sin(angle);
    return (const phasor[]){{c, -s}, {-s, -c}, {-c, s}, {s, c}}[quarters / steps];
}

/* Bluestein's algorithm turns a transform of `length` points into a circular convolution with this chirp's conjugate.
 */
static inline phasor circle_chirp(uint64_t position, uint64_t length) {
    return circle_root(position * position, 2 * length);
}

/* The shortest power of two in which that convolution does not wrap around. */
static inline size_t circle_convolution_length(size_t length) {
    size_t padded = 1;
    while (padded < 2 * length - 1) {
        padded *= 2;
    }
    return padded;
}

#endif
