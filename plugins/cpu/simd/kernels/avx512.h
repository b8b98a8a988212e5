/* The vector layer for AVX-512. portable.h says what each function must do. */
#include <immintrin.h>

#include "cpu/simd/kernels/template.h"

#define LANES 16
#define STRIP_ROWS 9
#define PANEL_VECTORS 3
#define WIDE_ROWS 6 /* a second register tile, four vectors wide */
#define DROPS_ZEROS 1

typedef float vec __attribute__((vector_size(64)));

INLINE vec vec_splat(float value) {
    return _mm512_set1_ps(value);
}

INLINE vec vec_load(const float *from) {
    return _mm512_loadu_ps(from);
}

INLINE void vec_store(float *to, vec value) {
    _mm512_storeu_ps(to, value);
}

INLINE __mmask16 first_lanes(size_t count) {
    return (__mmask16)((1U << count) - 1);
}

INLINE vec vec_load_part(const float *from, size_t count, float fill) {
    return _mm512_mask_loadu_ps(vec_splat(fill), first_lanes(count), from);
}

INLINE void vec_store_part(float *to, size_t count, vec value) {
    _mm512_mask_storeu_ps(to, first_lanes(count), value);
}

INLINE vec vec_fma(vec a, vec b, vec c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vec vec_min(vec a, vec b) {
    return _mm512_min_ps(a, b);
}

INLINE vec vec_max(vec a, vec b) {
    return _mm512_max_ps(a, b);
}

INLINE vec vec_sqrt(vec x) {
    return _mm512_sqrt_ps(x);
}

INLINE vec vec_if_less(vec a, vec b, vec then, vec otherwise) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), otherwise, then);
}

INLINE vec vec_if_nan(vec x, vec otherwise) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(x, x, _CMP_UNORD_Q), otherwise, x);
}

INLINE vec vec_swap_lanes(vec x, size_t distance) {
    if (distance < 4) {
        return distance == 1 ? _mm512_permute_ps(x, 0xb1) : _mm512_permute_ps(x, 0x4e);
    }
    return distance == 4 ? _mm512_shuffle_f32x4(x, x, 0xb1) : _mm512_shuffle_f32x4(x, x, 0x4e);
}

/* sparse.h says what these two must do. */
INLINE unsigned vec_nonzero_lanes(vec x) {
    return _mm512_test_epi32_mask((__m512i)x, _mm512_set1_epi32(INT32_MAX));
}

INLINE vec vec_keep_lanes(vec x, unsigned chosen) {
    return _mm512_maskz_compress_ps((__mmask16)chosen, x);
}

INLINE vec vec_repeat_lanes(vec x) {
    return _mm512_permutexvar_ps(_mm512_setr_epi32(0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7), x);
}
