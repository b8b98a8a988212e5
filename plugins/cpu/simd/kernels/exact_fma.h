/* A part of portable.h: a * b + c, rounded once, even on a processor that has no such instruction. */
#if defined(__aarch64__)
#include <arm_neon.h>

INLINE vec vec_exact_fma(vec a, vec b, vec c) {
    return (vec)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}
#else
typedef double wide_vec __attribute__((vector_size(2 * sizeof(vec))));
typedef uint64_t wide_bits __attribute__((vector_size(2 * sizeof(vec))));

#define WIDEN(x) __builtin_convertvector(x, wide_vec)

/* An inexact sum is rounded to the neighbour with an odd last bit. That is no tie, so rounding it again is harmless. */
static __attribute__((noinline, unused)) vec fma_rounded_to_odd(vec a, vec b, vec c) {
    wide_vec product = WIDEN(a) * WIDEN(b);
    wide_vec sum = product + WIDEN(c);
    wide_vec added = sum - product;
    wide_vec error = (product - (sum - added)) + (WIDEN(c) - added);
    wide_bits is_inexact = (wide_bits)((error < 0) | (error > 0)) & 1;
    wide_bits is_too_large = ((wide_bits)error ^ (wide_bits)sum) >> 63 & is_inexact;
    return __builtin_convertvector((wide_vec)(((wide_bits)sum - is_too_large) | is_inexact), vec);
}

/*
 * The product is exact in float64. Rounding the sum twice can go wrong only if it lands halfway between two floats, and
 * below the normal range those points lie elsewhere. Inlining this would multiply the time that the kernels take to
 * compile.
 */
static __attribute__((noinline, unused)) vec vec_exact_fma(vec a, vec b, vec c) {
    typedef uint64_t halves __attribute__((vector_size(sizeof(vec))));
    wide_vec sum = WIDEN(a) * WIDEN(b) + WIDEN(c);
    vec result = __builtin_convertvector(sum, vec);
    vec_mask is_tie = (__builtin_convertvector((wide_bits)sum, vec_mask) & 0x1fffffff) == 0x10000000;
    vec_mask size = (vec_mask)result & INT32_MAX;
    halves doubts = (halves)(is_tie | ((size > 0) & (size <= 0x800000)));
    return (doubts[0] | doubts[1]) != 0 ? fma_rounded_to_odd(a, b, c) : result;
}
#endif
