/* Template: elementary functions of a vector. The polynomials are minimax fits of the relative error. */

typedef uint32_t vec_bits __attribute__((vector_size(sizeof(vec))));

#ifndef WIDE_ROWS /* an ISA may offer a second register tile, which is one vector wider */
#define WIDE_ROWS STRIP_ROWS
#define MOST_VECTORS PANEL_VECTORS
#define ROWS_BESIDE(vectors) STRIP_ROWS
#else
#define MOST_VECTORS (PANEL_VECTORS + 1)
#define ROWS_BESIDE(vectors) ((vectors) > PANEL_VECTORS ? WIDE_ROWS : STRIP_ROWS)
#endif
#ifndef DROPS_ZEROS /* an ISA that sets this also defines the two functions that sparse.h needs */
#define DROPS_ZEROS 0
#endif
typedef vec strip_sums[STRIP_ROWS][MOST_VECTORS];

#define SIGN_BIT 0x80000000U
/* Below this, exp gives 0, because subnormal numbers would make the next op about a hundred times slower. */
#define EXP_FLOOR (-80.0F)

/* The address is an integer because it may lie past the end of an array. */
INLINE void prefetch_into_l2(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

INLINE void prefetch_floats(uintptr_t start, size_t count) {
    for (size_t at = 0; at < count * sizeof(float); at += 64) {
        prefetch_into_l2(start + at);
    }
}

/* These two take a whole vector if `count` is LANES, and otherwise a partial one. */
INLINE vec load_some(const float *from, size_t count, float fill) {
    return count == LANES ? vec_load(from) : vec_load_part(from, count, fill);
}

INLINE void store_some(float *to, size_t count, vec value) {
    if (count == LANES) {
        vec_store(to, value);
    } else {
        vec_store_part(to, count, value);
    }
}

INLINE vec vec_zero(void) {
    return vec_splat(0.0F);
}

/* factor * x + rest */
INLINE vec vec_axpy(float factor, vec x, vec rest) {
    return vec_fma(vec_splat(factor), x, rest);
}

INLINE vec vec_abs(vec x) {
    return (vec)((vec_bits)x & ~SIGN_BIT);
}

INLINE vec vec_min_or_nan(vec a, vec b) {
    return vec_if_nan(a, vec_min(a, b));
}

INLINE vec vec_max_or_nan(vec a, vec b) {
    return vec_if_nan(a, vec_max(a, b));
}

INLINE vec polynomial(vec x, const float *highest_first, size_t count) {
    vec sum = vec_splat(highest_first[0]);
    UNROLLED (i, count - 1) {
        sum = vec_fma(sum, x, vec_splat(highest_first[i + 1]));
    }
    return sum;
}

/* exp(x) = power * exp(rest) * 2^shift, where `power` is a power of two and must be a normal number. */
typedef struct exp_parts {
    vec power;
    vec rest;
} exp_parts;

INLINE exp_parts split_exp(vec x, vec shift) {
    const float rounder = 12582912.0F + 127.0F; /* leaves the biased exponent in the sum's lowest bits */
    vec rounded = vec_axpy(1.44269504F, x, vec_splat(rounder));
    vec whole = rounded - rounder;
    vec rest = vec_axpy(2.12194440e-4F, whole, vec_axpy(-0.693359375F, whole, x)); /* ln 2, in two parts */
    return (exp_parts){(vec)((vec_bits)(rounded - shift) << 23), rest};
}

INLINE vec small_expm1(vec rest) {
    static const float terms[] = {0.00138824919F, 0.00836652325F, 0.0416672003F, 0.166665436F, 0.499999982F};
    return vec_fma(polynomial(rest, terms, 5), rest * rest, rest);
}

/*
 * exp(min(x, 20)) of several vectors, and 0 below `floor`. The vectors are interleaved, because one vector's chain of
 * dependent instructions is longer than a processor's out-of-order window.
 */
INLINE void exp_between(const vec *x, float floor, vec *results, size_t count) {
    exp_parts parts[MAX_TOGETHER];
    UNROLLED (i, count) {
        parts[i] = split_exp(vec_min(vec_splat(20.0F), vec_max(vec_splat(floor), x[i])), vec_zero());
        parts[i].power = vec_if_less(x[i], vec_splat(floor), vec_zero(), parts[i].power);
        KEEP_IN_REGISTER(parts[i].power);
        KEEP_IN_REGISTER(parts[i].rest);
    }
    UNROLLED (i, count) {
        results[i] = vec_fma(parts[i].power, small_expm1(parts[i].rest), parts[i].power);
        KEEP_IN_REGISTER(results[i]);
    }
}

INLINE vec exp_of_one(vec x) {
    vec result;
    exp_between(&x, EXP_FLOOR, &result, 1);
    return result;
}

/* exp over its whole range, from subnormal results to infinity. */
INLINE vec vec_exp(vec x) {
    vec bounded = vec_min(vec_splat(89.0F), vec_max(vec_splat(-105.0F), x));
    exp_parts parts = split_exp(bounded, vec_if_less(x, vec_zero(), vec_splat(-64.0F), vec_splat(64.0F)));
    vec rest = vec_if_less(x, vec_zero(), vec_splat(0x1p-64F), vec_splat(0x1p64F));
    return vec_fma(parts.power, small_expm1(parts.rest), parts.power) * rest;
}

INLINE vec vec_tanh(vec x) {
    exp_parts parts = split_exp(vec_min(vec_splat(20.0F), vec_abs(x + x)), vec_zero());
    vec less_one = vec_fma(parts.power, small_expm1(parts.rest), parts.power - 1.0F);
    return (vec)((vec_bits)(less_one / (less_one + 2.0F)) | ((vec_bits)x & SIGN_BIT));
}

/* These two take exp(x). */
INLINE vec sigmoid_of_exp(vec e) {
    return e / (e + 1.0F);
}

INLINE vec mish_gate_of_exp(vec e) {
    vec n = vec_fma(e, e, e + e);
    return n / (n + 2.0F);
}

/* x * gate. Every gate is 0 below the floor, so clamping x changes nothing except to avoid -inf * 0. */
INLINE vec gated(vec x, vec gate) {
    return vec_max(vec_splat(EXP_FLOOR), x) * gate;
}

/*
 * The normal distribution's tail beyond `size` is exp(-size^2 / 2) times a rational function. The power of two is built
 * with the exponent's bias lowered by 19, so that it is 0 at TAIL_END with no further test. TAIL_UNIT makes up for
 * that.
 */
#define TAIL_END 12.25F
#define TAIL_UNIT 0x1p19F

INLINE vec normal_tail(vec size) {
    static const float above[] = {0.398949176F, 3.99785662F, 18.2288628F, 44.006855F, 50.8064461F};
    static const float below[] = {1.0F, 10.0219946F, 46.6744957F, 120.564499F, 169.089096F, 101.612892F};
    static const float terms[] = {-0.000259071006F * TAIL_UNIT, 0.00261863507F * TAIL_UNIT, -0.0208345484F * TAIL_UNIT,
                                  0.124997869F * TAIL_UNIT,     -0.499999851F * TAIL_UNIT,  TAIL_UNIT};
    const float rounder = 12582912.0F + 127.0F - 19.0F; /* as in split_exp */
    vec square = size * size;
    vec rounded = vec_axpy(-0.5F * 1.44269504F, square, vec_splat(rounder));
    vec whole = rounded - rounder;
    vec rest = vec_axpy(-2 * 2.12194440e-4F, whole, vec_axpy(2 * 0.693359375F, whole, square));
    vec ratio = polynomial(size, above, 5) / polynomial(size, below, 6);
    return polynomial(rest, terms, 6) * (vec)((vec_bits)rounded << 23) * ratio;
}

INLINE vec tail_size(vec x) {
    return vec_min(vec_splat(TAIL_END), vec_abs(x));
}

INLINE vec vec_gelu(vec x) {
    vec size = tail_size(x);
    return vec_fma(-size, normal_tail(size), vec_max(vec_zero(), x));
}

INLINE vec vec_gelu_tanh(vec x) {
    return gated(x, sigmoid_of_exp(exp_of_one(x * vec_axpy(0.0713548163F, x * x, vec_splat(1.59576912F)))));
}
