/*
 * Loads and stores elements in the two types that scalar kernels compute in. Every float becomes a `double`. Every
 * integer becomes a `uint64_t`, sign-extended if its type is signed, and a bool becomes 0 or 1.
 */
#ifndef MIAI_CPU_SCALAR_VALUES_H
#define MIAI_CPU_SCALAR_VALUES_H

#include <miai/backend.h>

/* A tensor's elements. */
typedef struct scalar_source {
    const void *data;
    miai_dtype dtype;
} scalar_source;

static inline scalar_source scalar_input(const miai_node *node, const void *const *inputs, size_t position) {
    return (scalar_source){inputs[position], node->inputs[position]->dtype};
}

static inline double scalar_real_at(scalar_source source, int64_t index) {
    if (source.dtype == MIAI_F32) {
        return ((const float *)source.data)[index];
    }
    if (source.dtype == MIAI_F64) {
        return ((const double *)source.data)[index];
    }
    uint16_t half = ((const uint16_t *)source.data)[index];
    return source.dtype == MIAI_F16 ? miai_f16_to_f32(half) : miai_bf16_to_f32(half);
}

static inline uint64_t scalar_integer_at(scalar_source source, int64_t index) {
    switch (source.dtype) {
    case MIAI_I8:
        return (uint64_t)((const int8_t *)source.data)[index];
    case MIAI_I16:
        return (uint64_t)((const int16_t *)source.data)[index];
    case MIAI_I32:
        return (uint64_t)((const int32_t *)source.data)[index];
    case MIAI_U8:
        return ((const uint8_t *)source.data)[index];
    case MIAI_U16:
        return ((const uint16_t *)source.data)[index];
    case MIAI_U32:
        return ((const uint32_t *)source.data)[index];
    case MIAI_BOOL:
        return ((const uint8_t *)source.data)[index] != 0;
    default:
        return ((const uint64_t *)source.data)[index];
    }
}

/* An integer that counts something, clamped to between 0 and `most`. */
static inline size_t scalar_length_at(scalar_source source, size_t index, size_t most) {
    uint64_t length = scalar_integer_at(source, (int64_t)index);
    return miai_dtype_is_signed(source.dtype) && (int64_t)length < 0 ? 0 : length < most ? (size_t)length : most;
}

/* These read `count` elements that lie `step` apart. */
void scalar_load_reals(double *values, scalar_source source, int64_t first, int64_t step, size_t count);
void scalar_load_integers(uint64_t *values, scalar_source source, int64_t first, int64_t step, size_t count);

/* These write `count` consecutive elements. Floats are rounded once, and integers keep their low bits. */
void scalar_store_reals(void *data, miai_dtype dtype, size_t first, const double *values, size_t count);
void scalar_store_integers(void *data, miai_dtype dtype, size_t first, const uint64_t *values, size_t count);

static inline void scalar_store_real(void *data, miai_dtype dtype, size_t index, double value) {
    scalar_store_reals(data, dtype, index, &value, 1);
}

static inline void scalar_store_integer(void *data, miai_dtype dtype, size_t index, uint64_t value) {
    scalar_store_integers(data, dtype, index, &value, 1);
}

/* A mask of the bits that an integer type or a bool uses. */
static inline uint64_t scalar_all_bits(miai_dtype dtype) {
    return dtype == MIAI_BOOL ? 1 : UINT64_MAX >> (64 - 8 * miai_dtype_size(dtype));
}

static inline uint64_t scalar_highest(miai_dtype dtype) {
    return scalar_all_bits(dtype) >> (miai_dtype_is_signed(dtype) ? 1 : 0);
}

static inline uint64_t scalar_lowest(miai_dtype dtype) {
    return miai_dtype_is_signed(dtype) ? ~scalar_highest(dtype) : 0;
}

#endif
