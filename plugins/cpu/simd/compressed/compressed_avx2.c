/* The kernels for AVX2, compiled a second time for VNNI. floats.h and digits.h say what each function must do. */
#include "cpu/simd/kernels/avx2.h"

#define FLOAT_ROWS 2
#define DIGIT_VECTORS 2

INLINE vec vec_from_f16(const uint16_t *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from));
}

INLINE vec vec_from_bf16(const uint16_t *from) {
    return (vec)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)from)), 16);
}

#include "cpu/simd/compressed/floats.h"

#if defined(WITH_VNNI)
#define KERNELS compressed_avxvnni
#define HAS_DOT_PRODUCT 1
#define TAKES_8_BITS 1

INLINE vec_bits add_products(vec_bits weights, vec_bits digits, vec_bits sums) {
    return (vec_bits)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)weights, (__m256i)digits);
}

INLINE vec_bits finished_sums(vec_bits sums) {
    return sums;
}
#else
#define KERNELS compressed_avx2
#define HAS_DOT_PRODUCT 0
#define TAKES_8_BITS 0

INLINE vec_bits add_products(vec_bits weights, vec_bits digits, vec_bits sums) {
    return (vec_bits)_mm256_add_epi16((__m256i)sums, _mm256_maddubs_epi16((__m256i)weights, (__m256i)digits));
}

INLINE vec_bits finished_sums(vec_bits sums) {
    return (vec_bits)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1));
}
#endif

INLINE vec_bits round_to_ints(vec x) {
    return (vec_bits)_mm256_cvtps_epi32(x);
}

INLINE vec transpose_bytes(vec_bits x) {
    __m128i order = _mm_setr_epi32(0x0c080400, 0x0d090501, 0x0e0a0602, 0x0f0b0703);
    return (vec)_mm256_shuffle_epi8((__m256i)x, _mm256_broadcastsi128_si256(order));
}

INLINE vec_ints larger_ints(vec_ints a, vec_ints b) {
    return (vec_ints)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

#include "cpu/simd/compressed/digits.h"

const compressed_kernels KERNELS = {FLOAT_KERNELS, DIGIT_KERNELS};
