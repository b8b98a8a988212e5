/*
 * The definition of every elementwise op on single values, held as values.h describes. A unary op ignores `y`. One row
 * in a table below makes an op run on both `reference` and `cpu`.
 */
#ifndef MIAI_CPU_SCALAR_DEFINITIONS_H
#define MIAI_CPU_SCALAR_DEFINITIONS_H

#include "common/math64.h"
#include "cpu/scalar/threefry.h"
#include "cpu/scalar/values.h"

#include <math.h>

static inline double scalar_sigmoid(double x) {
    return 1 / (1 + math64_exp(-x));
}

static inline double scalar_softplus(double x) {
    return (x > 0 ? x : 0) + math64_log1p(math64_exp(-fabs(x)));
}

/* x * gate. At x = -inf the gate is 0 and the limit is -0, where the multiplication would give NaN. */
static inline double scalar_gated(double x, double gate) {
    return gate == 0 ? -0.0 : x * gate;
}

/* Both forms avoid 1 + erf and 1 + tanh, which cancel for negative x. */
static inline double scalar_gelu_gate(double x, bool approximate) {
    const double pi = 3.14159265358979323846;
    return approximate ? scalar_sigmoid(sqrt(8 / pi) * (x + 0.044715 * x * x * x)) : math64_erfc(-x / sqrt(2)) / 2;
}

static inline double scalar_real_mod(double x, double y, bool sign_of_dividend) {
    double rest = fmod(x, y);
    if (sign_of_dividend) {
        return rest;
    }
    return copysign(rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest, y);
}

/* The definition of each elementwise op on floats, in terms of `x`, `y` and `attrs`. A comparison gives 0 or 1. */
// clang-format off
#define SCALAR_REAL_OPS(X)                                                                                             \
    X(ABS,              fabs(x))                                                                                       \
    X(NEG,              -x)                                                                                            \
    X(FLOOR,            floor(x))                                                                                      \
    X(ROUND,            nearbyint(x))                                                                                  \
    X(SQRT,             sqrt(x))                                                                                       \
    X(EXP,              math64_exp(x))                                                                                 \
    X(LOG,              math64_log(x))                                                                                 \
    X(SIN,              math64_sin(x))                                                                                 \
    X(COS,              math64_cos(x))                                                                                 \
    X(ERF,              math64_erf(x))                                                                                 \
    X(TANH,             math64_tanh(x))                                                                                \
    X(RELU,             x < 0 ? 0 : x)                                                                                 \
    X(SIGMOID,          scalar_sigmoid(x))                                                                             \
    X(SOFTPLUS,         scalar_softplus(x))                                                                            \
    X(SILU,             scalar_gated(x, scalar_sigmoid(x)))                                                            \
    X(MISH,             scalar_gated(x, math64_tanh(scalar_softplus(x))))                                              \
    X(GELU,             scalar_gated(x, scalar_gelu_gate(x, attrs->approximate != 0)))                                 \
    X(ADD,              x + y)                                                                                         \
    X(SUB,              x - y)                                                                                         \
    X(MUL,              x * y)                                                                                         \
    X(DIV,              x / y)                                                                                         \
    X(MOD,              scalar_real_mod(x, y, attrs->fmod != 0))                                                       \
    X(POW,              math64_pow(x, y))                                                                              \
    X(MIN,              x < y || isnan(x) ? x : y)                                                                     \
    X(MAX,              x > y || isnan(x) ? x : y)                                                                     \
    X(EQUAL,            x == y)                                                                                        \
    X(LESS,             x < y)                                                                                         \
    X(LESS_OR_EQUAL,    x <= y)                                                                                        \
    X(GREATER,          x > y)                                                                                         \
    X(GREATER_OR_EQUAL, x >= y)
// clang-format on

/* What the ops need to know about an integer type or bool. */
typedef struct scalar_integer_type {
    uint64_t width;
    uint64_t all_bits;
    bool is_signed;
} scalar_integer_type;

static inline scalar_integer_type scalar_integer_type_of(miai_dtype dtype) {
    return (scalar_integer_type){8 * miai_dtype_size(dtype), scalar_all_bits(dtype), miai_dtype_is_signed(dtype)};
}

static inline bool scalar_is_negative(scalar_integer_type type, uint64_t x) {
    return type.is_signed && x > INT64_MAX;
}

static inline uint64_t scalar_magnitude(scalar_integer_type type, uint64_t x) {
    return scalar_is_negative(type, x) ? 0 - x : x;
}

static inline bool scalar_is_less(scalar_integer_type type, uint64_t x, uint64_t y) {
    return type.is_signed ? (int64_t)x < (int64_t)y : x < y;
}

/* Dividing magnitudes needs no special case for MIN / -1. */
static inline uint64_t scalar_integer_div(scalar_integer_type type, uint64_t x, uint64_t y) {
    uint64_t quotient = y == 0 ? 0 : scalar_magnitude(type, x) / scalar_magnitude(type, y);
    return scalar_is_negative(type, x) != scalar_is_negative(type, y) ? 0 - quotient : quotient;
}

static inline uint64_t scalar_integer_mod(scalar_integer_type type, uint64_t x, uint64_t y, bool sign_of_dividend) {
    uint64_t rest = y == 0 ? 0 : x - scalar_integer_div(type, x, y) * y;
    bool wrong_sign = !sign_of_dividend && rest != 0 && scalar_is_negative(type, rest) != scalar_is_negative(type, y);
    return wrong_sign ? rest + y : rest;
}

/* A negative count reads as a huge unsigned one, and so shifts out every bit. */
static inline uint64_t scalar_shift_right(scalar_integer_type type, uint64_t x, uint64_t count) {
    uint64_t sign = scalar_is_negative(type, x) ? UINT64_MAX : 0;
    return count >= type.width ? sign : ((x ^ sign) >> count) ^ sign;
}

static inline uint64_t scalar_reverse_bits(uint64_t x) {
    x = (x & 0x5555555555555555U) << 1 | (x >> 1 & 0x5555555555555555U);
    x = (x & 0x3333333333333333U) << 2 | (x >> 2 & 0x3333333333333333U);
    x = (x & 0x0f0f0f0f0f0f0f0fU) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0fU);
    return __builtin_bswap64(x);
}

static inline uint64_t scalar_leading_zeros(scalar_integer_type type, uint64_t x) {
    return x == 0 ? type.width : (uint64_t)__builtin_clzll(x << (64 - type.width));
}

/* The same on integers and bools, which may also use `type`. Only the type's own low bits of the result count. */
// clang-format off
#define SCALAR_INTEGER_OPS(X)                                                                                          \
    X(ABS,              scalar_magnitude(type, x))                                                                     \
    X(NEG,              0 - x)                                                                                         \
    X(RELU,             scalar_is_negative(type, x) ? 0 : x)                                                           \
    X(ADD,              x + y)                                                                                         \
    X(SUB,              x - y)                                                                                         \
    X(MUL,              x * y)                                                                                         \
    X(DIV,              scalar_integer_div(type, x, y))                                                                \
    X(MOD,              scalar_integer_mod(type, x, y, attrs->fmod != 0))                                              \
    X(MIN,              scalar_is_less(type, x, y) ? x : y)                                                            \
    X(MAX,              scalar_is_less(type, y, x) ? x : y)                                                            \
    X(EQUAL,            x == y)                                                                                        \
    X(LESS,             scalar_is_less(type, x, y))                                                                    \
    X(LESS_OR_EQUAL,    !scalar_is_less(type, y, x))                                                                   \
    X(GREATER,          scalar_is_less(type, y, x))                                                                    \
    X(GREATER_OR_EQUAL, !scalar_is_less(type, x, y))                                                                   \
    X(BITWISE_AND,      x & y)                                                                                         \
    X(BITWISE_OR,       x | y)                                                                                         \
    X(BITWISE_XOR,      x ^ y)                                                                                         \
    X(BITWISE_NOT,      x ^ type.all_bits)                                                                             \
    X(SHIFT_LEFT,       y >= type.width ? 0 : x << y)                                                                  \
    X(SHIFT_RIGHT,      scalar_shift_right(type, x, y))                                                                \
    X(THREEFRY,         threefry(x, y))                                                                                \
    X(COUNT_ONES,       (uint64_t)__builtin_popcountll(x & type.all_bits))                                             \
    X(REVERSE_BITS,     scalar_reverse_bits(x) >> (64 - type.width))                                                   \
    X(LEADING_ZEROS,    scalar_leading_zeros(type, x))                                                                 \
    X(TRAILING_ZEROS,   x == 0 ? type.width : (uint64_t)__builtin_ctzll(x))                                            \
    X(FIND_FIRST_SET,   x == 0 ? 0 : (uint64_t)__builtin_ctzll(x) + 1)
// clang-format on

#define SCALAR_RETURN_VALUE(name, value)                                                                               \
    case MIAI_OP_##name:                                                                                               \
        return (value);
#define SCALAR_CASE(name, value) case MIAI_OP_##name:

static inline double scalar_real_op(miai_op op, const miai_attrs *attrs, double x, double y) {
    switch (op) {
        SCALAR_REAL_OPS(SCALAR_RETURN_VALUE)
    default:
        return NAN;
    }
}

static inline uint64_t scalar_integer_op(miai_op op, const miai_attrs *attrs, scalar_integer_type type, uint64_t x,
                                         uint64_t y) {
    switch (op) {
        SCALAR_INTEGER_OPS(SCALAR_RETURN_VALUE)
    default:
        return 0;
    }
}

static inline bool scalar_has_real_op(miai_op op) {
    switch (op) {
        SCALAR_REAL_OPS(SCALAR_CASE)
        return true;
    default:
        return false;
    }
}

static inline bool scalar_has_integer_op(miai_op op) {
    switch (op) {
        SCALAR_INTEGER_OPS(SCALAR_CASE)
        return true;
    default:
        return false;
    }
}

#endif
