/*
 * Macros for the kernel templates. An ISA's file includes this first, defines its vector layer, then includes table.h.
 */
#ifndef MIAI_CPU_SIMD_KERNELS_TEMPLATE_H
#define MIAI_CPU_SIMD_KERNELS_TEMPLATE_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include <miai/backend.h>

#include "cpu/simd/kernels/kernels.h"

/* Sizes reach the templates as constant arguments; with loops unrolled, their arrays of vectors become registers. */
#define INLINE static inline __attribute__((always_inline))
#if defined(__clang__)
/* Given a count, Clang unrolls before it inlines, and the real iterations then all run in the remainder loop. */
#pragma clang diagnostic ignored "-Wpass-failed"
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif
/* The count stays out of the condition, since GCC refuses to unroll a loop once UBSan has put a check there. */
#define UNROLLED(index, count) UNROLL for (size_t index = 0, index##_end = (count); (index) < index##_end; (index)++)

/* Hides a value's origin, so that the compiler does not replace it with many precomputed values that spill. */
#define OPAQUE(value) __asm__("" : "+r"(value))

/* Makes the compiler finish a vector here. GCC otherwise delays work, and copies or spills the operands meanwhile. */
#if defined(__x86_64__) && !defined(__clang__)
#define KEEP_IN_REGISTER(vector) __asm__("" : "+v"(vector))
#elif defined(__aarch64__) && !defined(__clang__)
/* Volatile, because on Arm GCC also hoists loads far ahead before it assigns registers. */
#define KEEP_IN_REGISTER(vector) __asm__ volatile("" : "+w"(vector))
#else
#define KEEP_IN_REGISTER(vector) (void)(vector)
#endif

#endif
