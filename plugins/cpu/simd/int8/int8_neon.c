/* The int8 kernels for 64-bit Arm. template.h says what each function must do. */
#include <arm_neon.h>

#include "cpu/simd/kernels/template.h"

#define KERNELS int8_neon
#define LANES 4
#define WORD_ELEMENTS 2
#define TILE_ROWS 4
#define TILE_VECTORS 4

typedef uint32_t words __attribute__((vector_size(16)));

/* A u8 times an i8 fits 16 bits. */
INLINE words add_dots(words sums, words left, words right) {
    return (words)vpadalq_s16((int32x4_t)sums, vmulq_s16((int16x8_t)left, (int16x8_t)right));
}

INLINE words load_pairs(const uint8_t *from) {
    return (words)vmovl_u8(vld1_u8(from));
}

INLINE words load_lanes(const uint8_t *from) {
    uint32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return (words)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes))));
}

#include "cpu/simd/int8/template.h"
