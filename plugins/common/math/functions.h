/*
 * Template: the elementary functions in float32, as docs/arithmetic.md defines them. Scalar C, every vector layer of
 * `cpu` and the GPU kernels compile this text, so it uses only what C, OpenCL C and Metal share. scalar.h says what it
 * needs. The polynomials are minimax fits of the relative error.
 *
 * A change to any result here needs a new MIAI_ARITHMETIC_VERSION.
 */

#define SIGN_BIT 0x80000000U
/* Below this, exp gives 0, because subnormal numbers would make the next op about a hundred times slower. */
#define EXP_FLOOR (-80.0F)

INLINE vec vec_zero(void) {
    return vec_splat(0.0F);
}

/* factor * x + rest */
INLINE vec vec_axpy(float factor, vec x, vec rest) {
    return vec_fma(vec_splat(factor), x, rest);
}

INLINE vec vec_abs(vec x) {
    return vec_from_bits(vec_to_bits(x) & ~SIGN_BIT);
}

/* x, negated in the lanes where `other` has its sign bit set. */
INLINE vec times_sign_of(vec x, vec other) {
    return vec_from_bits(vec_to_bits(x) ^ (vec_to_bits(other) & SIGN_BIT));
}

INLINE vec vec_min_or_nan(vec a, vec b) {
    return vec_if_nan(a, vec_min(a, b));
}

INLINE vec vec_max_or_nan(vec a, vec b) {
    return vec_if_nan(a, vec_max(a, b));
}

/* NaN passes through. */
INLINE vec vec_clamp(vec x, float low, float high) {
    return vec_min(vec_splat(high), vec_max(vec_splat(low), x));
}

INLINE vec polynomial(vec x, PRIVATE const float *highest_first, size_t count) {
    vec sum = vec_splat(highest_first[0]);
    UNROLLED (i, count - 1) {
        sum = vec_fma(sum, x, vec_splat(highest_first[i + 1]));
    }
    return sum;
}

/* Takes a float whose lowest bits hold a biased exponent. */
INLINE vec two_to_the(vec rounded) {
    return vec_from_bits(vec_to_bits(rounded) << 23);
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
    exp_parts parts = {two_to_the(rounded - shift), rest};
    return parts;
}

INLINE vec small_expm1(vec rest) {
    TABLE float terms[] = {0.00138824919F, 0.00836652325F, 0.0416672003F, 0.166665436F, 0.499999982F};
    return vec_fma(polynomial(rest, terms, 5), rest * rest, rest);
}

/*
 * exp(min(x, 20)) of several vectors, and 0 below `lowest`. The vectors are interleaved, because one vector's chain of
 * dependent instructions is longer than a processor's out-of-order window.
 */
INLINE void exp_between(PRIVATE const vec *x, float lowest, PRIVATE vec *results, size_t count) {
    exp_parts parts[MAX_TOGETHER];
    UNROLLED (i, count) {
        parts[i] = split_exp(vec_clamp(x[i], lowest, 20.0F), vec_zero());
        parts[i].power = vec_if_less(x[i], vec_splat(lowest), vec_zero(), parts[i].power);
        KEEP_IN_REGISTER(parts[i].power);
        KEEP_IN_REGISTER(parts[i].rest);
    }
    UNROLLED (i, count) {
        results[i] = vec_fma(parts[i].power, small_expm1(parts[i].rest), parts[i].power);
        KEEP_IN_REGISTER(results[i]);
    }
}

INLINE vec exp_above(vec x, float lowest) {
    vec result;
    exp_between(&x, lowest, &result, 1);
    return result;
}

INLINE vec exp_of_one(vec x) {
    return exp_above(x, EXP_FLOOR);
}

/*
 * exp(x) for x <= 0, of several vectors in place. They are interleaved, as in exp_between. The range reduction takes a
 * single step, whose error of at most 1e-7 |x| is no more than the rounding of x itself.
 *
 * A result that could be subnormal when multiplied by a small value is flushed to 0. For that, the power of two is
 * built with the exponent's bias lowered by 26, and the polynomial makes up for it.
 */
INLINE void exps_of_scores(PRIVATE vec *x, size_t count) {
    TABLE float terms[] = {0.00132647365F, 0.00967151588F, 0.0555073375F, 0.24022242F, 0.693146978F, 1.0F};
    const float rounder = 12582912.0F + 127.0F - 26.0F; /* as in split_exp */
    vec powers[MAX_TOGETHER];
    vec sums[MAX_TOGETHER];
    UNROLLED (i, count) {
        x[i] = vec_max(vec_splat(EXP_FLOOR + 10.0F), x[i]);
        powers[i] = vec_axpy(1.44269504F, x[i], vec_splat(rounder));
        KEEP_IN_REGISTER(powers[i]);
    }
    UNROLLED (i, count) {
        x[i] = vec_axpy(1.44269504F, x[i], rounder - powers[i]);
        sums[i] = vec_splat(terms[0] * 0x1p26F);
    }
    UNROLLED (term, 5) {
        UNROLLED (i, count) {
            sums[i] = vec_fma(sums[i], x[i], vec_splat(terms[term + 1] * 0x1p26F));
            KEEP_IN_REGISTER(sums[i]);
        }
    }
    UNROLLED (i, count) {
        x[i] = sums[i] * two_to_the(powers[i]);
    }
}

INLINE vec exp_of_score(vec x) {
    exps_of_scores(&x, 1);
    return x;
}

/* exp over its whole range, from subnormal results to infinity. */
INLINE vec vec_exp(vec x) {
    vec bounded = vec_clamp(x, -105.0F, 89.0F);
    exp_parts parts = split_exp(bounded, vec_if_less(x, vec_zero(), vec_splat(-64.0F), vec_splat(64.0F)));
    vec rest = vec_if_less(x, vec_zero(), vec_splat(0x1p-64F), vec_splat(0x1p64F));
    return vec_fma(parts.power, small_expm1(parts.rest), parts.power) * rest;
}

INLINE vec vec_tanh(vec x) {
    exp_parts parts = split_exp(vec_min(vec_splat(20.0F), vec_abs(x + x)), vec_zero());
    vec less_one = vec_fma(parts.power, small_expm1(parts.rest), parts.power - 1.0F);
    return times_sign_of(less_one / (less_one + 2.0F), x);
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
INLINE vec times_gate(vec x, vec gate) {
    return vec_max(vec_splat(EXP_FLOOR), x) * gate;
}

INLINE vec vec_sigmoid(vec x) {
    return sigmoid_of_exp(exp_of_one(x));
}

INLINE vec vec_silu(vec x) {
    return times_gate(x, vec_sigmoid(x));
}

INLINE vec vec_mish(vec x) {
    return times_gate(x, mish_gate_of_exp(exp_of_one(x)));
}

/*
 * The normal distribution's tail beyond `size` is exp(-size^2 / 2) times a rational function. The power of two is built
 * with the exponent's bias lowered by 19, so that it is 0 at TAIL_END with no further test. TAIL_UNIT makes up for
 * that.
 */
#define TAIL_END 12.25F
#define TAIL_UNIT 0x1p19F

INLINE vec normal_tail(vec size) {
    TABLE float above[] = {0.398949176F, 3.99785662F, 18.2288628F, 44.006855F, 50.8064461F};
    TABLE float below[] = {1.0F, 10.0219946F, 46.6744957F, 120.564499F, 169.089096F, 101.612892F};
    TABLE float terms[] = {-0.000259071006F * TAIL_UNIT, 0.00261863507F * TAIL_UNIT, -0.0208345484F * TAIL_UNIT,
                           0.124997869F * TAIL_UNIT,     -0.499999851F * TAIL_UNIT,  TAIL_UNIT};
    const float rounder = 12582912.0F + 127.0F - 19.0F; /* as in split_exp */
    vec square = size * size;
    vec rounded = vec_axpy(-0.5F * 1.44269504F, square, vec_splat(rounder));
    vec whole = rounded - rounder;
    vec rest = vec_axpy(-2 * 2.12194440e-4F, whole, vec_axpy(2 * 0.693359375F, whole, square));
    vec ratio = polynomial(size, above, 5) / polynomial(size, below, 6);
    return polynomial(rest, terms, 6) * two_to_the(rounded) * ratio;
}

INLINE vec tail_size(vec x) {
    return vec_min(vec_splat(TAIL_END), vec_abs(x));
}

INLINE vec vec_gelu(vec x) {
    vec size = tail_size(x);
    return vec_fma(-size, normal_tail(size), vec_max(vec_zero(), x));
}

INLINE vec vec_gelu_tanh(vec x) {
    return times_gate(x, vec_sigmoid(x * vec_axpy(0.0713548163F, x * x, vec_splat(1.59576912F))));
}

/* The Div of reproducible mode. The sum turns -0 into +0. */
INLINE vec vec_divide(vec x, vec y) {
    return x / (y + 0.0F);
}
