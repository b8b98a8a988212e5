/* Linear quantisation to and from integers. */
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/sizes.h"

/* ONNX writes 0 for a type that is left open. */
static miai_dtype optional_type(onnx_call *call, const char *name, miai_dtype fallback) {
    return onnx_int(call, name, 0) == 0 ? fallback : onnx_dtype_attr(call, name, fallback);
}

/* A scale or zero point, shaped to broadcast against input 0. It may be per tensor, per axis or per block. */
static const miai_node *spread_parameter(onnx_call *call, const miai_node *parameter) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    int64_t block = onnx_int(call, "block_size", 0);
    int64_t given_axis = onnx_int(call, "axis", 1);
    if (!parameter || parameter->rank == 0) {
        return parameter;
    }
    if (block == 0 && parameter->rank == 1 && (parameter->shape[0] == 1 || (x->rank < 2 && given_axis == 1))) {
        return build_reshape_exact(g, parameter, 0, NULL);
    }
    int axis = onnx_axis(call, given_axis, x->rank);
    if (block < 0 || block > INT32_MAX || parameter->rank != (block ? x->rank : 1) || onnx_failed(call)) {
        return onnx_refuse(call, "the scale and zero point do not fit the input and block_size %lld", (long long)block);
    }
    if (block == 0) {
        return fitting(call, along_axis(g, parameter, axis, x->rank), x, "scale or zero point");
    }
    const miai_node *size = size_of(g, x, axis);
    const miai_node *covered = scaled_by(g, size_of(g, parameter, axis), (double)block);
    onnx_require(call, build_binary(g, MIAI_OP_LESS_OR_EQUAL, size, covered), "there are fewer scales than blocks");
    const miai_node *blocks = build_with_scalar(g, MIAI_OP_DIV, count_up(g, size), (double)block);
    return fitting(call, build_gather(g, parameter, blocks, axis), x, "scale or zero point");
}

/* The cast saturates. */
static const miai_node *quantize(graph *g, const miai_node *ratio, const miai_node *zero, miai_dtype to) {
    const miai_node *y = build_unary(g, MIAI_OP_ROUND, as_single(g, ratio));
    return build_cast(g, zero ? plus(g, y, zero) : y, to);
}

static void convert_quantize(onnx_call *call) {
    graph *g = call->g;
    const miai_node *scale = call->inputs[1];
    const miai_node *zero = onnx_input(call, 2);
    miai_dtype to = optional_type(call, "output_dtype", zero ? zero->dtype : MIAI_U8);
    miai_dtype precision = optional_type(call, "precision", scale->dtype);
    onnx_ignore_attr(call, "saturate"); /* applies only to 8-bit floats */
    if (!miai_dtype_is_integer(to) || miai_dtype_size(to) > 2 || !miai_dtype_is_float(precision)) {
        onnx_refuse(call, "quantising to %s by a division in %s is not supported", miai_dtype_name(to),
                    miai_dtype_name(precision));
    }
    scale = spread_parameter(call, rounded_to(g, scale, precision));
    zero = zero ? spread_parameter(call, as_type(g, zero, MIAI_F32)) : NULL;
    const miai_node *ratio = over(g, rounded_to(g, call->inputs[0], precision), scale);
    if (onnx_int(call, "precision", 0) != 0) {
        ratio = rounded_to(g, as_single(g, ratio), precision);
    }
    call->outputs[0] = quantize(g, ratio, zero, to);
}

static void convert_dequantize(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    miai_dtype to = optional_type(call, "output_dtype", call->inputs[1]->dtype);
    if (!miai_dtype_is_integer(x->dtype)) {
        onnx_refuse(call, "the input must be integers");
    }
    if (onnx_input(call, 2)) {
        miai_dtype exact = miai_dtype_size(x->dtype) > 2 ? MIAI_I64 : MIAI_F32;
        const miai_node *zero = spread_parameter(call, as_type(g, call->inputs[2], exact));
        x = minus(g, as_type(g, x, exact), zero);
    }
    const miai_node *scale = spread_parameter(call, as_single(g, call->inputs[1]));
    call->outputs[0] = as_type(g, times(g, as_type(g, x, MIAI_F32), scale), to);
}

/* The range of the input, widened to hold 0, is spread over u8. */
static void convert_dynamic_quantize(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = as_single(g, call->inputs[0]);
    const miai_node *low = build_with_scalar(g, MIAI_OP_MIN, reduce_over(g, MIAI_OP_REDUCE_MIN, x, NULL, false), 0);
    const miai_node *high = build_with_scalar(g, MIAI_OP_MAX, reduce_over(g, MIAI_OP_REDUCE_MAX, x, NULL, false), 0);
    const miai_node *scale = build_with_scalar(g, MIAI_OP_DIV, minus(g, high, low), UINT8_MAX);
    const miai_node *is_all_zero = build_binary(g, MIAI_OP_EQUAL, high, low);
    scale = build_where(g, is_all_zero, scalar_like(g, x, 1), scale);
    const miai_node *zero = quantize(g, over(g, build_unary(g, MIAI_OP_NEG, low), scale), NULL, MIAI_U8);
    const miai_node *ratio = over(g, x, scale);
    const miai_node *results[] = {quantize(g, ratio, build_cast(g, zero, MIAI_F32), MIAI_U8), scale, zero};
    for (size_t i = 0; i < 3 && i < call->output_count; i++) {
        call->outputs[i] = results[i];
    }
}

const onnx_op onnx_quantize_ops[] = {
    {"QuantizeLinear", 10, 2, 3, convert_quantize, 0, false},
    {"DequantizeLinear", 10, 2, 3, convert_dequantize, 0, false},
    {"DynamicQuantizeLinear", 11, 1, 1, convert_dynamic_quantize, 0, true},
    {0},
};
