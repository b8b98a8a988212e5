/*
 * The loops that the integer kernels are made of. They are written so that GCC vectorises them even at -O2: pointers do
 * not alias, no branch guards a load or a float operation, and the inner loop has a fixed length.
 */
#ifndef MIAI_CPU_SIMD_INTEGER_LOOPS_H
#define MIAI_CPU_SIMD_INTEGER_LOOPS_H

#include <miai/half.h>
#include <string.h>

#include "cpu/simd/integer/integer.h"

#define INLINE static inline __attribute__((always_inline))
#define PASTE_NOW(a, b, c) a##b##c
#define PASTE(a, b, c) PASTE_NOW(a, b, c)

/* NOLINTBEGIN(bugprone-macro-parentheses): these take types and statements. */

/* Runs `statement` for each `i` below `count`: first on whole vectors of elements of `size` bytes, then on the rest. */
#define FOR_EACH(count, size, statement)                                                                               \
    do {                                                                                                               \
        const size_t lanes = VECTOR_BYTES / (size);                                                                    \
        size_t done = 0;                                                                                               \
        for (; (count)-done >= lanes; done += lanes) {                                                                 \
            for (size_t lane = 0; lane < lanes; lane++) {                                                              \
                size_t i = done + lane;                                                                                \
                statement;                                                                                             \
            }                                                                                                          \
        }                                                                                                              \
        for (size_t i = done; i < (count); i++) {                                                                      \
            statement;                                                                                                 \
        }                                                                                                              \
    } while (0)

INLINE size_t narrower(size_t a, size_t b) {
    return a < b ? a : b;
}

/* A map_fn. `expression` reads x[i], y[i] and z[i]; the first operand has type X and the others type Y. */
#define MIXED_MAP(name, X, Y, Result, expression)                                                                      \
    static void name(const void *restrict a, const void *restrict b, const void *restrict c, size_t count,             \
                     void *restrict result) {                                                                          \
        const X *x = a;                                                                                                \
        const Y *y = b;                                                                                                \
        const Y *z = c;                                                                                                \
        (void)y;                                                                                                       \
        (void)z;                                                                                                       \
        FOR_EACH(count, narrower(sizeof(X), sizeof(Result)), ((Result *)result)[i] = (Result)(expression));            \
    }

#define MAP(name, T, Result, expression) MIXED_MAP(name, T, T, Result, expression)

/* Defines a reduce_fn. `expression` combines `total` and `x`. A contiguous reduction keeps one total in each lane. */
#define REDUCTION(name, T, identity, expression)                                                                       \
    INLINE T PASTE(name, _, join)(T total, T x) {                                                                      \
        return (T)(expression);                                                                                        \
    }                                                                                                                  \
    INLINE T PASTE(name, _, row)(const T *values, size_t count) {                                                      \
        enum {                                                                                                         \
            LANES = VECTOR_BYTES / sizeof(T)                                                                           \
        };                                                                                                             \
        T total = (identity);                                                                                          \
        size_t done = 0;                                                                                               \
        if (count >= LANES) {                                                                                          \
            T totals[LANES];                                                                                           \
            for (size_t i = 0; i < LANES; i++) {                                                                       \
                totals[i] = (identity);                                                                                \
            }                                                                                                          \
            for (; count - done >= LANES; done += LANES) {                                                             \
                for (size_t i = 0; i < LANES; i++) {                                                                   \
                    totals[i] = PASTE(name, _, join)(totals[i], values[done + i]);                                     \
                }                                                                                                      \
            }                                                                                                          \
            for (size_t i = 0; i < LANES; i++) {                                                                       \
                total = PASTE(name, _, join)(total, totals[i]);                                                        \
            }                                                                                                          \
        }                                                                                                              \
        for (; done < count; done++) {                                                                                 \
            total = PASTE(name, _, join)(total, values[done]);                                                         \
        }                                                                                                              \
        return total;                                                                                                  \
    }                                                                                                                  \
    static void name(const void *restrict first, size_t rows, size_t stride, size_t columns, void *restrict result) {  \
        const T *values = first;                                                                                       \
        T *totals = result;                                                                                            \
        if (stride == 1) {                                                                                             \
            totals[0] = PASTE(name, _, row)(values, rows);                                                             \
            return;                                                                                                    \
        }                                                                                                              \
        FOR_EACH(columns, sizeof(T), totals[i] = (identity));                                                          \
        for (size_t row = 0; row < rows; row++) {                                                                      \
            FOR_EACH(columns, sizeof(T), totals[i] = PASTE(name, _, join)(totals[i], values[row * stride + i]));       \
        }                                                                                                              \
    }

INLINE uint32_t chosen_bits(bool condition, uint32_t then, uint32_t otherwise) {
    return otherwise ^ ((then ^ otherwise) & (0 - (uint32_t)condition));
}

/* These two give the results of miai/half.h without its branches. */
INLINE float widened_f16(uint32_t half) {
    uint32_t size = half & 0x7fffU;
    uint32_t normal = (size << 13) + chosen_bits(size >= 0x7c00U, 224U << 23, 112U << 23);
    uint32_t subnormal = miai_f32_to_bits((float)(int32_t)size * 0x1p-24F);
    return miai_f32_from_bits((half & 0x8000U) << 16 | chosen_bits(size < 0x400U, subnormal, normal));
}

INLINE uint32_t rounded_to_f16(float value) {
    uint32_t size = miai_f32_to_bits(value) & 0x7fffffffU;
    uint32_t normal = (size - (112U << 23) + 0xfffU + (size >> 13 & 1U)) >> 13;
    uint32_t subnormal = miai_f32_to_bits(miai_f32_from_bits(size) + 0.5F) - 0x3f000000U;
    uint32_t finite = chosen_bits(size < 0x38800000U, subnormal, normal);
    uint32_t beyond = chosen_bits(size > 0x7f800000U, 0x7e00U, 0x7c00U);
    return (miai_f32_to_bits(value) >> 16 & 0x8000U) | chosen_bits(size < 0x477ff000U, finite, beyond);
}

/*
 * An integer as a float that rounds to the same bf16. The low bits that a float could not hold collapse into one sticky
 * bit, so that the value is rounded only once.
 */
INLINE float sticky_float(uint64_t bits, bool is_signed) {
    uint64_t sign = is_signed ? 0 - (bits >> 63) : 0;
    uint64_t size = (bits ^ sign) - sign;
    uint64_t low = (size >> 24 ? 0x7fffU : 0) | (size >> 39 ? 0x3fffffffU : 0) | (size >> 54 ? 0x1fffffffffffU : 0);
    float value = (float)((size | ((size & low) + low)) & ~low);
    return miai_f32_from_bits(miai_f32_to_bits(value) | ((uint32_t)sign & 0x80000000U));
}

/* Casts from T to each integer type, signed or not, and to each float type. CAST_TABLE lists them. */
#define CASTS(prefix, T, value)                                                                                        \
    MAP(PASTE(prefix, _to_, 8), T, uint8_t, value)                                                                     \
    MAP(PASTE(prefix, _to_, 16), T, uint16_t, value)                                                                   \
    MAP(PASTE(prefix, _to_, 32), T, uint32_t, value)                                                                   \
    MAP(PASTE(prefix, _to_, 64), T, uint64_t, value)                                                                   \
    MAP(PASTE(prefix, _to_, f32), T, float, value)                                                                     \
    MAP(PASTE(prefix, _to_, f16), T, uint16_t, rounded_to_f16((float)(value)))                                         \
    MAP(PASTE(prefix, _to_, bf16), T, uint16_t,                                                                        \
        miai_f32_to_bf16(sizeof(T) < 4 ? (float)(value) : sticky_float((uint64_t)(value), (T)-1 < 1)))

/* NOLINTEND(bugprone-macro-parentheses) */

#define CAST_TABLE(prefix, to_bool)                                                                                    \
    {                                                                                                                  \
        [MIAI_I8] = PASTE(prefix, _to_, 8), [MIAI_U8] = PASTE(prefix, _to_, 8), [MIAI_I16] = PASTE(prefix, _to_, 16),  \
        [MIAI_U16] = PASTE(prefix, _to_, 16), [MIAI_I32] = PASTE(prefix, _to_, 32),                                    \
        [MIAI_U32] = PASTE(prefix, _to_, 32), [MIAI_I64] = PASTE(prefix, _to_, 64),                                    \
        [MIAI_U64] = PASTE(prefix, _to_, 64), [MIAI_F32] = PASTE(prefix, _to_, f32), [MIAI_BOOL] = (to_bool),          \
        [MIAI_F16] = PASTE(prefix, _to_, f16), [MIAI_BF16] = PASTE(prefix, _to_, bf16),                                \
    }

#endif
