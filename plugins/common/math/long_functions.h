/*
 * Template: the longer functions, which follow functions.h and obey its rules. The polynomials are Taylor series. A
 * lane's result never depends on the other lanes.
 */

#define ONE_BITS 0x3f800000U
#define ROOT_HALF_BITS 0x3f3504f3U
#define FRACTION_BITS 0x7fffffU

/* ---- Rounding ---- */

INLINE vec vec_round(vec x) {
    vec size = vec_abs(x);
    return times_sign_of(vec_if_less(size, vec_splat(0x1p23F), size + 0x1p23F - 0x1p23F, size), x);
}

INLINE vec vec_floor(vec x) {
    vec nearest = vec_round(x);
    return vec_if_less(x, nearest, nearest - 1.0F, nearest);
}

/* For an integer below 2^23. */
INLINE vec float_of_integer(vec_bits integer) {
    return vec_from_bits(integer | 0x4b000000U) - 0x1p23F;
}

/* ---- Numbers with twice the digits ---- */

/* The number high + low. */
typedef struct float_pair {
    vec high;
    vec low;
} float_pair;

INLINE float_pair pair_of(vec high, vec low) {
    float_pair pair = {high, low};
    return pair;
}

INLINE float_pair pair_splat(float high, float low) {
    return pair_of(vec_splat(high), vec_splat(low));
}

/* `big` must be 0, or have no smaller last place than `little`. */
INLINE float_pair exact_sum(vec big, vec little) {
    vec sum = big + little;
    return pair_of(sum, big - sum + little);
}

INLINE float_pair pair_sum(float_pair big, float_pair little) {
    float_pair sum = exact_sum(big.high, little.high);
    return pair_of(sum.high, sum.low + (big.low + little.low));
}

INLINE float_pair pair_product(float_pair a, float_pair b) {
    vec product = a.high * b.high;
    return pair_of(product, vec_fma(a.high, b.low, vec_fma(a.low, b.high, vec_exact_fma(a.high, b.high, -product))));
}

/* Horner's last `count` steps, from `start`. Each term is two floats, and outweighs what is added to it. */
INLINE float_pair finish_polynomial(float_pair x, vec start, PRIVATE const float *terms, size_t count) {
    float_pair sum = pair_of(start * x.high, start * x.low);
    UNROLLED (i, count) {
        sum = pair_sum(pair_splat(terms[2 * i], terms[2 * i + 1]), i == 0 ? sum : pair_product(sum, x));
    }
    return sum;
}

/* ---- Logarithms and powers ---- */

/* |x| = mantissa * 2^exponent, with a mantissa from sqrt(1/2) to sqrt(2). */
typedef struct log_parts {
    vec mantissa;
    vec exponent; /* -inf for 0, and |x| itself if that is not finite */
} log_parts;

INLINE log_parts split_log(vec x) {
    const vec smallest_normal = vec_splat(0x1p-126F);
    vec size = vec_abs(x);
    vec_bits bits = vec_to_bits(vec_if_less(size, smallest_normal, size * 0x1p24F, size)) + (ONE_BITS - ROOT_HALF_BITS);
    vec exponent =
        float_of_integer(bits >> 23) - vec_if_less(size, smallest_normal, vec_splat(151.0F), vec_splat(127.0F));
    exponent = vec_if_less(vec_zero(), size, exponent, vec_splat(-INFINITY));
    log_parts parts = {vec_from_bits((bits & FRACTION_BITS) + ROOT_HALF_BITS),
                       vec_if_less(size, vec_splat(INFINITY), exponent, size)};
    return parts;
}

/* log(1 + f) is s * (2 + this), where s = f / (2 + f) and is at most 1/3. */
INLINE vec log_series(vec s) {
    TABLE float terms[] = {2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3};
    return s * s * polynomial(s * s, terms, 6);
}

INLINE vec vec_log(vec x) {
    log_parts parts = split_log(x);
    vec f = parts.mantissa - 1.0F;
    vec s = f / (f + 2.0F);
    vec small = vec_axpy(1.42860682e-6F, parts.exponent, f - s * (f - log_series(s))); /* ln 2, in two parts */
    return vec_if_less(x, vec_zero(), vec_splat(NAN), vec_axpy(0.693145752F, parts.exponent, small));
}

INLINE vec vec_softplus(vec x) {
    vec e = exp_of_one(-vec_abs(x));
    vec s = e / (e + 2.0F);
    return vec_fma(s, log_series(vec_max(vec_splat(0x1p-20F), s)) + 2.0F, vec_max(vec_zero(), x));
}

/* log2 |x| with about 40 good bits, by the series of log_series divided by ln 2. */
INLINE float_pair precise_log2(vec x) {
    TABLE float terms[] = {0.192359343F, 0.221953079F, 0.26230818F, 0.3205989F, 0.412198573F};
    TABLE float pairs[] = {0.577078044F,     -2.80589347e-08F, 0.961796701F,
                           -7.02846181e-09F, 2.88539004F,      3.85192607e-08F};
    log_parts parts = split_log(x);
    vec f = parts.mantissa - 1.0F;
    float_pair divisor = exact_sum(vec_splat(2.0F), f);
    vec quotient = f / divisor.high;
    vec missing = vec_fma(-quotient, divisor.low, vec_exact_fma(-quotient, divisor.high, f));
    float_pair s = pair_of(quotient, missing / divisor.high);
    float_pair square = pair_product(s, s);
    float_pair sum = finish_polynomial(square, polynomial(square.high, terms, 5), pairs, 3);
    return pair_sum(pair_of(parts.exponent, vec_zero()), pair_product(s, sum));
}

/* 2^x, with about 32 good bits before it is rounded. */
INLINE vec precise_exp2(float_pair x) {
    TABLE float terms[] = {1.01780863e-07F, 1.32154867e-06F, 1.52527336e-05F,
                           0.000154035297F, 0.00133335579F,  0.00961812865F};
    TABLE float pairs[] = {0.0555041097F, -1.04563336e-09F, 0.240226507F, -2.27788954e-10F,
                           0.693147182F,  -1.90465421e-09F, 1.0F,         0.0F};
    const float rounder = 12582912.0F + 127.0F; /* as in split_exp */
    vec bounded = vec_clamp(x.high, -160.0F, 160.0F);
    vec whole = bounded + rounder - rounder;
    float_pair rest = exact_sum(bounded - whole, vec_if_equal(bounded, x.high, x.low, vec_zero()));
    float_pair size = finish_polynomial(rest, polynomial(rest.high, terms, 6), pairs, 4);

    /* A subnormal result has fewer digits. The padding makes the sum round to those. */
    vec smallest_normal = two_to_the(rounder - 126.0F - vec_min(vec_zero(), whole));
    vec padding = vec_if_less(size.high + size.low, smallest_normal, smallest_normal, vec_zero());
    size = pair_sum(pair_of(padding, vec_zero()), size);
    vec shift = vec_if_less(whole, vec_zero(), vec_splat(-64.0F), vec_splat(64.0F));
    return (size.high + size.low - padding) * two_to_the(whole - shift + rounder) * two_to_the(shift + rounder);
}

/* Nearly always correctly rounded. The special cases are those of C's pow. */
INLINE vec precise_pow(vec x, vec y) {
    const vec one = vec_splat(1.0F);
    vec size = precise_exp2(pair_product(precise_log2(x), pair_of(y, vec_zero())));
    size = vec_if_equal(y, vec_zero(), one, vec_if_equal(vec_abs(x), one, one, size));
    vec of_integer = vec_if_equal(vec_round(y * 0.5F), y * 0.5F, size, times_sign_of(size, x));
    vec of_negative = vec_if_less(vec_splat(-INFINITY), x, vec_splat(NAN), size);
    return vec_if_equal(vec_round(y), y, of_integer, vec_if_less(x, vec_zero(), of_negative, size));
}

/* The Pow of reproducible mode, where -0 counts as +0, and where squares and cubes are products. */
INLINE vec vec_pow(vec x, vec y) {
    vec power = precise_pow(x + 0.0F, y);
    return vec_if_equal(y, vec_splat(2.0F), x * x, vec_if_equal(y, vec_splat(3.0F), x * x * x, power));
}

/* ---- Remainders ---- */

/* For finite x >= 0 and y > 0. Each round takes off at most 20 bits of the quotient, so nothing is rounded. */
INLINE vec exact_remainder(vec x, vec y) {
    vec multiple = y;
    while (vec_any_less(multiple * 0x1p20F, x)) {
        multiple = vec_if_less(multiple * 0x1p20F, x, multiple * 0x1p20F, multiple);
    }
    for (bool more = true; more;) {
        x = vec_exact_fma(-vec_round(x / multiple), multiple, x);
        more = vec_any_less(y, multiple);
        multiple = vec_max(y, multiple * 0x1p-20F);
    }
    return vec_if_less(x, vec_zero(), x + y, x);
}

/* The remainder with the sign of x. */
INLINE vec vec_fmod(vec x, vec y) {
    const vec infinity = vec_splat(INFINITY);
    vec size = vec_abs(x);
    vec divisor = vec_abs(y);
    vec rest = exact_remainder(
        vec_if_less(size, infinity, size, vec_zero()),
        vec_if_less(vec_zero(), divisor, vec_min(vec_splat(0x1.fffffep127F), divisor), vec_splat(0x1p127F)));
    rest = vec_if_less(vec_zero(), divisor, vec_if_less(size, divisor, size, rest), vec_splat(NAN));
    return times_sign_of(vec_if_less(size, infinity, rest, vec_splat(NAN)), x);
}

/* The remainder with the sign of y. */
INLINE vec vec_mod(vec x, vec y) {
    vec rest = vec_fmod(x, y);
    return times_sign_of(vec_abs(vec_if_less(times_sign_of(rest, y), vec_zero(), rest + y, rest)), y);
}

/* ---- Sine and cosine ---- */

/* An angle as a whole number of quarter turns, and a rest of at most pi / 4. */
typedef struct angle_parts {
    vec quarters; /* a float whose lowest two bits hold the number */
    vec rest;
} angle_parts;

#define SMALL_ANGLE 400.0F /* below 256 quarter turns */

/*
 * The pieces add up to pi / 2. The first three have at most 16 bits, so their products are exact even without FMA. The
 * first two are multiples of 2^-24, so subtracting them is exact too.
 */
INLINE angle_parts split_small_angle(vec x) {
    TABLE float pieces[] = {0x1.922p+0F, -0x1.2cp-18F, 0x1.110cp-26F, -0x1.73dcb4p-43F};
    const float rounder = 0x1.8p23F;
    angle_parts parts = {vec_axpy(0.636619772F, x, vec_splat(rounder)), x};
    UNROLLED (i, 4) {
        parts.rest = vec_axpy(-pieces[i], parts.quarters - rounder, parts.rest);
    }
    return parts;
}

/* The upper 32 bits of a * b. */
INLINE vec_bits upper_product(vec_bits a, vec_bits b) {
    vec_bits first = (a & 0xffffU) * (b >> 16) + ((a & 0xffffU) * (b & 0xffffU) >> 16);
    vec_bits second = (a >> 16) * (b & 0xffffU) + (first & 0xffffU);
    return (a >> 16) * (b >> 16) + (first >> 16) + (second >> 16);
}

/* 96 bits of 2 / pi, from the first whose product with x is not a whole number of turns. */
INLINE void bits_for_angle(vec x, PRIVATE vec_bits *window) {
    TABLE uint32_t two_over_pi[] = {0,           0xa2f9836eU, 0x4e441529U, 0xfc2757d1U,
                                    0xf534ddc0U, 0xdb629599U, 0x3c439041U, 0xfe5163abU};
    TABLE float limits[] = {0x1p25F, 0x1p57F, 0x1p89F, 0x1p121F}; /* below each, the window starts in that word */
    const vec_bits none = vec_to_bits(vec_zero());
    vec words[4];
    UNROLLED (i, 4) {
        words[i] = vec_from_bits(none + two_over_pi[4 + i]);
        UNROLLED (k, 4) {
            words[i] = vec_if_less(x, vec_splat(limits[3 - k]), vec_from_bits(none + two_over_pi[3 - k + i]), words[i]);
        }
    }
    vec_bits shift = ((vec_to_bits(x) >> 23) - 120U) & 31U;
    UNROLLED (i, 3) {
        window[i] = vec_to_bits(words[i]) << shift | vec_to_bits(words[i + 1]) >> 1 >> (31U - shift);
    }
}

/* Payne and Hanek's reduction. `upper` and `lower` count quarter turns, with 62 bits after the point. */
INLINE angle_parts split_large_angle(vec x) {
    vec_bits window[3];
    bits_for_angle(x, window);
    vec_bits mantissa = (vec_to_bits(x) & FRACTION_BITS) | 0x800000U;
    vec_bits middle = mantissa * window[1];
    vec_bits lower = middle + upper_product(mantissa, window[2]);
    vec_bits carry = (middle & ~lower) >> 31;
    vec_bits upper = mantissa * window[0] + upper_product(mantissa, window[1]) + carry + 0x20000000U; /* plus a half */
    float_pair fraction = exact_sum(float_of_integer(upper >> 7 & FRACTION_BITS) * 0x1p-23F - 0.5F,
                                    float_of_integer((upper & 0x7fU) << 16 | lower >> 16) * 0x1p-46F);
    fraction.low += float_of_integer(lower & 0xffffU) * 0x1p-62F;
    float_pair rest = pair_product(fraction, pair_splat(0x1.921fb6p+0F, -0x1.777a5cp-25F));
    angle_parts parts = {vec_from_bits(upper >> 30 | ONE_BITS), rest.high + rest.low};
    return parts;
}

/* sin(x + shift * pi / 2), for x >= 0. */
INLINE vec shifted_sine(vec x, uint32_t shift) {
    TABLE float sine_terms[] = {1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6};
    TABLE float cosine_terms[] = {-1.0F / 3628800, 1.0F / 40320, -1.0F / 720, 1.0F / 24, -1.0F / 2, 1};
    const vec limit = vec_splat(SMALL_ANGLE);
    angle_parts parts = split_small_angle(x);
    if (vec_any_less(limit, x)) {
        angle_parts large = split_large_angle(x);
        parts.quarters = vec_if_less(limit, x, large.quarters, parts.quarters);
        parts.rest = vec_if_less(limit, x, large.rest, parts.rest);
    }
    vec_bits quarter = vec_to_bits(parts.quarters) + shift;
    vec square = parts.rest * parts.rest;
    vec sine = vec_fma(parts.rest * square, polynomial(square, sine_terms, 4), parts.rest);
    vec parity = vec_from_bits(quarter << 31 | ONE_BITS); /* -1 if odd */
    vec size = vec_if_less(parity, vec_zero(), polynomial(square, cosine_terms, 6), sine);
    return vec_if_less(x, vec_splat(INFINITY), times_sign_of(size, vec_from_bits(quarter << 30)), vec_splat(NAN));
}

INLINE vec vec_sin(vec x) {
    return times_sign_of(shifted_sine(vec_abs(x), 0), x);
}

INLINE vec vec_cos(vec x) {
    return shifted_sine(vec_abs(x), 1);
}

/* ---- The error function ---- */

INLINE vec vec_erf(vec x) {
    TABLE float terms[] = {-1.0F / 6894720, 1.0F / 685440, -1.0F / 75600, 1.0F / 9360, -1.0F / 1320,
                           1.0F / 216,      -1.0F / 42,    1.0F / 10,     -1.0F / 3,   1};
    vec near_zero = x * (1.12837917F * polynomial(x * x, terms, 10));
    vec far_out = times_sign_of(vec_axpy(-2.0F, normal_tail(tail_size(x * 1.41421356F)), vec_splat(1.0F)), x);
    return vec_if_less(vec_abs(x), vec_splat(1.0F), near_zero, far_out);
}
