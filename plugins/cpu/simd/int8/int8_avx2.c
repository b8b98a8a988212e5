/* The int8 kernels for AVX2, compiled a second time for AVX-VNNI. template.h says what each function must do. */
#include "cpu/simd/kernels/avx2.h"

#define TILE_ROWS 6
#define TILE_VECTORS 2

typedef uint32_t words __attribute__((vector_size(32)));

INLINE words load_pairs(const uint8_t *from) {
    return (words)_mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)from));
}

/* All of these add in place. GCC otherwise moves the sums between registers, and spills. */
#if defined(WITH_VNNI)
#define KERNELS int8_avxvnni
#define WORD_ELEMENTS 4
#define PAIR_COST 2

INLINE words add_dots(words sums, words left, words right) {
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(left), "x"(right));
    return sums;
}

INLINE words add_pair_dots(words sums, words left, words right) {
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(left), "x"(right));
    return sums;
}
#else
#define KERNELS int8_avx2
#define WORD_ELEMENTS 2 /* AVX2's own product of bytes saturates */
#define PAIR_COST 1
#define FOR_CONSTANTS int8_avx2_bytes
#define add_dots add_pair_dots

INLINE words add_pair_dots(words sums, words left, words right) {
    __asm__("vpaddd %1, %0, %0" : "+x"(sums) : "x"(_mm256_madd_epi16((__m256i)left, (__m256i)right)));
    return sums;
}

INLINE words load_signed_pairs(const uint8_t *from) {
    return (words)_mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)from));
}
#endif

#include "cpu/simd/int8/template.h"
