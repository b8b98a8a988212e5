/* The int8 kernels for any processor. template.h says what each function must do. */
#include "cpu/simd/kernels/portable.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

#define KERNELS int8_portable
#define WORD_ELEMENTS 2
#define PAIR_COST 1
#define TILE_ROWS 4
#define TILE_VECTORS 2
#define add_dots add_pair_dots

typedef uint32_t words __attribute__((vector_size(16)));
typedef int32_t signed_words __attribute__((vector_size(16)));
typedef int16_t signed_pairs __attribute__((vector_size(16)));

INLINE words add_pair_dots(words sums, words left, words right) {
#if defined(__SSE2__) /* every x86-64 has this, but compilers do not find it */
    return sums + (words)_mm_madd_epi16((__m128i)left, (__m128i)right);
#else
    signed_words firsts = ((signed_words)(left << 16) >> 16) * ((signed_words)(right << 16) >> 16);
    return sums + (words)firsts + (words)(((signed_words)left >> 16) * ((signed_words)right >> 16));
#endif
}

INLINE words load_pairs(const uint8_t *from) {
    uint8_t bytes __attribute__((vector_size(8)));
    memcpy(&bytes, from, sizeof bytes);
    return (words) __builtin_convertvector(bytes, signed_pairs);
}

INLINE words load_signed_pairs(const uint8_t *from) {
    return (words)((signed_pairs)(load_pairs(from) << 8) >> 8);
}

#include "cpu/simd/int8/template.h"
