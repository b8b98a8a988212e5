/* Template: the functions of a vector that are too long to inline into an epilogue. */

INLINE vec vec_if_equal(vec a, vec b, vec then, vec otherwise) {
    vec_bits is_equal = (vec_bits)(a == b);
    return (vec)((is_equal & (vec_bits)then) | (~is_equal & (vec_bits)otherwise));
}

typedef uint64_t double_bits __attribute__((vector_size(sizeof(vec))));

INLINE bool vec_any_less(vec a, vec b) {
    double_bits is_less = (double_bits)(a < b);
    uint64_t any = 0;
    UNROLLED (i, LANES / 2) {
        any |= is_less[i];
    }
    return any != 0;
}

#include "common/math/long_functions.h"

/* ---- The Pow of ordinary mode, which is nearly always correctly rounded. Each half of a vector is in float64. ---- */

typedef float half_vec __attribute__((vector_size(sizeof(vec) / 2)));
typedef double doubles __attribute__((vector_size(sizeof(vec))));

typedef union vec_halves {
    vec whole;
    half_vec halves[2];
} vec_halves;

#define DOUBLE_ROUNDER 0x1.8p52 /* adding this rounds to an integer, which is then in the sum's lowest bits */
#define LN_2 0.693147180559945309

/* Takes the result of a comparison. */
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

INLINE doubles doubles_polynomial(doubles x, const double *highest_first, size_t count) {
    doubles sum = doubles_splat(highest_first[0]);
    UNROLLED (i, count - 1) {
        sum = sum * x + highest_first[i + 1];
    }
    return sum;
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

INLINE vec pow_in_doubles(vec x, vec y) {
    log_parts parts = split_log(x);
    doubles halves[2];
    UNROLLED (half, 2) {
        halves[half] = power_of_parts(half_of(parts.mantissa, half), half_of(parts.exponent, half), half_of(y, half));
    }
    return power_from_size(x, y, joined(halves));
}
