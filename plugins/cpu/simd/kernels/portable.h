/* The vector layer for any processor, in the compiler's generic vectors. `vec` also has + - * and /. */
#include "cpu/simd/kernels/template.h"

#define LANES 4
#define STRIP_ROWS 4
#define PANEL_VECTORS 2

typedef float vec __attribute__((vector_size(16)));
typedef int32_t vec_mask __attribute__((vector_size(16)));

INLINE vec vec_splat(float value) {
    return (vec){value, value, value, value};
}

/* No load or store needs alignment. */
INLINE vec vec_load(const float *from) {
    vec value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void vec_store(float *to, vec value) {
    memcpy(to, &value, sizeof value);
}

/* These two touch only `count` floats, from 1 to LANES. */
INLINE vec vec_load_part(const float *from, size_t count, float fill) {
    return (vec){from[0], count > 1 ? from[1] : fill, count > 2 ? from[2] : fill, count > 3 ? from[3] : fill};
}

INLINE void vec_store_part(float *to, size_t count, vec value) {
    for (size_t lane = 0; lane < count; lane++) {
        to[lane] = value[lane];
    }
}

#define HAS_OWN_EXACT_FMA
#include "cpu/simd/kernels/exact_fma.h"

/* Where a processor may lack FMA, reproducible mode has a second build of the kernels, with EXACT_FMA. */
#if defined(EXACT_FMA)
#define PORTABLE(family) family##_portable_fma
#else
#define PORTABLE(family) family##_portable
#endif

/* a * b + c. Only the first build of this layer may round twice. */
INLINE vec vec_fma(vec a, vec b, vec c) {
#if defined(EXACT_FMA) || defined(__aarch64__)
    return vec_exact_fma(a, b, c);
#else
    return a * b + c;
#endif
}

INLINE vec choose(vec_mask mask, vec then, vec otherwise) {
    return (vec)((mask & (vec_mask)then) | (~mask & (vec_mask)otherwise));
}

/* These two give NaN if `b` is NaN. If only `a` is, they may give either operand. */
INLINE vec vec_min(vec a, vec b) {
    return choose(a < b, a, b);
}

INLINE vec vec_max(vec a, vec b) {
    return choose(a > b, a, b);
}

INLINE vec vec_sqrt(vec x) {
    return (vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}

INLINE vec vec_if_less(vec a, vec b, vec then, vec otherwise) {
    return choose(a < b, then, otherwise);
}

/* `x` in the lanes where it is NaN, and `otherwise` in the rest. */
INLINE vec vec_if_nan(vec x, vec otherwise) {
    return choose(x <= vec_splat(INFINITY), otherwise, x);
}

/* Swaps lanes i and i ^ distance. `distance` is a power of two. */
INLINE vec vec_swap_lanes(vec x, size_t distance) {
    return (vec){x[distance], x[1 ^ distance], x[2 ^ distance], x[3 ^ distance]};
}

/* Each lane of the lower half, twice. */
INLINE vec vec_repeat_lanes(vec x) {
    return (vec){x[0], x[0], x[1], x[1]};
}
