#include "cpu/reference/defined/elementwise.h"

#include "common/math/scalar.h"
#include "cpu/scalar/definitions.h"
#include "cpu/scalar/elementwise.h"

/* Each op in float32, in terms of `x`, `y` and `attrs`. A result of 16 bits is rounded again when it is stored. */
// clang-format off
#define DEFINED_OPS(X)                                                                                                 \
    X(ABS,      vec_abs(x))                                                                                            \
    X(NEG,      -x)                                                                                                    \
    X(FLOOR,    vec_floor(x))                                                                                          \
    X(ROUND,    vec_round(x))                                                                                          \
    X(SQRT,     sqrtf(x))                                                                                              \
    X(EXP,      vec_exp(x))                                                                                            \
    X(LOG,      vec_log(x))                                                                                            \
    X(SIN,      vec_sin(x))                                                                                            \
    X(COS,      vec_cos(x))                                                                                            \
    X(ERF,      vec_erf(x))                                                                                            \
    X(TANH,     vec_tanh(x))                                                                                           \
    X(RELU,     vec_max(vec_zero(), x))                                                                                \
    X(SIGMOID,  vec_sigmoid(x))                                                                                        \
    X(SOFTPLUS, vec_softplus(x))                                                                                       \
    X(SILU,     vec_silu(x))                                                                                           \
    X(MISH,     vec_mish(x))                                                                                           \
    X(GELU,     attrs->approximate ? vec_gelu_tanh(x) : vec_gelu(x))                                                   \
    X(ADD,      x + y)                                                                                                 \
    X(SUB,      x - y)                                                                                                 \
    X(MUL,      x * y)                                                                                                 \
    X(DIV,      vec_divide(x, y))                                                                                      \
    X(MOD,      attrs->fmod ? vec_fmod(x, y) : vec_mod(x, y))                                                          \
    X(POW,      vec_pow(x, y))                                                                                         \
    X(MIN,      vec_min_or_nan(x, y))                                                                                  \
    X(MAX,      vec_max_or_nan(x, y))
// clang-format on

static double op_in_float32(miai_op op, const miai_attrs *attrs, double first, double second) {
    const float x = (float)first;
    const float y = (float)second;
    switch (op) {
        DEFINED_OPS(SCALAR_RETURN_VALUE)
    default:
        return NAN;
    }
}

/* The sums turn -0 into +0. */
static double op_in_float64(miai_op op, const miai_attrs *attrs, double x, double y) {
    return scalar_real_op(op, attrs, x + 0.0, y + 0.0);
}

bool has_defined_elementwise(const miai_node *node) {
    switch (node->op) {
        DEFINED_OPS(SCALAR_CASE)
        return miai_dtype_is_float(node->dtype);
    default:
        return false;
    }
}

void defined_elementwise(const reference_job *job) {
    scalar_real_arithmetic(job->node, job->inputs, job->output,
                           job->node->dtype == MIAI_F64 ? op_in_float64 : op_in_float32);
}
