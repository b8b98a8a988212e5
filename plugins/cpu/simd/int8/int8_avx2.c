/* The int8 kernels for AVX2, compiled a second time for AVX-VNNI. template.h says what each function must do. */
#include <immintrin.h>

#include "cpu/simd/kernels/template.h"

#define LANES 8
#define TILE_ROWS 6
#define TILE_VECTORS 2

typedef uint32_t words __attribute__((vector_size(32)));

#if defined(WITH_VNNI)
#define KERNELS int8_avxvnni
#define WORD_ELEMENTS 4

INLINE words add_dots(words sums, words left, words right) {
    return (words)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)left, (__m256i)right);
}
#else
#define KERNELS int8_avx2
#define WORD_ELEMENTS 2 /* AVX2's own product of bytes saturates */

/* Adds in place. GCC otherwise moves the sums between registers, and spills. */
INLINE words add_dots(words sums, words left, words right) {
    __asm__("vpaddd %1, %0, %0" : "+x"(sums) : "x"(_mm256_madd_epi16((__m256i)left, (__m256i)right)));
    return sums;
}

INLINE words load_pairs(const uint8_t *from) {
    return (words)_mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)from));
}
#endif

INLINE words load_lanes(const uint8_t *from) {
    return (words)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
}

#include "cpu/simd/int8/template.h"
