/* The vector layer for 64-bit Arm. portable.h says what each function must do. */
#include <arm_neon.h>

#include "cpu/simd/kernels/template.h"

#define LANES 4
/*
 * An 8x12 tile, chosen by reading the compiled code. Of the 32 registers, 24 hold sums, 6 hold two rows of the panel,
 * and the others hold two factors from a left row.
 */
#define STRIP_ROWS 8
#define PANEL_VECTORS 3
#define HAS_FMA_BY_LANE

typedef float32x4_t vec;

INLINE vec vec_splat(float value) {
    return vdupq_n_f32(value);
}

INLINE vec vec_load(const float *from) {
    return vld1q_f32(from);
}

INLINE void vec_store(float *to, vec value) {
    vst1q_f32(to, value);
}

INLINE vec vec_load_part(const float *from, size_t count, float fill) {
    if (count == LANES) {
        return vec_load(from);
    }
    float32x2_t rest = vdup_n_f32(fill);
    float32x2_t low = count > 1 ? vld1_f32(from) : vld1_lane_f32(from, rest, 0);
    return vcombine_f32(low, count > 2 ? vld1_lane_f32(from + 2, rest, 0) : rest);
}

INLINE void vec_store_part(float *to, size_t count, vec value) {
    if (count == LANES) {
        vec_store(to, value);
    } else if (count == 1) {
        vst1q_lane_f32(to, value, 0);
    } else {
        vst1_f32(to, vget_low_f32(value));
        if (count > 2) {
            vst1q_lane_f32(to + 2, value, 2);
        }
    }
}

INLINE vec vec_fma(vec a, vec b, vec c) {
    return vfmaq_f32(c, a, b);
}

typedef float32x2_t factor_pair;

INLINE factor_pair load_factor_pair(const float *from) {
    return vld1_f32(from);
}

/* factors[lane] * b + c. With the intrinsic, GCC wastes an instruction and a register on broadcasting the lane. */
INLINE vec vec_fma_lane(factor_pair factors, size_t lane, vec b, vec c) {
    if (lane == 0) {
        __asm__ volatile("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(c) : "w"(b), "w"(factors));
    } else {
        __asm__ volatile("fmla %0.4s, %1.4s, %2.s[1]" : "+w"(c) : "w"(b), "w"(factors));
    }
    return c;
}

/* Not the `nm` forms, which would drop a NaN. */
INLINE vec vec_min(vec a, vec b) {
    return vminq_f32(a, b);
}

INLINE vec vec_max(vec a, vec b) {
    return vmaxq_f32(a, b);
}

INLINE vec vec_sqrt(vec x) {
    return vsqrtq_f32(x);
}

INLINE vec vec_if_less(vec a, vec b, vec then, vec otherwise) {
    return vbslq_f32(vcltq_f32(a, b), then, otherwise);
}

INLINE vec vec_if_nan(vec x, vec otherwise) {
    return vbslq_f32(vceqq_f32(x, x), otherwise, x);
}

INLINE vec vec_swap_lanes(vec x, size_t distance) {
    return distance == 1 ? vrev64q_f32(x) : vextq_f32(x, x, 2);
}

INLINE vec vec_repeat_lanes(vec x) {
    return vzip1q_f32(x, x);
}
