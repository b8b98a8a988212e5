/*
 * libm's functions on doubles, with the same bits on every system: they use only operations that IEEE 754 defines
 * exactly. Special values are C's. exp, log, pow, sin and cos are within 1 ulp, and the others within 4. exp, log and
 * pow are rounded almost correctly, so a result that a double can hold is exact.
 */
#ifndef MIAI_COMMON_MATH64_H
#define MIAI_COMMON_MATH64_H

#include <stdint.h>

#define MATH64_LN2 0.6931471805599453

double math64_exp(double x);
double math64_expm1(double x);
double math64_log(double x);
double math64_log1p(double x);
double math64_pow(double x, double y);
double math64_sin(double x);
double math64_cos(double x);
double math64_tanh(double x);
double math64_erf(double x);
double math64_erfc(double x);

typedef struct math64_phasor {
    double re, im;
} math64_phasor;

/* exp(-2 pi i * step / steps). It is exact on the axes, so that a real bin of a Dft gets no stray imaginary part. */
math64_phasor math64_root_of_unity(uint64_t step, uint64_t steps);

#endif
