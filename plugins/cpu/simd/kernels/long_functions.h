/*
 * Template: the functions of a vector that are too long to inline into an epilogue. The polynomials are Taylor series.
 * A lane's result never depends on the other lanes.
 */

typedef int32_t vec_ints __attribute__((vector_size(sizeof(vec))));

/* Where float32 has too few digits, each half of a vector is computed in float64. */
typedef float half_vec __attribute__((vector_size(sizeof(vec) / 2)));
typedef double doubles __attribute__((vector_size(sizeof(vec))));
typedef uint64_t double_bits __attribute__((vector_size(sizeof(vec))));

typedef union vec_halves {
    vec whole;
    half_vec halves[2];
} vec_halves;

#define DOUBLE_EXPONENT 0x7ff0000000000000U
#define DOUBLE_ROUNDER 0x1.8p52 /* adding this rounds to an integer, which is then in the sum's lowest bits */
#define LN_2 0.693147180559945309

/* These two take the result of a comparison. */
#define VEC_IF(condition, then, otherwise)                                                                             \
    ((vec)(((vec_bits)(condition) & (vec_bits)(then)) | (~(vec_bits)(condition) & (vec_bits)(otherwise))))
#define DOUBLES_IF(condition, then, otherwise)                                                                         \
    ((doubles)(((double_bits)(condition) & (double_bits)(then)) |                                                      \
               (~(double_bits)(condition) & (double_bits)(otherwise))))

INLINE doubles half_of(vec x, size_t half) {
    return __builtin_convertvector((vec_halves){x}.halves[half], doubles);
}

INLINE vec joined(const doubles *halves) {
    vec_halves both = {
        .halves = {__builtin_convertvector(halves[0], half_vec), __builtin_convertvector(halves[1], half_vec)}};
    return both.whole;
}

INLINE doubles doubles_splat(double value) {
    return (doubles){0} + value;
}

INLINE doubles doubles_abs(doubles x) {
    return (doubles)((double_bits)x << 1 >> 1);
}

/* For magnitudes below 2^51. */
INLINE doubles doubles_round(doubles x) {
    return x + DOUBLE_ROUNDER - DOUBLE_ROUNDER;
}

INLINE doubles doubles_polynomial(doubles x, const double *highest_first, size_t count) {
    doubles sum = doubles_splat(highest_first[0]);
    UNROLLED (i, count - 1) {
        sum = sum * x + highest_first[i + 1];
    }
    return sum;
}

INLINE bool any_bit(double_bits bits) {
    uint64_t any = 0;
    UNROLLED (i, LANES / 2) {
        any |= bits[i];
    }
    return any != 0;
}

/* x, negated in the lanes where `other` has its sign bit set. */
INLINE vec times_sign_of(vec x, vec other) {
    return (vec)((vec_bits)x ^ ((vec_bits)other & SIGN_BIT));
}

/* ---- Rounding ---- */

INLINE vec vec_round(vec x) {
    vec size = vec_abs(x);
    return times_sign_of(vec_if_less(size, vec_splat(0x1p23F), size + 0x1p23F - 0x1p23F, size), x);
}

INLINE vec vec_floor(vec x) {
    vec nearest = vec_round(x);
    return vec_if_less(x, nearest, nearest - 1.0F, nearest);
}

/* ---- Logarithms and powers ---- */

/* |x| = mantissa * 2^exponent, with a mantissa from sqrt(1/2) to sqrt(2). */
typedef struct log_parts {
    vec mantissa;
    vec exponent; /* -inf for 0, and |x| itself if that is not finite */
} log_parts;

INLINE log_parts split_log(vec x) {
    const uint32_t root_half = 0x3f3504f3U;
    const vec smallest_normal = vec_splat(0x1p-126F);
    vec size = vec_abs(x);
    vec_bits bits = (vec_bits)vec_if_less(size, smallest_normal, size * 0x1p24F, size) - root_half;
    vec exponent = __builtin_convertvector((vec_ints)bits >> 23, vec);
    exponent = vec_if_less(size, smallest_normal, exponent - 24.0F, exponent);
    exponent = vec_if_less(vec_zero(), size, exponent, vec_splat(-INFINITY));
    return (log_parts){(vec)((bits & 0x7fffffU) + root_half), vec_if_less(size, vec_splat(INFINITY), exponent, size)};
}

/* log(1 + f) is s * (2 + this), where s = f / (2 + f) and is at most 1/3. */
INLINE vec log_series(vec s) {
    static const float terms[] = {2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3};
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

/* With about 40 good bits, so that a power that a float can hold comes out exact. */
INLINE doubles power_of_parts(doubles mantissa, doubles exponent, doubles y) {
    static const double log_terms[] = {2.0 / 15, 2.0 / 13, 2.0 / 11, 2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 2};
    static const double exp_terms[] = {1.0 / 3628800, 1.0 / 362880, 1.0 / 40320, 1.0 / 5040, 1.0 / 720, 1.0 / 120,
                                       1.0 / 24,      1.0 / 6,      1.0 / 2,     1,          1};
    doubles s = (mantissa - 1) / (mantissa + 1);
    doubles twos = y * (exponent + s * doubles_polynomial(s * s, log_terms, 8) * (1 / LN_2));
    twos = DOUBLES_IF(twos > 200, doubles_splat(200), twos);
    twos = DOUBLES_IF(twos < -200, doubles_splat(-200), twos);
    doubles whole_power = (doubles)((double_bits)(twos + (DOUBLE_ROUNDER + 1023)) << 52);
    doubles whole = twos + (DOUBLE_ROUNDER + 1023) - (DOUBLE_ROUNDER + 1023);
    return whole_power * doubles_polynomial((twos - whole) * LN_2, exp_terms, 11);
}

/* The special cases are those of C's pow. */
INLINE vec vec_pow(vec x, vec y) {
    log_parts parts = split_log(x);
    doubles halves[2];
    UNROLLED (half, 2) {
        halves[half] = power_of_parts(half_of(parts.mantissa, half), half_of(parts.exponent, half), half_of(y, half));
    }
    vec size = VEC_IF((y == 0.0F) | (vec_abs(x) == 1.0F), vec_splat(1.0F), joined(halves));
    vec of_integer = VEC_IF(vec_round(y * 0.5F) == y * 0.5F, size, times_sign_of(size, x));
    vec of_fraction = VEC_IF((x < 0.0F) & (x > -INFINITY), vec_splat(NAN), size);
    return VEC_IF(vec_round(y) == y, of_integer, of_fraction);
}

/* ---- Remainders ---- */

/* Exact, for finite x >= 0 and y > 0. Each round takes off at most 27 bits of the quotient, so no product is rounded.
 */
INLINE doubles exact_remainder(doubles x, doubles y) {
    for (bool more = true; more;) {
        double_bits exponent = (double_bits)(doubles_abs(x) + y) & DOUBLE_EXPONENT;
        doubles multiple = (doubles)(exponent | ((double_bits)y & ~DOUBLE_EXPONENT)) * 0x1p-26;
        more = any_bit((double_bits)(multiple > y));
        multiple = DOUBLES_IF(multiple > y, multiple, y);
        x -= doubles_round(x / multiple) * multiple;
    }
    return DOUBLES_IF(x < 0, x + y, x);
}

/* The remainder with the sign of x. */
INLINE vec vec_fmod(vec x, vec y) {
    vec size = vec_abs(x);
    vec divisor = vec_abs(y);
    vec_bits divides = (vec_bits)((size < INFINITY) & (divisor > 0.0F) & (divisor <= size));
    doubles halves[2];
    UNROLLED (half, 2) {
        halves[half] = exact_remainder(half_of(VEC_IF(divides, size, vec_zero()), half),
                                       half_of(VEC_IF(divides, divisor, vec_splat(1.0F)), half));
    }
    return times_sign_of(VEC_IF(divides, joined(halves), vec_if_less(size, divisor, size, vec_splat(NAN))), x);
}

/* The remainder with the sign of y. */
INLINE vec vec_mod(vec x, vec y) {
    vec rest = vec_fmod(x, y);
    return times_sign_of(vec_abs(vec_if_less(times_sign_of(rest, y), vec_zero(), rest + y, rest)), y);
}

/* ---- Sine and cosine ---- */

/* An angle as a whole number of quarter turns, which is right modulo 4, and a rest of at most pi / 4. */
typedef struct angle_parts {
    vec quarters;
    vec rest;
} angle_parts;

/* The pieces add up to 2 / pi. One of 24 bits times a float is exact, so whole turns drop out with no error. */
INLINE angle_parts split_angle(vec x, const double *pieces, size_t count) {
    doubles quarters[2] = {{0}};
    doubles rest[2] = {{0}};
    UNROLLED (half, 2) {
        for (size_t i = 0; i < count; i++) {
            doubles part = half_of(x, half) * pieces[i];
            part = DOUBLES_IF(part < 0x1p50, part - 4 * doubles_round(part * 0.25), doubles_splat(0));
            doubles whole = doubles_round(rest[half] + part);
            rest[half] += part - whole;
            quarters[half] += whole;
        }
        rest[half] *= 1.57079632679489662;
    }
    return (angle_parts){joined(quarters), joined(rest)};
}

#define SMALL_ANGLE 400.0F /* below 256 quarter turns */

/*
 * The pieces add up to pi / 2. The first three have at most 16 bits, so their products are exact even without FMA. The
 * first two are multiples of 2^-24, so subtracting them is exact too.
 */
INLINE angle_parts split_small_angle(vec x) {
    static const float pieces[] = {0x1.922p+0F, -0x1.2cp-18F, 0x1.110cp-26F, -0x1.73dcb4p-43F};
    const float rounder = 0x1.8p23F;
    angle_parts parts = {vec_axpy(0.636619772F, x, vec_splat(rounder)) - rounder, x};
    UNROLLED (i, 4) {
        parts.rest = vec_axpy(-pieces[i], parts.quarters, parts.rest);
    }
    return parts;
}

INLINE angle_parts angle_if(vec_bits condition, angle_parts then, angle_parts otherwise) {
    return (angle_parts){VEC_IF(condition, then.quarters, otherwise.quarters),
                         VEC_IF(condition, then.rest, otherwise.rest)};
}

static angle_parts split_large_angle(vec x) {
    static const double few_pieces[] = {0xa2f983p-24, 0x1.b9391054a7f0ap-26};
    static const double all_pieces[] = {0xa2f983p-24,  0x6e4e44p-48,  0x1529fcp-72,  0x2757d1p-96,
                                        0xf534ddp-120, 0xc0db62p-144, 0x95993cp-168, 0x439041p-192};
    angle_parts parts = split_angle(x, few_pieces, 2);
    vec_bits is_huge = (vec_bits)(x > 0x1p20F);
    return any_bit((double_bits)is_huge) ? angle_if(is_huge, split_angle(x, all_pieces, 8), parts) : parts;
}

/* sin(x + shift * pi / 2), for x >= 0. */
INLINE vec shifted_sine(vec x, uint32_t shift) {
    static const float sine_terms[] = {1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6};
    static const float cosine_terms[] = {-1.0F / 3628800, 1.0F / 40320, -1.0F / 720, 1.0F / 24, -1.0F / 2, 1};
    angle_parts parts = split_small_angle(x);
    vec_bits is_large = (vec_bits)(x > SMALL_ANGLE);
    if (any_bit((double_bits)is_large)) {
        parts = angle_if(is_large, split_large_angle(x), parts);
    }
    vec_bits quarter = (vec_bits) __builtin_convertvector(parts.quarters, vec_ints) + shift;
    vec square = parts.rest * parts.rest;
    vec sine = vec_fma(parts.rest * square, polynomial(square, sine_terms, 4), parts.rest);
    vec size = VEC_IF((quarter & 1U) == 0U, sine, polynomial(square, cosine_terms, 6));
    return vec_if_less(x, vec_splat(INFINITY), times_sign_of(size, (vec)(quarter << 30)), vec_splat(NAN));
}

INLINE vec vec_sin(vec x) {
    return times_sign_of(shifted_sine(vec_abs(x), 0), x);
}

INLINE vec vec_cos(vec x) {
    return shifted_sine(vec_abs(x), 1);
}

/* ---- The error function ---- */

INLINE vec vec_erf(vec x) {
    static const float terms[] = {-1.0F / 6894720, 1.0F / 685440, -1.0F / 75600, 1.0F / 9360, -1.0F / 1320,
                                  1.0F / 216,      -1.0F / 42,    1.0F / 10,     -1.0F / 3,   1};
    vec near_zero = x * (1.12837917F * polynomial(x * x, terms, 10));
    vec far_out = times_sign_of(vec_axpy(-2.0F, normal_tail(tail_size(x * 1.41421356F)), vec_splat(1.0F)), x);
    return vec_if_less(vec_abs(x), vec_splat(1.0F), near_zero, far_out);
}
