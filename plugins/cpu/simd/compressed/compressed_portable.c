/* The kernels for any processor. floats.h says what each function must do. */
#include "cpu/simd/kernels/portable.h"

#define FLOAT_ROWS 2

typedef uint32_t four_words __attribute__((vector_size(sizeof(vec))));

/* Each lane gets a 16-bit float in its upper half. */
INLINE four_words load_halves(const uint16_t *from) {
    uint16_t halves __attribute__((vector_size(sizeof(vec) / 2)));
    memcpy(&halves, from, sizeof halves);
    return __builtin_convertvector(halves, four_words) << 16;
}

INLINE vec vec_from_f16(const uint16_t *from) {
    four_words halves = load_halves(from);
    vec_mask size = (vec_mask)(halves >> 3 & 0x0fffe000U);
    vec normal = (vec)((size + (112 << 23)) | ((size >= 0x1f << 23) & 0xff << 23));
    vec subnormal = __builtin_convertvector(size, vec) * 0x1p-37F;
    return (vec)((four_words)choose(size < 1 << 23, subnormal, normal) | (halves & 0x80000000U));
}

INLINE vec vec_from_bf16(const uint16_t *from) {
    return (vec)load_halves(from);
}

#include "cpu/simd/compressed/floats.h"

const compressed_kernels PORTABLE(compressed) = {FLOAT_KERNELS};
