/* The int8 kernels for 64-bit Arm, compiled a second time for its dot product. template.h says what each must do. */
#include "cpu/simd/kernels/neon.h"

#define TILE_ROWS 4
#define TILE_VECTORS 4
#define IS_NEON

typedef uint32_t words __attribute__((vector_size(16)));

INLINE words load_pairs(const uint8_t *from) {
    return (words)vmovl_u8(vld1_u8(from));
}

INLINE words add_pair_dots(words sums, words left, words right) {
    int32x4_t low = vmull_s16(vget_low_s16((int16x8_t)left), vget_low_s16((int16x8_t)right));
    return sums + (words)vpaddq_s32(low, vmull_high_s16((int16x8_t)left, (int16x8_t)right));
}

#if defined(WITH_DOT)
#define KERNELS int8_neondot
#define WORD_ELEMENTS 4
#define PAIR_COST 8
#define LEFT_TYPE MIAI_I8 /* the instruction takes two operands of one type */

INLINE words add_dots(words sums, words left, words right) {
    return (words)vdotq_s32((int32x4_t)sums, (int8x16_t)left, (int8x16_t)right);
}
#else
#define KERNELS int8_neon
#define WORD_ELEMENTS 2
#define PAIR_COST 2

/* A u8 times an i8 fits 16 bits. */
INLINE words add_dots(words sums, words left, words right) {
    return (words)vpadalq_s16((int32x4_t)sums, vmulq_s16((int16x8_t)left, (int16x8_t)right));
}

INLINE words load_signed_pairs(const uint8_t *from) {
    return (words)vmovl_s8(vld1_s8((const int8_t *)from));
}
#endif

#include "cpu/simd/int8/template.h"
