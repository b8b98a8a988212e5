/*
 * The elementwise ops on f32 that have a vector function. One row here gives the op an epilogue stage, so that it fuses
 * at every ISA. A row holds the op's name and an expression in `x` and `y`; functions belong in common/math.
 *
 * An op without a row still runs, unfused, from its definition in scalar/definitions.h.
 */
#ifndef MIAI_CPU_SIMD_KERNELS_VECTOR_OPS_H
#define MIAI_CPU_SIMD_KERNELS_VECTOR_OPS_H

// clang-format off
#define VECTOR_UNARY_OPS(X)                                                                                            \
    X(ABS,  vec_abs(x))                                                                                                \
    X(NEG,  -x)                                                                                                        \
    X(SQRT, vec_sqrt(x))                                                                                               \
    X(EXP,  vec_exp(x))                                                                                                \
    X(TANH, vec_tanh(x))                                                                                               \
    X(ROUND, vec_round(x))                                                                                             \
    X(RELU, vec_max(vec_zero(), x))                                                                                    \
    X(GELU, vec_gelu(x))
// clang-format on

// clang-format off
#define VECTOR_COMMUTATIVE_OPS(X)                                                                                      \
    X(ADD, x + y)                                                                                                      \
    X(MUL, x * y)                                                                                                      \
    X(MIN, vec_min_or_nan(x, y))                                                                                       \
    X(MAX, vec_max_or_nan(x, y))
// clang-format on

/* Each of these gets a second stage, for when the running value is `y`. */
// clang-format off
#define VECTOR_NONCOMMUTATIVE_OPS(X)                                                                                   \
    X(SUB, x - y)                                                                                                      \
    X(DIV, x / y)
// clang-format on

/* The functions of these two tables are in common/math/long_functions.h. An epilogue calls them out of line. */
// clang-format off
#define VECTOR_LONG_UNARY_OPS(X)                                                                                       \
    X(FLOOR,    vec_floor(x))                                                                                          \
    X(LOG,      vec_log(x))                                                                                            \
    X(SIN,      vec_sin(x))                                                                                            \
    X(COS,      vec_cos(x))                                                                                            \
    X(ERF,      vec_erf(x))                                                                                            \
    X(SOFTPLUS, vec_softplus(x))
// clang-format on

// clang-format off
#define VECTOR_LONG_BINARY_OPS(X)                                                                                      \
    X(POW, precise_pow(x, y))                                                                                          \
    X(MOD, vec_mod(x, y))
// clang-format on

#endif
