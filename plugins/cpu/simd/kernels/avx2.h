/* The vector layer for AVX2 with FMA. portable.h says what each function must do. */
#include <immintrin.h>

#include "cpu/simd/kernels/template.h"

#define LANES 8
#define STRIP_ROWS 6
#define PANEL_VECTORS 2
#define DROPS_ZEROS 1

typedef float vec __attribute__((vector_size(32)));

INLINE vec vec_splat(float value) {
    return _mm256_set1_ps(value);
}

INLINE vec vec_load(const float *from) {
    return _mm256_loadu_ps(from);
}

INLINE void vec_store(float *to, vec value) {
    _mm256_storeu_ps(to, value);
}

INLINE __m256i first_lanes(size_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE vec vec_load_part(const float *from, size_t count, float fill) {
    __m256i mask = first_lanes(count);
    return _mm256_blendv_ps(vec_splat(fill), _mm256_maskload_ps(from, mask), _mm256_castsi256_ps(mask));
}

INLINE void vec_store_part(float *to, size_t count, vec value) {
    _mm256_maskstore_ps(to, first_lanes(count), value);
}

INLINE vec vec_fma(vec a, vec b, vec c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vec vec_min(vec a, vec b) {
    return _mm256_min_ps(a, b);
}

INLINE vec vec_max(vec a, vec b) {
    return _mm256_max_ps(a, b);
}

INLINE vec vec_sqrt(vec x) {
    return _mm256_sqrt_ps(x);
}

INLINE vec vec_if_less(vec a, vec b, vec then, vec otherwise) {
    return _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}

INLINE vec vec_if_nan(vec x, vec otherwise) {
    return _mm256_blendv_ps(otherwise, x, _mm256_cmp_ps(x, x, _CMP_UNORD_Q));
}

INLINE vec vec_swap_lanes(vec x, size_t distance) {
    if (distance < 4) {
        return distance == 1 ? _mm256_permute_ps(x, 0xb1) : _mm256_permute_ps(x, 0x4e);
    }
    return _mm256_permute2f128_ps(x, x, 1);
}

/* sparse.h says what these two must do. */
INLINE unsigned vec_nonzero_lanes(vec x) {
    return (unsigned)_mm256_movemask_ps(_mm256_cmp_ps(x, _mm256_setzero_ps(), _CMP_NEQ_UQ));
}

/* These macros build a table: for each mask, the indices of its set lanes, at four bits each. */
#define KEPT_LANE(chosen, lane) (((chosen) >> (lane)&1U) * (lane) << 4 * __builtin_popcount((chosen) % (1 << (lane))))
#define KEPT_1(n)                                                                                                      \
    (KEPT_LANE(n, 1) | KEPT_LANE(n, 2) | KEPT_LANE(n, 3) | KEPT_LANE(n, 4) | KEPT_LANE(n, 5) | KEPT_LANE(n, 6) |       \
     KEPT_LANE(n, 7))
#define KEPT_4(n) KEPT_1(n), KEPT_1((n) + 1), KEPT_1((n) + 2), KEPT_1((n) + 3)
#define KEPT_16(n) KEPT_4(n), KEPT_4((n) + 4), KEPT_4((n) + 8), KEPT_4((n) + 12)
#define KEPT_64(n) KEPT_16(n), KEPT_16((n) + 16), KEPT_16((n) + 32), KEPT_16((n) + 48)

INLINE vec vec_keep_lanes(vec x, unsigned chosen) {
    static const uint32_t kept_lanes[256] = {KEPT_64(0), KEPT_64(64), KEPT_64(128), KEPT_64(192)};
    __m256i shifts = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
    return _mm256_permutevar8x32_ps(x, _mm256_srlv_epi32(_mm256_set1_epi32((int)kept_lanes[chosen]), shifts));
}

INLINE vec vec_repeat_lanes(vec x) {
    return _mm256_permutevar8x32_ps(x, _mm256_setr_epi32(0, 0, 1, 1, 2, 2, 3, 3));
}
