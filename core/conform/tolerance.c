#include "core/conform/tolerance.h"

#include "core/graph/ops.h"
#include "core/graph/tensor.h"

#include <float.h>
#include <math.h>

#define SUM 2e-5
#define TRANSFORMED_SUM 1e-4 /* Winograd's transforms magnify rounding */
#define SCALE_FLOOR 0.25     /* the least scale: operands are near 1, so smaller results have cancelled by chance */

#define DOUBLE_SHARE 0x1p-29 /* of each bound, for float64: it has 29 more bits */

#define HALF_SUM 1e-2
#define HALF_ABSOLUTE 0x1p-9
#define HALF_MOST_ULPS 8
#define HALF_SMALLEST 0x1p-14

/*
 * The ops whose tolerance at full precision is not their family's. An elementwise op without a line here must be
 * correctly rounded. The ULPs of single functions are the bounds of OpenCL's full profile, rounded up. Metal's
 * (table 8.1 of its specification) are larger only for Exp and Log, and CUDA's for none.
 */
static const tolerance own_tolerances[OP_CAPACITY] = {
    [MIAI_OP_DIV] = {.ulps = 3},
    [MIAI_OP_SQRT] = {.ulps = 3},
    [MIAI_OP_EXP] = {.ulps = 4, .any_zero = true},
    [MIAI_OP_LOG] = {.ulps = 4, .any_zero = true},
    [MIAI_OP_SIN] = {.ulps = 4, .any_zero = true},
    [MIAI_OP_COS] = {.ulps = 4, .any_zero = true},
    [MIAI_OP_TANH] = {.ulps = 5, .any_zero = true},
    [MIAI_OP_ERF] = {.ulps = 16, .any_zero = true},
    [MIAI_OP_POW] = {.ulps = 16, .any_zero = true},
    [MIAI_OP_SIGMOID] = {.ulps = 16, .absolute = 1e-6, .any_zero = true},
    [MIAI_OP_SOFTPLUS] = {.ulps = 16, .absolute = 1e-6, .any_zero = true},
    [MIAI_OP_SILU] = {.ulps = 16, .absolute = 1e-6, .any_zero = true},
    [MIAI_OP_MISH] = {.ulps = 16, .absolute = 1e-6, .any_zero = true},
    [MIAI_OP_GELU] = {.ulps = 16, .absolute = 4e-6, .any_zero = true},
    [MIAI_OP_SOFTMAX] = {.ulps = 256, .absolute = 1e-9, .any_zero = true},
    [MIAI_OP_MOD] = {.any_zero = true},
    [MIAI_OP_MIN] = {.any_zero = true},
    [MIAI_OP_MAX] = {.any_zero = true},
    [MIAI_OP_RELU] = {.any_zero = true},
    [MIAI_OP_REDUCE_MIN] = {.any_zero = true},
    [MIAI_OP_REDUCE_MAX] = {.any_zero = true},
    [MIAI_OP_MAX_POOL] = {.any_zero = true},
    [MIAI_OP_MATMUL_INTEGER] = {.equal_bits = true},
    [MIAI_OP_CONV_INTEGER] = {.equal_bits = true},
    [MIAI_OP_CONV] = {.of_tensor = TRANSFORMED_SUM, .any_zero = true},
};

static tolerance at_full_precision(miai_op op) {
    tolerance own = own_tolerances[op];
    if (own.ulps > 0 || own.absolute > 0 || own.of_tensor > 0 || own.any_zero || own.equal_bits) {
        return own;
    }
    miai_family family = op_spec_of(op)->family;
    if (family == MIAI_FAMILY_REDUCTION || family == MIAI_FAMILY_NETWORK || family == MIAI_FAMILY_AXIS) {
        return (tolerance){.of_tensor = SUM, .any_zero = true};
    }
    return (tolerance){.equal_bits = !miai_family_is_elementwise(family)};
}

tolerance tolerance_of_op(miai_op op, bool half) {
    tolerance rule = at_full_precision(op);
    if (!half) {
        return rule;
    }
    return (tolerance){
        .ulps = rule.equal_bits ? 0 : 1 + fmin(rule.ulps, HALF_MOST_ULPS),
        .absolute = rule.absolute > 0 && op != MIAI_OP_SOFTMAX ? HALF_ABSOLUTE : 0,
        .of_tensor = rule.of_tensor > SUM ? COMPARE_HALF : (rule.of_tensor > 0) * HALF_SUM,
        .any_zero = rule.any_zero,
        .half = true,
    };
}

tolerance tolerance_of_chain(bool half) {
    return tolerance_of_op(MIAI_OP_CONV, half);
}

static double smallest_normal(const tolerance *rule, miai_dtype dtype) {
    return dtype == MIAI_F64 ? DBL_MIN : rule->half ? HALF_SMALLEST : FLT_MIN;
}

static double ulp_at(miai_dtype dtype, double value) {
    if (dtype == MIAI_F64) {
        return ldexp(DBL_EPSILON, ilogb(fmax(fabs(value), DBL_MIN)));
    }
    int fraction_bits = dtype == MIAI_F32 ? 23 : 10;
    int exponent = ilogb(fmax(fabs(value), dtype == MIAI_F16 ? HALF_SMALLEST : FLT_MIN));
    return ldexp(1, exponent - (dtype == MIAI_BF16 ? 7 : fraction_bits));
}

static double allowed_error(const tolerance *rule, miai_dtype dtype, double expected, double scale) {
    if (!isfinite(expected)) {
        return 0;
    }
    if (dtype == MIAI_F64) {
        return rule->ulps * ulp_at(dtype, expected) + (rule->absolute + rule->of_tensor * scale) * DOUBLE_SHARE;
    }
    double allowed = rule->ulps * ulp_at(rule->half ? MIAI_F16 : MIAI_F32, expected);
    allowed += rule->absolute + rule->of_tensor * scale;
    /* Two close float32 results may round to either side of a 16-bit float. */
    return allowed > 0 && dtype != MIAI_F32 ? allowed + ulp_at(dtype, expected) : allowed;
}

static bool is_acceptable(const tolerance *rule, miai_dtype dtype, double actual, double expected, double allowed) {
    if (isnan(actual) || isnan(expected)) {
        return isnan(actual) && isnan(expected);
    }
    if (actual == expected) {
        return rule->any_zero || !signbit(actual) == !signbit(expected);
    }
    if (rule->any_pole && isinf(actual) && isinf(expected)) {
        return true;
    }
    if (actual == 0 && fabs(expected) - allowed < smallest_normal(rule, dtype)) {
        return true; /* a flushed denormal */
    }
    if (rule->half && isinf(actual) && fabs(expected) + allowed > HALF_LARGEST) {
        return (actual > 0) == (expected > 0);
    }
    return fabs(actual - expected) <= allowed;
}

static double scale_of(const miai_tensor *tensor, size_t count) {
    double scale = SCALE_FLOOR;
    for (size_t i = 0; i < count; i++) {
        double value = element_get(tensor->data, tensor->dtype, i);
        scale = isfinite(value) ? fmax(scale, fabs(value)) : scale;
    }
    return scale;
}

miai_status tolerance_compare(const miai_tensor *actual, const miai_tensor *expected, const tolerance *rule,
                              comparison *result, miai_error *error) {
    miai_status status = compare_tensors(actual, expected, COMPARE_EXACT, result, error);
    if (status != MIAI_OK || result->mismatch_count == 0 || rule->equal_bits || !miai_dtype_is_float(actual->dtype)) {
        return status;
    }
    double scale = scale_of(expected, result->count);
    double worst_excess = -1;
    result->mismatch_count = 0;
    for (size_t i = 0; i < result->count; i++) {
        double found = element_get(actual->data, actual->dtype, i);
        double right = element_get(expected->data, expected->dtype, i);
        double allowed = allowed_error(rule, expected->dtype, right, scale);
        if (is_acceptable(rule, expected->dtype, found, right, allowed)) {
            continue;
        }
        result->mismatch_count++;
        double excess = isfinite(found - right) ? fabs(found - right) / (allowed + ulp_at(MIAI_F32, right)) : INFINITY;
        if (excess > worst_excess) {
            worst_excess = excess;
            result->worst = i;
            result->allowed_error = allowed;
        }
    }
    return MIAI_OK;
}
