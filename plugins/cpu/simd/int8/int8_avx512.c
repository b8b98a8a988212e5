/* The int8 kernels for AVX-512 BW, compiled a second time for VNNI. template.h says what each function must do. */
#include "cpu/simd/kernels/avx512.h"

#define TILE_ROWS 6
#define TILE_VECTORS 4

typedef uint32_t words __attribute__((vector_size(64)));

INLINE words load_pairs(const uint8_t *from) {
    return (words)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const void *)from));
}

/* All of these add in place. GCC otherwise moves the sums between registers, and spills. */
#if defined(WITH_VNNI)
#define KERNELS int8_avx512vnni
#define WORD_ELEMENTS 4
#define PAIR_COST 2

INLINE words add_dots(words sums, words left, words right) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right));
    return sums;
}

INLINE words add_pair_dots(words sums, words left, words right) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right));
    return sums;
}
#else
#define KERNELS int8_avx512
#define WORD_ELEMENTS 2
#define PAIR_COST 1
#define add_dots add_pair_dots

INLINE words add_pair_dots(words sums, words left, words right) {
    __asm__("vpaddd %1, %0, %0" : "+v"(sums) : "v"(_mm512_madd_epi16((__m512i)left, (__m512i)right)));
    return sums;
}

INLINE words load_signed_pairs(const uint8_t *from) {
    return (words)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const void *)from));
}
#endif

#include "cpu/simd/int8/template.h"
