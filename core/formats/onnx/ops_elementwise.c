/* Arithmetic, comparisons, logic, casts, and the activations that miai has as ops of its own. */
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/minifloat.h"
#include "core/formats/onnx/narrow.h"
#include "core/formats/onnx/sizes.h"

#include <float.h>
#include <math.h>

/* Every integer up to this one is an f32. */
#define LARGEST_EXACT_SINGLE 0x1p24

static void convert_same(onnx_call *call) {
    call->outputs[0] = graph_add(call->g, (miai_op)call->variant, call->inputs, call->input_count, NULL);
}

static void convert_logic(onnx_call *call) {
    if (call->inputs[0]->dtype != MIAI_BOOL) {
        onnx_refuse(call, "its inputs must be bool");
    }
    convert_same(call);
}

/* Integer division by zero gives 0 in miai's ops, but is an error in ONNX Runtime. */
static void require_divisor(onnx_call *call) {
    if (miai_dtype_is_integer(call->inputs[1]->dtype)) {
        onnx_require(call, build_cast(call->g, call->inputs[1], MIAI_BOOL), "an integer is divided by 0");
    }
}

static void convert_div(onnx_call *call) {
    require_divisor(call);
    call->outputs[0] = over(call->g, call->inputs[0], call->inputs[1]);
}

static void convert_mod(onnx_call *call) {
    require_divisor(call);
    miai_attrs attrs = {.fmod = onnx_flag(call, "fmod", false)};
    call->outputs[0] = graph_add(call->g, MIAI_OP_MOD, call->inputs, 2, &attrs);
}

static void convert_bit_shift(onnx_call *call) {
    int direction = onnx_choice(call, "direction", (const char *const[]){"LEFT", "RIGHT", NULL}, -1);
    if (direction < 0) {
        onnx_refuse(call, "attribute 'direction' is missing");
    }
    call->outputs[0] = graph_add(call->g, direction ? MIAI_OP_SHIFT_RIGHT : MIAI_OP_SHIFT_LEFT, call->inputs, 2, NULL);
}

/* ---- Pow ---- */

/* How many low bits of an integer tensor may be set. */
static int bits_in_use(const miai_node *x) {
    int width = 8 * (int)miai_dtype_size(x->dtype) - miai_dtype_is_signed(x->dtype);
    if (!x->data) {
        return width;
    }
    uint64_t seen = 0;
    for (size_t i = 0; i < miai_node_count(x); i++) {
        seen |= element_get_bits(x->data, x->dtype, i);
    }
    int used = 1;
    while (used < width && seen >> used) {
        used++;
    }
    return used;
}

static const miai_node *has_bit(graph *g, const miai_node *x, int bit) {
    const miai_node *mask = x ? build_scalar_bits(g, x->dtype, (uint64_t)1 << bit) : NULL;
    return build_cast(g, build_binary(g, MIAI_OP_BITWISE_AND, x, mask), MIAI_BOOL);
}

/* Repeated squaring, which is exact. A negative power is a fraction and gives 0, unless the base is 1 or -1. */
static const miai_node *integer_power(graph *g, const miai_node *base, const miai_node *exponent) {
    int bits = exponent ? bits_in_use(exponent) : 0;
    const miai_node *square = base;
    const miai_node *y = build_where(g, has_bit(g, exponent, 0), base, scalar_like(g, base, 1));
    for (int bit = 1; bit < bits; bit++) {
        square = times(g, square, square);
        y = build_where(g, has_bit(g, exponent, bit), times(g, y, square), y);
    }
    const miai_node *is_unit = build_with_scalar(g, MIAI_OP_EQUAL, build_unary(g, MIAI_OP_ABS, base), 1);
    const miai_node *is_natural = build_with_scalar(g, MIAI_OP_GREATER_OR_EQUAL, exponent, 0);
    return build_where(g, build_binary(g, MIAI_OP_BITWISE_OR, is_unit, is_natural), y, scalar_like(g, base, 0));
}

/* Requires a whole exponent: a root in f32 could land just below an integer, and be truncated to the wrong one. */
static const miai_node *whole_exponent(onnx_call *call, const miai_node *exponent) {
    graph *g = call->g;
    exponent = as_single(g, exponent);
    const miai_node *whole = build_cast(g, exponent, MIAI_I16);
    onnx_require(call, build_binary(g, MIAI_OP_EQUAL, whole ? build_cast(g, whole, exponent->dtype) : NULL, exponent),
                 "the float exponent of an integer must be a whole number of up to 16 bits");
    return whole;
}

static const miai_node *float_power(graph *g, const miai_node *base, const miai_node *exponent) {
    miai_dtype dtype = exponent->dtype == MIAI_F64 ? MIAI_F64 : working_type(base->dtype);
    base = as_type(g, base, dtype);
    const miai_node *y = build_binary(g, MIAI_OP_POW, base, as_type(g, exponent, dtype));
    if (miai_dtype_is_float(exponent->dtype) || ldexp(1, bits_in_use(exponent)) <= LARGEST_EXACT_SINGLE) {
        return y;
    }
    /* As a float, a large odd exponent becomes even. */
    const miai_node *is_negative = build_with_scalar(g, MIAI_OP_LESS, base, 0);
    is_negative = build_binary(g, MIAI_OP_BITWISE_AND, is_negative, has_bit(g, exponent, 0));
    return build_where(g, is_negative, build_unary(g, MIAI_OP_NEG, build_unary(g, MIAI_OP_ABS, y)), y);
}

static void convert_pow(onnx_call *call) {
    graph *g = call->g;
    const miai_node *base = call->inputs[0];
    const miai_node *exponent = call->inputs[1];
    if (!miai_dtype_is_float(base->dtype)) {
        bool is_integer = miai_dtype_is_integer(exponent->dtype);
        call->outputs[0] = integer_power(g, base, is_integer ? exponent : whole_exponent(call, exponent));
    } else if (exponent->dtype == base->dtype) {
        call->outputs[0] = build_binary(g, MIAI_OP_POW, base, exponent);
    } else {
        call->outputs[0] = as_type(g, float_power(g, base, exponent), base->dtype);
    }
}

/* ---- Other arithmetic ---- */

static void convert_sign(onnx_call *call) {
    call->outputs[0] = sign_of(call->g, call->inputs[0]);
}

static void convert_reciprocal(onnx_call *call) {
    call->outputs[0] = over(call->g, scalar_like(call->g, call->inputs[0], 1), call->inputs[0]);
}

static void convert_ceil(onnx_call *call) {
    graph *g = call->g;
    const miai_node *mirrored = build_unary(g, MIAI_OP_NEG, call->inputs[0]);
    call->outputs[0] = build_unary(g, MIAI_OP_NEG, build_unary(g, MIAI_OP_FLOOR, mirrored));
}

static const miai_node *combine_inputs(onnx_call *call) {
    const miai_node *y = widened(call->g, call->inputs[0]);
    for (size_t i = 1; i < call->input_count; i++) {
        y = build_binary(call->g, (miai_op)call->variant, y, widened(call->g, call->inputs[i]));
    }
    return y;
}

static void convert_variadic(onnx_call *call) {
    call->outputs[0] = as_type(call->g, combine_inputs(call), call->inputs[0]->dtype);
}

static void convert_mean(onnx_call *call) {
    graph *g = call->g;
    const miai_node *sum = as_single(g, combine_inputs(call));
    const miai_node *mean = build_with_scalar(g, MIAI_OP_DIV, sum, (double)call->input_count);
    call->outputs[0] = as_type(g, mean, call->inputs[0]->dtype);
}

static void convert_clip_by_attributes(onnx_call *call) {
    graph *g = call->g;
    const miai_node *y = as_single(g, call->inputs[0]);
    y = build_with_scalar(g, MIAI_OP_MAX, y, onnx_real(call, "min", -FLT_MAX));
    y = build_with_scalar(g, MIAI_OP_MIN, y, onnx_real(call, "max", FLT_MAX));
    call->outputs[0] = as_type(g, y, call->inputs[0]->dtype);
}

static const miai_node *bounded(graph *g, miai_op op, const miai_node *x, const miai_node *bound) {
    return bound ? build_binary(g, op, x, as_scalar(g, bound)) : x;
}

static void convert_clip(onnx_call *call) {
    const miai_node *raised = bounded(call->g, MIAI_OP_MAX, call->inputs[0], onnx_input(call, 1));
    call->outputs[0] = bounded(call->g, MIAI_OP_MIN, raised, onnx_input(call, 2));
}

static void convert_is_nan(onnx_call *call) {
    call->outputs[0] = is_nan(call->g, call->inputs[0]);
}

static void convert_is_inf(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = as_single(g, call->inputs[0]);
    bool negative = onnx_flag(call, "detect_negative", true);
    bool positive = onnx_flag(call, "detect_positive", true);
    if (negative && positive) {
        call->outputs[0] = build_with_scalar(g, MIAI_OP_EQUAL, build_unary(g, MIAI_OP_ABS, x), INFINITY);
    } else if (negative || positive) {
        call->outputs[0] = build_with_scalar(g, MIAI_OP_EQUAL, x, negative ? -INFINITY : INFINITY);
    } else {
        call->outputs[0] = build_binary(g, MIAI_OP_LESS, x, x);
    }
}

/* ---- Casts, and ops that change nothing ---- */

static miai_dtype target_type(onnx_call *call) {
    if (!onnx_has_attr(call, "to")) {
        onnx_refuse(call, "attribute 'to' is missing");
    }
    return onnx_dtype_attr(call, "to", MIAI_F32);
}

static void convert_cast(onnx_call *call) {
    onnx_ignore_attr(call, "saturate"); /* both are for 8-bit floats */
    onnx_ignore_attr(call, "round_mode");
    miai_dtype to = call->input_count > 1 ? call->inputs[1]->dtype : target_type(call);
    const narrow_type *narrow =
        call->input_count > 1 ? onnx_narrow_input(call, 1) : narrow_type_of(onnx_int(call, "to", 0));
    onnx_set_narrow_result(call, narrow);
    const miai_node *x = call->inputs[0];
    if (narrow && narrow->format) {
        call->outputs[0] = as_type(call->g, minifloat_round(call, x, narrow->format), to);
    } else {
        call->outputs[0] = narrow ? narrow_cast(call->g, x, narrow) : rounded_to(call->g, x, to);
    }
}

/* Integers wrap, which keeps their bits. No op reaches the bits of a float. */
static void convert_bit_cast(onnx_call *call) {
    miai_dtype from = call->inputs[0]->dtype;
    miai_dtype to = target_type(call);
    if (onnx_narrow_input(call, 0) || narrow_type_of(onnx_int(call, "to", 0))) {
        onnx_refuse(call, "8-bit floats and types of fewer bits are not supported");
    }
    bool has_float = miai_dtype_is_float(from) || miai_dtype_is_float(to);
    if (from != to && (has_float || miai_dtype_size(from) != miai_dtype_size(to))) {
        onnx_refuse(call, "reading the bits of %s as %s is not supported", miai_dtype_name(from), miai_dtype_name(to));
    }
    call->outputs[0] = as_type(call->g, call->inputs[0], to);
}

/* The row of an op that has no attributes and means the same in miai. `since` is its oldest such opset. */
#define SAME(name, since, input_count, op)                                                                             \
    { name, since, input_count, input_count, convert_same, op, true }

const onnx_op onnx_elementwise_ops[] = {
    SAME("Abs", 1, 1, MIAI_OP_ABS),
    SAME("Neg", 1, 1, MIAI_OP_NEG),
    {"Sign", 9, 1, 1, convert_sign, 0, true},
    {"Reciprocal", 1, 1, 1, convert_reciprocal, 0, true},
    SAME("Floor", 1, 1, MIAI_OP_FLOOR),
    {"Ceil", 1, 1, 1, convert_ceil, 0, true},
    SAME("Round", 11, 1, MIAI_OP_ROUND),
    SAME("Sqrt", 1, 1, MIAI_OP_SQRT),
    SAME("Exp", 1, 1, MIAI_OP_EXP),
    SAME("Log", 1, 1, MIAI_OP_LOG),
    SAME("Sin", 7, 1, MIAI_OP_SIN),
    SAME("Cos", 7, 1, MIAI_OP_COS),
    SAME("Erf", 9, 1, MIAI_OP_ERF),
    SAME("Relu", 1, 1, MIAI_OP_RELU),
    SAME("Sigmoid", 1, 1, MIAI_OP_SIGMOID),
    SAME("Tanh", 1, 1, MIAI_OP_TANH),
    SAME("Softplus", 1, 1, MIAI_OP_SOFTPLUS),
    SAME("Mish", 18, 1, MIAI_OP_MISH),

    SAME("Add", 7, 2, MIAI_OP_ADD),
    SAME("Sub", 7, 2, MIAI_OP_SUB),
    SAME("Mul", 7, 2, MIAI_OP_MUL),
    {"Div", 7, 2, 2, convert_div, 0, true},
    {"Mod", 10, 2, 2, convert_mod, 0, true},
    {"Pow", 7, 2, 2, convert_pow, 0, true},
    {"Min", 1, 1, SIZE_MAX, convert_variadic, MIAI_OP_MIN, true},
    {"Max", 1, 1, SIZE_MAX, convert_variadic, MIAI_OP_MAX, true},
    {"Sum", 1, 1, SIZE_MAX, convert_variadic, MIAI_OP_ADD, true},
    {"Mean", 1, 1, SIZE_MAX, convert_mean, MIAI_OP_ADD, true},
    {"Clip", 1, 1, 1, convert_clip_by_attributes, 0, true},
    {"Clip", 11, 1, 3, convert_clip, 0, true},

    SAME("Equal", 7, 2, MIAI_OP_EQUAL),
    SAME("Less", 7, 2, MIAI_OP_LESS),
    SAME("LessOrEqual", 12, 2, MIAI_OP_LESS_OR_EQUAL),
    SAME("Greater", 7, 2, MIAI_OP_GREATER),
    SAME("GreaterOrEqual", 12, 2, MIAI_OP_GREATER_OR_EQUAL),
    {"IsNaN", 9, 1, 1, convert_is_nan, 0, true},
    {"IsInf", 10, 1, 1, convert_is_inf, 0, true},
    SAME("Where", 9, 3, MIAI_OP_WHERE),

    {"Not", 1, 1, 1, convert_logic, MIAI_OP_BITWISE_NOT, true},
    {"And", 7, 2, 2, convert_logic, MIAI_OP_BITWISE_AND, true},
    {"Or", 7, 2, 2, convert_logic, MIAI_OP_BITWISE_OR, true},
    {"Xor", 7, 2, 2, convert_logic, MIAI_OP_BITWISE_XOR, true},
    SAME("BitwiseNot", 18, 1, MIAI_OP_BITWISE_NOT),
    SAME("BitwiseAnd", 18, 2, MIAI_OP_BITWISE_AND),
    SAME("BitwiseOr", 18, 2, MIAI_OP_BITWISE_OR),
    SAME("BitwiseXor", 18, 2, MIAI_OP_BITWISE_XOR),
    {"BitShift", 11, 2, 2, convert_bit_shift, 0, true},

    {"Cast", 6, 1, 1, convert_cast, 0, true},
    {"CastLike", 15, 2, 2, convert_cast, 0, true},
    {"BitCast", 26, 1, 1, convert_bit_cast, 0, true},
    SAME("Identity", 1, 1, MIAI_OP_IDENTITY),
    {0},
};
