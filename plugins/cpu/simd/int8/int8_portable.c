/* The int8 kernels for any processor. template.h says what each function must do. */
#include "cpu/simd/kernels/template.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

#define KERNELS int8_portable
#define LANES 4
#define WORD_ELEMENTS 2
#define TILE_ROWS 3
#define TILE_VECTORS 4

typedef uint32_t words __attribute__((vector_size(16)));
typedef int32_t signed_words __attribute__((vector_size(16)));
typedef int16_t pairs __attribute__((vector_size(16)));

INLINE words add_dots(words sums, words left, words right) {
#if defined(__SSE2__) /* every x86-64 has this, but compilers do not find it */
    return sums + (words)_mm_madd_epi16((__m128i)left, (__m128i)right);
#else
    words products = (words)((pairs)left * (pairs)right); /* a u8 times an i8 fits 16 bits */
    return sums + (words)(((signed_words)(products << 16) >> 16) + ((signed_words)products >> 16));
#endif
}

INLINE words load_pairs(const uint8_t *from) {
    uint8_t bytes __attribute__((vector_size(8)));
    memcpy(&bytes, from, sizeof bytes);
    return (words) __builtin_convertvector(bytes, pairs);
}

INLINE words load_lanes(const uint8_t *from) {
    return (words){from[0], from[1], from[2], from[3]};
}

#include "cpu/simd/int8/template.h"
