#include "cpu/scalar/values.h"

#include <math.h>
#include <string.h>

void scalar_load_reals(double *values, scalar_source source, int64_t first, int64_t step, size_t count) {
    if (source.dtype == MIAI_F32 && step == 1) { /* the common case, in a loop that vectorises */
        for (size_t i = 0; i < count; i++) {
            values[i] = ((const float *)source.data)[(size_t)first + i];
        }
        return;
    }
    if (source.dtype == MIAI_F64 && step == 1) {
        memcpy(values, (const double *)source.data + first, count * sizeof *values);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        values[i] = scalar_real_at(source, first + (int64_t)i * step);
    }
}

void scalar_load_integers(uint64_t *values, scalar_source source, int64_t first, int64_t step, size_t count) {
    for (size_t i = 0; i < count; i++) {
        values[i] = scalar_integer_at(source, first + (int64_t)i * step);
    }
}

/*
 * Rounds to whichever neighbouring float has an odd mantissa. That float is never a tie for a narrower type, so
 * rounding again gives the same result as rounding the double directly.
 */
static float round_to_odd(double value) {
    float nearest = (float)value;
    if ((double)nearest == value || isnan(value)) {
        return nearest;
    }
    uint32_t toward_zero = miai_f32_to_bits(nearest) - (fabs((double)nearest) > fabs(value) ? 1U : 0U);
    return miai_f32_from_bits(toward_zero | 1U);
}

void scalar_store_reals(void *data, miai_dtype dtype, size_t first, const double *values, size_t count) {
    if (dtype == MIAI_F32) {
        for (size_t i = 0; i < count; i++) {
            ((float *)data)[first + i] = (float)values[i];
        }
        return;
    }
    if (dtype == MIAI_F64) {
        memcpy((double *)data + first, values, count * sizeof *values);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        float value = round_to_odd(values[i]);
        ((uint16_t *)data)[first + i] = dtype == MIAI_F16 ? miai_f32_to_f16(value) : miai_f32_to_bf16(value);
    }
}

void scalar_store_integers(void *data, miai_dtype dtype, size_t first, const uint64_t *values, size_t count) {
    size_t size = miai_dtype_size(dtype);
    for (size_t i = 0; i < count; i++) {
        if (size == 1) {
            ((uint8_t *)data)[first + i] = (uint8_t)values[i];
        } else if (size == 2) {
            ((uint16_t *)data)[first + i] = (uint16_t)values[i];
        } else if (size == 4) {
            ((uint32_t *)data)[first + i] = (uint32_t)values[i];
        } else {
            ((uint64_t *)data)[first + i] = values[i];
        }
    }
}
