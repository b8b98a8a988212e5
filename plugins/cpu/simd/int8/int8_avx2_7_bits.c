/*
 * The int8 kernels for AVX2 and weights of 7 bits, which quantisers write for such processors. AVX2's own product of
 * bytes cannot saturate then. template.h says what each function must do.
 */
#include "cpu/simd/kernels/avx2.h"

#define KERNELS int8_avx2_7_bits
#define ONLY_GEMM
#define WORD_ELEMENTS 4
#define TILE_ROWS 4
#define TILE_VECTORS 2

typedef uint32_t words __attribute__((vector_size(32)));

INLINE words add_dots(words sums, words left, words right) {
    __m256i pairs = _mm256_maddubs_epi16((__m256i)left, (__m256i)right);
    __asm__("vpaddd %1, %0, %0" : "+x"(sums) : "x"(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1))));
    return sums;
}

#include "cpu/simd/int8/template.h"
