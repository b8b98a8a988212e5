/* The int16 kernels for AVX-512 BW, compiled a second time for VNNI. quantise.h says what each function must do. */
#include "cpu/simd/kernels/avx512.h"

#if defined(WITH_VNNI)
#define KERNELS int16_avx512vnni
#define KERNELS_NAME "avx512vnni"
#define LEAST_WEIGHTS 1024
#define LEAST_WINOGRAD_WEIGHTS 1024
#else
#define KERNELS int16_avx512
#define KERNELS_NAME "avx512"
/* Without VNNI, int16 needs as many instructions as f32, so it gains only where the weights do not fit the cache. */
#define LEAST_WEIGHTS 65536
#define LEAST_WINOGRAD_WEIGHTS 16384
#endif

INLINE vec pairs_multiply_add(vec a, vec b, vec sums) {
#if defined(WITH_VNNI)
    return (vec)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
#else
    return (vec)_mm512_add_epi32((__m512i)sums, _mm512_madd_epi16((__m512i)a, (__m512i)b));
#endif
}

INLINE vec vec_round_to_integers(vec x) {
    return (vec)_mm512_cvtps_epi32(x);
}

INLINE vec vec_from_integers(vec x) {
    return _mm512_cvtepi32_ps((__m512i)x);
}

INLINE vec vec_narrow(vec first, vec second) {
    __m512i interleaved = _mm512_packs_epi32((__m512i)first, (__m512i)second);
    return (vec)_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), interleaved);
}

INLINE __m256 add_upper_eight(const vec *sixteen) {
    return _mm512_castps512_ps256(sixteen[0]) + _mm512_extractf32x8_ps(sixteen[0], 1);
}

#include "cpu/simd/int16/quantise.h"
