/* The kernels for AVX-512 BW, compiled a second time for VNNI. floats.h and digits.h say what each function must do. */
#include "cpu/simd/kernels/avx512.h"

#define FLOAT_ROWS 6
#define DIGIT_VECTORS 4

INLINE vec vec_from_f16(const uint16_t *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)from));
}

INLINE vec vec_from_bf16(const uint16_t *from) {
    return (vec)_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)from)), 16);
}

#include "cpu/simd/compressed/floats.h"

#if defined(WITH_VNNI)
#define KERNELS compressed_avx512vnni
#define HAS_DOT_PRODUCT 1
#define TAKES_8_BITS 1

INLINE vec_bits add_products(vec_bits weights, vec_bits digits, vec_bits sums) {
    return (vec_bits)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)weights, (__m512i)digits);
}

INLINE vec_bits finished_sums(vec_bits sums) {
    return sums;
}
#else
#define KERNELS compressed_avx512
#define HAS_DOT_PRODUCT 0
#define TAKES_8_BITS 0

INLINE vec_bits add_products(vec_bits weights, vec_bits digits, vec_bits sums) {
    return (vec_bits)_mm512_add_epi16((__m512i)sums, _mm512_maddubs_epi16((__m512i)weights, (__m512i)digits));
}

INLINE vec_bits finished_sums(vec_bits sums) {
    return (vec_bits)_mm512_madd_epi16((__m512i)sums, _mm512_set1_epi16(1));
}
#endif

INLINE vec_bits round_to_ints(vec x) {
    return (vec_bits)_mm512_cvtps_epi32(x);
}

INLINE vec transpose_bytes(vec_bits x) {
    return (vec)_mm512_shuffle_epi8((__m512i)x, _mm512_setr4_epi32(0x0c080400, 0x0d090501, 0x0e0a0602, 0x0f0b0703));
}

INLINE vec_ints larger_ints(vec_ints a, vec_ints b) {
    return (vec_ints)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

#include "cpu/simd/compressed/digits.h"

const compressed_kernels KERNELS = {FLOAT_KERNELS, DIGIT_KERNELS};
