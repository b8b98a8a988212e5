/* The int16 kernels for AVX2, compiled a second time for AVX-VNNI. x86.h says what each function must do. */
#include "cpu/simd/kernels/avx2.h"

#if defined(WITH_VNNI)
#define KERNELS int16_avxvnni
#define KERNELS_NAME "avxvnni"
#else
#define KERNELS int16_avx2
#define KERNELS_NAME "avx2"
#endif
#define LEAST_WEIGHTS 1024
#define LEAST_WINOGRAD_WEIGHTS 1024
#define QUANTISES_ATTENTION 1

INLINE vec splat_word(int32_t word) {
    return (vec)_mm256_set1_epi32(word);
}

INLINE vec pairs_multiply_add(vec a, vec b, vec sums) {
#if defined(WITH_VNNI)
    return (vec)_mm256_dpwssd_avx_epi32((__m256i)sums, (__m256i)a, (__m256i)b);
#else
    /* Adds in place. GCC otherwise moves the sums between registers and, with only one to spare, spills. */
    __asm__("vpaddd %1, %0, %0" : "+x"(sums) : "x"(_mm256_madd_epi16((__m256i)a, (__m256i)b)));
    return sums;
#endif
}

INLINE vec vec_round_to_integers(vec x) {
    return (vec)_mm256_cvtps_epi32(x);
}

INLINE vec vec_narrow(vec first, vec second) {
    return (vec)_mm256_permute4x64_epi64(_mm256_packs_epi32((__m256i)first, (__m256i)second), 0xd8);
}

INLINE __m256 eight_of(const vec *sixteen, size_t half) {
    return sixteen[half];
}

/* The clamp keeps a NaN, and makes the power 0 for the lowest arguments. */
INLINE vec split_exponent(vec *x) {
    const float rounder = 12582912.0F + 127.0F; /* leaves the biased exponent in the sum's lowest bits */
    vec clamped = vec_max(vec_splat(-127.0F), *x);
    vec whole = _mm256_floor_ps(clamped);
    *x = whole + rounder;
    return clamped - whole;
}

INLINE vec apply_exponent(vec y, vec x) {
    return y * (vec)_mm256_slli_epi32((__m256i)x, 23);
}

#include "cpu/simd/int16/x86.h"
