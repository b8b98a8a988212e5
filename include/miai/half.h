/* Conversions for the two 16-bit float types. Narrowing rounds to nearest, ties to even. */
#ifndef MIAI_HALF_H
#define MIAI_HALF_H

#include <stdint.h>
#include <string.h>

static inline float miai_f32_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t miai_f32_to_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float miai_bf16_to_f32(uint16_t half) {
    return miai_f32_from_bits((uint32_t)half << 16);
}

static inline uint16_t miai_f32_to_bf16(float value) {
    uint32_t bits = miai_f32_to_bits(value);
    if ((bits & 0x7fffffffU) > 0x7f800000U) {
        return (uint16_t)(bits >> 16 | 0x40U);
    }
    return (uint16_t)((bits + 0x7fffU + (bits >> 16 & 1U)) >> 16);
}

static inline float miai_f16_to_f32(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000U) << 16;
    uint32_t exponent = half >> 10 & 0x1fU;
    uint32_t fraction = half & 0x3ffU;
    if (exponent == 0) {
        return miai_f32_from_bits(sign | miai_f32_to_bits((float)fraction / 16777216.0F));
    }
    exponent = exponent == 0x1fU ? 0xffU : exponent + 112;
    return miai_f32_from_bits(sign | exponent << 23 | fraction << 13);
}

static inline uint16_t miai_f32_to_f16(float value) {
    uint32_t sign = miai_f32_to_bits(value) >> 16 & 0x8000U;
    uint32_t size = miai_f32_to_bits(value) & 0x7fffffffU;
    if (size > 0x7f800000U) {
        return (uint16_t)(sign | 0x7e00U);
    }
    if (size >= 0x477ff000U) { /* 65520, halfway past the largest finite value */
        return (uint16_t)(sign | 0x7c00U);
    }
    if (size < 0x38800000U) { /* subnormal: a float32 next to 0.5 has the same spacing, so the sum rounds it */
        return (uint16_t)(sign | (miai_f32_to_bits(miai_f32_from_bits(size) + 0.5F) - 0x3f000000U));
    }
    return (uint16_t)(sign | (size - (112U << 23) + 0xfffU + (size >> 13 & 1U)) >> 13);
}

#endif
