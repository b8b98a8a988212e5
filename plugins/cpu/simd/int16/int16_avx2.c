/* The int16 kernels for AVX2, compiled a second time for AVX-VNNI. x86.h says what each function must do. */
#include "cpu/simd/kernels/avx2.h"

#if defined(WITH_VNNI)
#define KERNELS int16_avxvnni
#define KERNELS_NAME "avxvnni"
#define LEAST_CONV_SIZE 32
#else
#define KERNELS int16_avx2
#define KERNELS_NAME "avx2"
#define LEAST_CONV_SIZE 64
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

INLINE vec narrow_low_halves(vec first, vec second) {
    const __m256i low = _mm256_set1_epi32(0xffff);
    return (vec)_mm256_permute4x64_epi64(_mm256_packus_epi32((__m256i)first & low, (__m256i)second & low), 0xd8);
}

INLINE __m256 eight_of(const vec *sixteen, size_t half) {
    return sixteen[half];
}

INLINE vec join_low_halves(vec even, vec odd) {
    return (vec)_mm256_blend_epi16((__m256i)even, _mm256_slli_epi32((__m256i)odd, 16), 0xaa);
}

INLINE vec high_products(vec a, vec b) {
    return (vec)_mm256_mulhi_epu16((__m256i)a, (__m256i)b);
}

/* Multiplies by 2^(14 - count), whose low byte is in the table at `count`, and whose high byte is eight places away. */
INLINE vec shift_and_halve(vec x, vec counts) {
    __m256i table = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 0, 0, 0, 0, 0, 0, -128, 64, 32, 16, 8, 4, 2, 1, 0));
    __m256i places = (__m256i)counts | _mm256_slli_epi16((__m256i)counts, 8);
    return (vec)_mm256_mulhrs_epi16((__m256i)x, _mm256_shuffle_epi8(table, places ^ _mm256_set1_epi16(0x800)));
}

#include "cpu/simd/int16/x86.h"
