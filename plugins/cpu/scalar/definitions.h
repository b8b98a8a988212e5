/* What each elementwise op does to single values, in the forms of values.h. An op with one operand ignores `y`. */
#ifndef MIAI_PLAIN_SCALAR_H
#define MIAI_PLAIN_SCALAR_H

#include "cpu/scalar/values.h"

#include <math.h>

static inline double plain_sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static inline double plain_softplus(double x) {
    return (x > 0 ? x : 0) + log1p(exp(-fabs(x)));
}

/* x times a gate that closes faster than x falls: at -inf the limit is zero. */
static inline double plain_gated(double x, double gate) {
    return gate == 0 ? -0.0 : x * gate;
}

/* Both forms avoid 1 + erf and 1 + tanh, which cancel for negative x. */
static inline double plain_gelu_gate(double x, bool approximate) {
    const double pi = 3.14159265358979323846;
    return approximate ? plain_sigmoid(sqrt(8 / pi) * (x + 0.044715 * x * x * x)) : erfc(-x / sqrt(2)) / 2;
}

static inline double plain_real_mod(double x, double y, bool sign_of_dividend) {
    double rest = fmod(x, y);
    if (sign_of_dividend) {
        return rest;
    }
    return copysign(rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest, y);
}

/* A comparison gives 0 or 1. */
static inline double plain_real_op(miai_op op, const miai_attrs *attrs, double x, double y) {
    // clang-format off
    switch (op) {
    case MIAI_OP_ABS:              return fabs(x);
    case MIAI_OP_NEG:              return -x;
    case MIAI_OP_FLOOR:            return floor(x);
    case MIAI_OP_ROUND:            return nearbyint(x);
    case MIAI_OP_SQRT:             return sqrt(x);
    case MIAI_OP_EXP:              return exp(x);
    case MIAI_OP_LOG:              return log(x);
    case MIAI_OP_SIN:              return sin(x);
    case MIAI_OP_COS:              return cos(x);
    case MIAI_OP_ERF:              return erf(x);
    case MIAI_OP_TANH:             return tanh(x);
    case MIAI_OP_RELU:             return x < 0 ? 0 : x;
    case MIAI_OP_SIGMOID:          return plain_sigmoid(x);
    case MIAI_OP_SOFTPLUS:         return plain_softplus(x);
    case MIAI_OP_SILU:             return plain_gated(x, plain_sigmoid(x));
    case MIAI_OP_MISH:             return plain_gated(x, tanh(plain_softplus(x)));
    case MIAI_OP_GELU:             return plain_gated(x, plain_gelu_gate(x, attrs->approximate != 0));
    case MIAI_OP_ADD:              return x + y;
    case MIAI_OP_SUB:              return x - y;
    case MIAI_OP_MUL:              return x * y;
    case MIAI_OP_DIV:              return x / y;
    case MIAI_OP_MOD:              return plain_real_mod(x, y, attrs->fmod != 0);
    case MIAI_OP_POW:              return pow(x, y);
    case MIAI_OP_MIN:              return x < y || isnan(x) ? x : y;
    case MIAI_OP_MAX:              return x > y || isnan(x) ? x : y;
    case MIAI_OP_EQUAL:            return x == y;
    case MIAI_OP_LESS:             return x < y;
    case MIAI_OP_LESS_OR_EQUAL:    return x <= y;
    case MIAI_OP_GREATER:          return x > y;
    case MIAI_OP_GREATER_OR_EQUAL: return x >= y;
    default:                       return NAN;
    }
    // clang-format on
}

/* An integer type, or bool, as the ops need to know it. */
typedef struct plain_integer_type {
    uint64_t width;
    uint64_t all_bits;
    bool is_signed;
} plain_integer_type;

static inline plain_integer_type plain_integer_type_of(miai_dtype dtype) {
    return (plain_integer_type){8 * miai_dtype_size(dtype), plain_all_bits(dtype), miai_dtype_is_signed(dtype)};
}

static inline bool plain_is_negative(plain_integer_type type, uint64_t x) {
    return type.is_signed && x > INT64_MAX;
}

static inline uint64_t plain_magnitude(plain_integer_type type, uint64_t x) {
    return plain_is_negative(type, x) ? 0 - x : x;
}

static inline bool plain_is_less(plain_integer_type type, uint64_t x, uint64_t y) {
    return type.is_signed ? (int64_t)x < (int64_t)y : x < y;
}

/* Dividing magnitudes needs no special case for MIN / -1. */
static inline uint64_t plain_integer_div(plain_integer_type type, uint64_t x, uint64_t y) {
    uint64_t quotient = y == 0 ? 0 : plain_magnitude(type, x) / plain_magnitude(type, y);
    return plain_is_negative(type, x) != plain_is_negative(type, y) ? 0 - quotient : quotient;
}

static inline uint64_t plain_integer_mod(plain_integer_type type, uint64_t x, uint64_t y, bool sign_of_dividend) {
    uint64_t rest = y == 0 ? 0 : x - plain_integer_div(type, x, y) * y;
    bool wrong_sign = !sign_of_dividend && rest != 0 && plain_is_negative(type, rest) != plain_is_negative(type, y);
    return wrong_sign ? rest + y : rest;
}

/* A negative count, sign-extended, is as much past the width as it is when read as unsigned. */
static inline uint64_t plain_shift_right(plain_integer_type type, uint64_t x, uint64_t count) {
    uint64_t sign = plain_is_negative(type, x) ? UINT64_MAX : 0;
    return count >= type.width ? sign : ((x ^ sign) >> count) ^ sign;
}

static inline uint64_t plain_reverse_bits(uint64_t x) {
    x = (x & 0x5555555555555555U) << 1 | (x >> 1 & 0x5555555555555555U);
    x = (x & 0x3333333333333333U) << 2 | (x >> 2 & 0x3333333333333333U);
    x = (x & 0x0f0f0f0f0f0f0f0fU) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0fU);
    return __builtin_bswap64(x);
}

static inline uint64_t plain_leading_zeros(plain_integer_type type, uint64_t x) {
    return x == 0 ? type.width : (uint64_t)__builtin_clzll(x << (64 - type.width));
}

/* Only the type's own low bits of the result count. */
static inline uint64_t plain_integer_op(miai_op op, const miai_attrs *attrs, plain_integer_type type, uint64_t x,
                                        uint64_t y) {
    // clang-format off
    switch (op) {
    case MIAI_OP_ABS:              return plain_magnitude(type, x);
    case MIAI_OP_NEG:              return 0 - x;
    case MIAI_OP_RELU:             return plain_is_negative(type, x) ? 0 : x;
    case MIAI_OP_ADD:              return x + y;
    case MIAI_OP_SUB:              return x - y;
    case MIAI_OP_MUL:              return x * y;
    case MIAI_OP_DIV:              return plain_integer_div(type, x, y);
    case MIAI_OP_MOD:              return plain_integer_mod(type, x, y, attrs->fmod != 0);
    case MIAI_OP_MIN:              return plain_is_less(type, x, y) ? x : y;
    case MIAI_OP_MAX:              return plain_is_less(type, y, x) ? x : y;
    case MIAI_OP_EQUAL:            return x == y;
    case MIAI_OP_LESS:             return plain_is_less(type, x, y);
    case MIAI_OP_LESS_OR_EQUAL:    return !plain_is_less(type, y, x);
    case MIAI_OP_GREATER:          return plain_is_less(type, y, x);
    case MIAI_OP_GREATER_OR_EQUAL: return !plain_is_less(type, x, y);
    case MIAI_OP_BITWISE_AND:      return x & y;
    case MIAI_OP_BITWISE_OR:       return x | y;
    case MIAI_OP_BITWISE_XOR:      return x ^ y;
    case MIAI_OP_BITWISE_NOT:      return x ^ type.all_bits;
    case MIAI_OP_SHIFT_LEFT:       return y >= type.width ? 0 : x << y;
    case MIAI_OP_SHIFT_RIGHT:      return plain_shift_right(type, x, y);
    case MIAI_OP_COUNT_ONES:       return (uint64_t)__builtin_popcountll(x & type.all_bits);
    case MIAI_OP_REVERSE_BITS:     return plain_reverse_bits(x) >> (64 - type.width);
    case MIAI_OP_LEADING_ZEROS:    return plain_leading_zeros(type, x);
    case MIAI_OP_TRAILING_ZEROS:   return x == 0 ? type.width : (uint64_t)__builtin_ctzll(x);
    case MIAI_OP_FIND_FIRST_SET:   return x == 0 ? 0 : (uint64_t)__builtin_ctzll(x) + 1;
    default:                       return 0;
    }
    // clang-format on
}

#endif
