/* The int16 vector layer for AVX-512 BW, with or without VNNI. x86.h says what each function must do. */
#include "cpu/simd/kernels/avx512.h"

INLINE vec splat_word(int32_t word) {
    return (vec)_mm512_set1_epi32(word);
}

INLINE vec pairs_multiply_add(vec a, vec b, vec sums) {
#if defined(WITH_VNNI)
    return (vec)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
#else
    return (vec)_mm512_add_epi32((__m512i)sums, _mm512_madd_epi16((__m512i)a, (__m512i)b));
#endif
}

INLINE vec vec_round_to_integers(vec x) {
    return (vec)_mm512_cvtps_epi32(x);
}

INLINE vec vec_narrow(vec first, vec second) {
    __m512i interleaved = _mm512_packs_epi32((__m512i)first, (__m512i)second);
    return (vec)_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), interleaved);
}

INLINE __m256 eight_of(const vec *sixteen, size_t half) {
    return half ? _mm512_extractf32x8_ps(sixteen[0], 1) : _mm512_castps512_ps256(sixteen[0]);
}

INLINE vec split_exponent(vec *x) {
    return _mm512_reduce_ps(*x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC); /* 0 for an infinity */
}

INLINE vec apply_exponent(vec y, vec x) {
    return _mm512_scalef_ps(y, x);
}
