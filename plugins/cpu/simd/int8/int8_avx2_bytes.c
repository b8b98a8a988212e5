/*
 * The GEMM for AVX2 and constant weights, with the processor's own product of bytes. That adds each two products in 16
 * bits, and saturates. So the few vectors of weights for which it could are split in two as they are packed.
 */
#include "cpu/simd/kernels/avx2.h"

#define KERNELS int8_avx2_bytes
#define ONLY_GEMM
#define SPLITS_VECTORS
#define WORD_ELEMENTS 4
#define TILE_ROWS 4
#define TILE_VECTORS 2

typedef uint32_t words __attribute__((vector_size(32)));

INLINE words add_dots(words sums, words left, words right) {
    __m256i pairs = _mm256_maddubs_epi16((__m256i)left, (__m256i)right);
    __asm__("vpaddd %1, %0, %0" : "+x"(sums) : "x"(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1))));
    return sums;
}

/* Two weights times any two u8 fit 16 bits if the weights' sum is at most 128 in magnitude. */
INLINE bool may_saturate(words weights) {
    __m256i sums = _mm256_abs_epi16(_mm256_maddubs_epi16(_mm256_set1_epi8(1), (__m256i)weights));
    return _mm256_movemask_epi8(_mm256_cmpgt_epi16(sums, _mm256_set1_epi16(128))) != 0;
}

#include "cpu/simd/int8/template.h"
