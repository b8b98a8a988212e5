/* The kernels for 64-bit Arm, compiled a second time for SDOT. floats.h and digits.h say what each function must do. */
#include "cpu/simd/kernels/neon.h"

#define FLOAT_ROWS 4

INLINE vec vec_from_f16(const uint16_t *from) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

INLINE vec vec_from_bf16(const uint16_t *from) {
    return vreinterpretq_f32_u32(vshll_n_u16(vld1_u16(from), 16));
}

#include "cpu/simd/compressed/floats.h"

#if defined(WITH_DOT)
#define DIGIT_VECTORS 4
#define HAS_DOT_PRODUCT 1
#define TAKES_8_BITS 0 /* both operands are signed */

INLINE vec_bits add_products(vec_bits weights, vec_bits digits, vec_bits sums) {
    return (vec_bits)vdotq_s32((int32x4_t)sums, (int8x16_t)weights, (int8x16_t)digits);
}

INLINE vec_bits finished_sums(vec_bits sums) {
    return sums;
}

INLINE vec_bits round_to_ints(vec x) {
    return (vec_bits)vcvtnq_s32_f32(x);
}

INLINE vec transpose_bytes(vec_bits x) {
    return (vec)vqtbl1q_u8((uint8x16_t)x, (uint8x16_t)(vec_bits){0x0c080400, 0x0d090501, 0x0e0a0602, 0x0f0b0703});
}

INLINE vec_ints larger_ints(vec_ints a, vec_ints b) {
    return (vec_ints)vmaxq_s32((int32x4_t)a, (int32x4_t)b);
}

#include "cpu/simd/compressed/digits.h"

const compressed_kernels compressed_neondot = {FLOAT_KERNELS, DIGIT_KERNELS};
#else
const compressed_kernels compressed_neon = {FLOAT_KERNELS};
#endif
