/* The int16 vector layer for AVX-512 BW, with or without VNNI. x86.h says what each function must do. */
#include "cpu/simd/kernels/avx512.h"

INLINE vec splat_word(int32_t word) {
    return (vec)_mm512_set1_epi32(word);
}

INLINE vec pairs_multiply_add(vec a, vec b, vec sums) {
#if defined(WITH_VNNI)
    /* With the intrinsic, GCC moves some of the sums between registers in every step. */
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#else
    return (vec)_mm512_add_epi32((__m512i)sums, _mm512_madd_epi16((__m512i)a, (__m512i)b));
#endif
}

/* Pair i takes the int16 at i * `step` of the two vectors, and the one `distance` later. */
INLINE vec pick_halves(vec a, vec b, int32_t step, int32_t distance) {
    typedef int32_t indices __attribute__((vector_size(64)));
    const indices lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (vec)_mm512_permutex2var_epi16((__m512i)a, (__m512i)(lanes * step * 0x10001 + distance * 0x10000),
                                          (__m512i)b);
}

INLINE vec narrow_low_halves(vec first, vec second) {
    return pick_halves(first, second, 4, 2);
}

INLINE vec join_low_halves(vec even, vec odd) {
    return pick_halves(even, odd, 2, 32);
}

INLINE __m256 eight_of(const vec *sixteen, size_t half) {
    return half ? _mm512_extractf32x8_ps(sixteen[0], 1) : _mm512_castps512_ps256(sixteen[0]);
}

INLINE vec high_products(vec a, vec b) {
    return (vec)_mm512_mulhi_epu16((__m512i)a, (__m512i)b);
}

INLINE vec shift_and_halve(vec x, vec counts) {
    return (vec)_mm512_avg_epu16(_mm512_srlv_epi16((__m512i)x, (__m512i)counts), _mm512_setzero_si512());
}
