#include "core/formats/onnx/quantize.h"

#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/sizes.h"

const miai_node *scalar_if_single(graph *g, const miai_node *parameter) {
    return parameter && node_is_sized(parameter) && miai_node_count(parameter) == 1 ? as_scalar(g, parameter)
                                                                                    : parameter;
}

const miai_node *zero_point_input(onnx_call *call, size_t position, miai_dtype dtype) {
    const miai_node *zero = onnx_input(call, position);
    if (zero && zero->dtype != dtype) {
        return onnx_refuse(call, "a zero point is %s, but its tensor is %s", miai_dtype_name(zero->dtype),
                           miai_dtype_name(dtype));
    }
    return zero ? scalar_if_single(call->g, zero) : build_scalar(call->g, dtype, 0);
}

quantized quantized_input(onnx_call *call, size_t values, size_t scale, size_t zero) {
    const miai_node *x = onnx_input(call, values);
    if (!x || !onnx_input(call, scale)) {
        onnx_refuse(call, "input %zu is left out, but it is not optional", x ? scale : values);
        return (quantized){0};
    }
    if (!(TYPES_BYTE & TYPE_BIT(x->dtype))) {
        onnx_refuse(call, "input %zu is %s, but must be i8 or u8", values, miai_dtype_name(x->dtype));
    }
    const miai_node *single_scale = as_single(call->g, scalar_if_single(call->g, call->inputs[scale]));
    return (quantized){x, single_scale, zero_point_input(call, zero, x->dtype)};
}

const miai_node *spread_blocks(onnx_call *call, const miai_node *parameter, const miai_node *x, int axis,
                               int64_t block) {
    graph *g = call->g;
    if (!parameter || !x) {
        return NULL;
    }
    if (block < 1 || block > INT32_MAX || parameter->rank != x->rank) {
        return onnx_refuse(call, "the scale and zero point do not fit the input and block_size %lld", (long long)block);
    }
    const miai_node *size = size_of(g, x, axis);
    const miai_node *covered = scaled_by(g, size_of(g, parameter, axis), (double)block);
    onnx_require(call, build_binary(g, MIAI_OP_LESS_OR_EQUAL, size, covered), "there are fewer scales than blocks");
    const miai_node *blocks = build_with_scalar(g, MIAI_OP_DIV, count_up(g, size), (double)block);
    return fitting(call, build_gather(g, parameter, blocks, axis), x, "scale or zero point");
}

static bool adds_nothing(const miai_node *zero) {
    return !zero || (zero->data && zero->rank == 0 && element_get(zero->data, zero->dtype, 0) == 0);
}

const miai_node *centred(graph *g, quantized x) {
    if (!x.values || adds_nothing(x.zero)) {
        return as_type(g, x.values, MIAI_F32);
    }
    miai_dtype exact =
        miai_dtype_is_integer(x.values->dtype) && miai_dtype_size(x.values->dtype) > 2 ? MIAI_I64 : MIAI_F32;
    const miai_node *values = as_type(g, x.values, exact);
    return as_type(g, minus(g, values, as_type(g, x.zero, exact)), MIAI_F32);
}

const miai_node *dequantized(graph *g, quantized x) {
    return times(g, centred(g, x), x.scale);
}

/* The cast saturates. */
const miai_node *quantize_ratio(graph *g, const miai_node *ratio, const miai_node *zero, miai_dtype to) {
    const miai_node *y = build_unary(g, MIAI_OP_ROUND, as_single(g, ratio));
    return build_cast(g, adds_nothing(zero) ? y : plus(g, y, as_type(g, zero, MIAI_F32)), to);
}

quantized quantize_dynamically(graph *g, const miai_node *x) {
    x = as_single(g, x);
    const miai_node *low = build_with_scalar(g, MIAI_OP_MIN, reduce_over(g, MIAI_OP_REDUCE_MIN, x, NULL, false), 0);
    const miai_node *high = build_with_scalar(g, MIAI_OP_MAX, reduce_over(g, MIAI_OP_REDUCE_MAX, x, NULL, false), 0);
    const miai_node *scale = build_with_scalar(g, MIAI_OP_DIV, minus(g, high, low), UINT8_MAX);
    const miai_node *is_all_zero = build_binary(g, MIAI_OP_EQUAL, high, low);
    scale = build_where(g, is_all_zero, scalar_like(g, x, 1), scale);
    const miai_node *zero = quantize_ratio(g, over(g, build_unary(g, MIAI_OP_NEG, low), scale), NULL, MIAI_U8);
    return (quantized){quantize_ratio(g, over(g, x, scale), zero, MIAI_U8), scale, zero};
}
