/* What a vector layer includes first. It includes table.h last. */
#ifndef MIAI_CPU_TEMPLATE_H
#define MIAI_CPU_TEMPLATE_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "cpu/simd/kernels/kernels.h"

/* Sizes reach the templates as constant arguments; with loops unrolled, their arrays of vectors become registers. */
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED(index, count) _Pragma("GCC unroll 16") for (size_t index = 0; (index) < (count); (index)++)

/* Hides an integer's or pointer's origin, so that the compiler does not trade it for many precomputed ones that spill.
 */
#define OPAQUE(value) __asm__("" : "+r"(value))

/* Makes the compiler finish a vector here. GCC otherwise delays work, and copies or spills the operands meanwhile. */
#if defined(__x86_64__) && !defined(__clang__)
#define KEEP_IN_REGISTER(vector) __asm__("" : "+v"(vector))
#else
#define KEEP_IN_REGISTER(vector) (void)(vector)
#endif

#endif
