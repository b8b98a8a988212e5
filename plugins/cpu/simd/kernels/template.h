/* What a vector layer includes first. It includes table.h last. */
#ifndef MIAI_CPU_SIMD_KERNELS_TEMPLATE_H
#define MIAI_CPU_SIMD_KERNELS_TEMPLATE_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "cpu/simd/kernels/kernels.h"

/* Sizes reach the templates as constant arguments; with loops unrolled, their arrays of vectors become registers. */
#define INLINE static inline __attribute__((always_inline))
#if defined(__clang__)
/* Given a number, Clang unrolls before it inlines, and the real count then runs in the loop for the remainder. */
#pragma clang diagnostic ignored "-Wpass-failed"
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif
#define UNROLLED(index, count) UNROLL for (size_t index = 0; (index) < (count); (index)++)

/* Hides an integer's or pointer's origin, so that the compiler does not trade it for many precomputed ones that spill.
 */
#define OPAQUE(value) __asm__("" : "+r"(value))

/* Makes the compiler finish a vector here. GCC otherwise delays work, and copies or spills the operands meanwhile. */
#if defined(__x86_64__) && !defined(__clang__)
#define KEEP_IN_REGISTER(vector) __asm__("" : "+v"(vector))
#elif defined(__aarch64__) && !defined(__clang__)
/* Volatile, because on Arm it also moves loads far ahead before it assigns registers. */
#define KEEP_IN_REGISTER(vector) __asm__ volatile("" : "+w"(vector))
#else
#define KEEP_IN_REGISTER(vector) (void)(vector)
#endif

#endif
