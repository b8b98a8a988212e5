/* The kernels for 64-bit Arm. floats.h says what each function must do. */
#include "cpu/simd/kernels/neon.h"

#define FLOAT_ROWS 4

INLINE vec vec_from_f16(const uint16_t *from) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

INLINE vec vec_from_bf16(const uint16_t *from) {
    return vreinterpretq_f32_u32(vshll_n_u16(vld1_u16(from), 16));
}

#include "cpu/simd/compressed/floats.h"

const compressed_kernels compressed_neon = {FLOAT_KERNELS};
