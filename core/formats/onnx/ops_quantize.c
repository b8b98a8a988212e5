/* Linear quantisation to and from integers and narrow floats. */
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/minifloat.h"
#include "core/formats/onnx/narrow.h"
#include "core/formats/onnx/quantize.h"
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
    if (block != 0) {
        return spread_blocks(call, parameter, x, axis, block);
    }
    if (parameter->rank != 1) {
        return onnx_refuse(call, "without block_size, the scale and zero point must be scalars or vectors");
    }
    return fitting(call, along_axis(g, parameter, axis, x->rank), x, "scale or zero point");
}

static void convert_quantize(onnx_call *call) {
    graph *g = call->g;
    const miai_node *scale = call->inputs[1];
    const miai_node *zero = onnx_input(call, 2);
    miai_dtype to = optional_type(call, "output_dtype", zero ? zero->dtype : MIAI_U8);
    miai_dtype precision = optional_type(call, "precision", scale->dtype);
    onnx_ignore_attr(call, "saturate"); /* applies only to 8-bit floats */
    int64_t code = onnx_int(call, "output_dtype", 0);
    const narrow_type *narrow = code ? narrow_type_of(code) : onnx_narrow_input(call, 2);
    onnx_set_narrow_result(call, narrow);
    const minifloat *format = narrow ? narrow->format : NULL;
    if (!(format || (miai_dtype_is_integer(to) && miai_dtype_size(to) <= 2)) || !miai_dtype_is_float(precision)) {
        onnx_refuse(call, "quantising to %s by a division in %s is not supported", miai_dtype_name(to),
                    miai_dtype_name(precision));
    }
    scale = spread_parameter(call, rounded_to(g, scale, precision));
    zero = zero ? spread_parameter(call, as_type(g, zero, MIAI_F32)) : NULL;
    const miai_node *ratio = over(g, rounded_to(g, call->inputs[0], precision), scale);
    if (onnx_int(call, "precision", 0) != 0) {
        ratio = rounded_to(g, as_single(g, ratio), precision);
    }
    if (format) {
        ratio = zero ? plus(g, as_single(g, ratio), zero) : ratio;
        call->outputs[0] = as_type(g, minifloat_round(call, ratio, format), to);
        return;
    }
    const miai_node *y = quantize_ratio(g, ratio, zero, to);
    call->outputs[0] = narrow ? narrow_saturate(g, y, narrow) : y;
}

static void convert_dequantize(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    miai_dtype to = optional_type(call, "output_dtype", call->inputs[1]->dtype);
    if (!miai_dtype_is_integer(x->dtype) && x->dtype != MIAI_F16) {
        onnx_refuse(call, "the input must be integers, or floats of 8 or 4 bits");
    }
    onnx_set_narrow_result(call, NULL);
    const miai_node *zero = spread_parameter(call, onnx_input(call, 2));
    const miai_node *scale = spread_parameter(call, as_single(g, call->inputs[1]));
    /* Weights are not folded yet, however small they are, so that a session can still find their bytes. */
    const miai_node *(*fold)(graph *, const miai_node *) = g->after_add;
    g->after_add = x->data && x->rank >= 2 && (TYPES_BYTE & TYPE_BIT(x->dtype)) ? NULL : fold;
    const miai_node *y = dequantized(g, (quantized){x, scale, zero});
    g->after_add = fold;
    call->outputs[0] = as_type(g, y, to);
}

static void convert_dynamic_quantize(onnx_call *call) {
    quantized y = quantize_dynamically(call->g, call->inputs[0]);
    const miai_node *results[] = {y.values, y.scale, y.zero};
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

/* These brought 16 and 4 bits to models of older opsets. */
const onnx_op onnx_microsoft_quantize_ops[] = {
    {"QuantizeLinear", 1, 2, 3, convert_quantize, 0, false},
    {"DequantizeLinear", 1, 2, 3, convert_dequantize, 0, false},
    {0},
};
