/* What each elementwise op does to single values, in the forms of values.h. An op with one operand ignores `y`. */
#ifndef MIAI_CPU_SCALAR_DEFINITIONS_H
#define MIAI_CPU_SCALAR_DEFINITIONS_H

#include "cpu/scalar/values.h"

#include <math.h>

static inline double scalar_sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static inline double scalar_softplus(double x) {
    return (x > 0 ? x : 0) + log1p(exp(-fabs(x)));
}

/* x times a gate that closes faster than x falls: at -inf the limit is zero. */
static inline double scalar_gated(double x, double gate) {
    return gate == 0 ? -0.0 : x * gate;
}

/* Both forms avoid 1 + erf and 1 + tanh, which cancel for negative x. */
static inline double scalar_gelu_gate(double x, bool approximate) {
    const double pi = 3.14159265358979323846;
    return approximate ? scalar_sigmoid(sqrt(8 / pi) * (x + 0.044715 * x * x * x)) : erfc(-x / sqrt(2)) / 2;
}

static inline double scalar_real_mod(double x, double y, bool sign_of_dividend) {
    double rest = fmod(x, y);
    if (sign_of_dividend) {
        return rest;
    }
    return copysign(rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest, y);
}

/* A comparison gives 0 or 1. */
static inline double scalar_real_op(miai_op op, const miai_attrs *attrs, double x, double y) {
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
    case MIAI_OP_SIGMOID:          return scalar_sigmoid(x);
    case MIAI_OP_SOFTPLUS:         return scalar_softplus(x);
    case MIAI_OP_SILU:             return scalar_gated(x, scalar_sigmoid(x));
    case MIAI_OP_MISH:             return scalar_gated(x, tanh(scalar_softplus(x)));
    case MIAI_OP_GELU:             return scalar_gated(x, scalar_gelu_gate(x, attrs->approximate != 0));
    case MIAI_OP_ADD:              return x + y;
    case MIAI_OP_SUB:              return x - y;
    case MIAI_OP_MUL:              return x * y;
    case MIAI_OP_DIV:              return x / y;
    case MIAI_OP_MOD:              return scalar_real_mod(x, y, attrs->fmod != 0);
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

/* A negative count, sign-extended, is as much past the width as it is when read as unsigned. */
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

/* Only the type's own low bits of the result count. */
static inline uint64_t scalar_integer_op(miai_op op, const miai_attrs *attrs, scalar_integer_type type, uint64_t x,
                                         uint64_t y) {
    // clang-format off
    switch (op) {
    case MIAI_OP_ABS:              return scalar_magnitude(type, x);
    case MIAI_OP_NEG:              return 0 - x;
    case MIAI_OP_RELU:             return scalar_is_negative(type, x) ? 0 : x;
    case MIAI_OP_ADD:              return x + y;
    case MIAI_OP_SUB:              return x - y;
    case MIAI_OP_MUL:              return x * y;
    case MIAI_OP_DIV:              return scalar_integer_div(type, x, y);
    case MIAI_OP_MOD:              return scalar_integer_mod(type, x, y, attrs->fmod != 0);
    case MIAI_OP_MIN:              return scalar_is_less(type, x, y) ? x : y;
    case MIAI_OP_MAX:              return scalar_is_less(type, y, x) ? x : y;
    case MIAI_OP_EQUAL:            return x == y;
    case MIAI_OP_LESS:             return scalar_is_less(type, x, y);
    case MIAI_OP_LESS_OR_EQUAL:    return !scalar_is_less(type, y, x);
    case MIAI_OP_GREATER:          return scalar_is_less(type, y, x);
    case MIAI_OP_GREATER_OR_EQUAL: return !scalar_is_less(type, x, y);
    case MIAI_OP_BITWISE_AND:      return x & y;
    case MIAI_OP_BITWISE_OR:       return x | y;
    case MIAI_OP_BITWISE_XOR:      return x ^ y;
    case MIAI_OP_BITWISE_NOT:      return x ^ type.all_bits;
    case MIAI_OP_SHIFT_LEFT:       return y >= type.width ? 0 : x << y;
    case MIAI_OP_SHIFT_RIGHT:      return scalar_shift_right(type, x, y);
    case MIAI_OP_COUNT_ONES:       return (uint64_t)__builtin_popcountll(x & type.all_bits);
    case MIAI_OP_REVERSE_BITS:     return scalar_reverse_bits(x) >> (64 - type.width);
    case MIAI_OP_LEADING_ZEROS:    return scalar_leading_zeros(type, x);
    case MIAI_OP_TRAILING_ZEROS:   return x == 0 ? type.width : (uint64_t)__builtin_ctzll(x);
    case MIAI_OP_FIND_FIRST_SET:   return x == 0 ? 0 : (uint64_t)__builtin_ctzll(x) + 1;
    default:                       return 0;
    }
    // clang-format on
}

#endif
