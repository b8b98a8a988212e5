/*
 * Quantised matmuls and convolutions. Each sums exactly in i32, and then scales the sum by one f32 factor. The factor's
 * parts are combined in ONNX Runtime's order, so that results round the same way.
 */
#include "core/formats/onnx/axes.h"
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/ops_conv.h"
#include "core/formats/onnx/ops_transformer.h"
#include "core/formats/onnx/quantize.h"

/* A vector has a scale or zero point for each row. */
static const miai_node *by_row(graph *g, const miai_node *parameter, const miai_node *matrix) {
    return parameter && matrix && parameter->rank == 1 && matrix->rank > 1 ? insert_axes(g, parameter, 1, 1)
                                                                           : parameter;
}

static const miai_node *integer_product(graph *g, quantized a, quantized b) {
    const miai_node *inputs[] = {a.values, b.values, by_row(g, a.zero, a.values), b.zero};
    return graph_add(g, MIAI_OP_MATMUL_INTEGER, inputs, 4, NULL);
}

/* A vector operand takes its axis out of the product, and so out of the other operand's scales. */
static const miai_node *product_scale(graph *g, quantized a, quantized b) {
    const miai_node *scale = times(g, by_row(g, a.scale, a.values), b.scale);
    if (scale && b.values->rank == 1 && scale->rank > 0) {
        return remove_axis(g, scale, scale->rank - 1);
    }
    return scale && a.values->rank == 1 && scale->rank > 1 ? remove_axis(g, scale, scale->rank - 2) : scale;
}

static const miai_node *scaled_sums(onnx_call *call, const miai_node *sums, const miai_node *scale) {
    const miai_node *floats = build_cast(call->g, sums, MIAI_F32);
    return times(call->g, floats, fitting(call, scale, sums, "scale"));
}

/* Scales sums to the result's scale and zero point, which are the inputs from `position` on. */
static const miai_node *requantized(onnx_call *call, const miai_node *sums, const miai_node *scale, size_t position) {
    graph *g = call->g;
    const miai_node *zero = as_scalar(g, onnx_input(call, position + 1));
    if (!zero || !(TYPES_BYTE & TYPE_BIT(zero->dtype))) {
        return onnx_refuse(call, "the result needs a zero point of type i8 or u8");
    }
    scale = over(g, scale, as_single(g, as_scalar(g, call->inputs[position])));
    return quantize_ratio(g, scaled_sums(call, sums, scale), zero, zero->dtype);
}

static const miai_node *with_integer_bias(onnx_call *call, const miai_node *sums, const miai_node *bias) {
    if (bias && bias->dtype != MIAI_I32) {
        return onnx_refuse(call, "the bias is %s, but must be i32", miai_dtype_name(bias->dtype));
    }
    return bias ? plus(call->g, sums, fitting(call, bias, sums, "bias")) : sums;
}

/* For the ops whose inputs are two operands and then their zero points. */
static quantized unscaled_input(onnx_call *call, size_t side) {
    const miai_node *x = call->inputs[side];
    return (quantized){x, NULL, zero_point_input(call, 2 + side, x->dtype)};
}

/* ---- Matmuls ---- */

static void convert_matmul_integer(onnx_call *call) {
    quantized a = unscaled_input(call, 0);
    call->outputs[0] = integer_product(call->g, a, unscaled_input(call, 1));
}

static void convert_qlinear_matmul(onnx_call *call) {
    quantized a = quantized_input(call, 0, 1, 2);
    quantized b = quantized_input(call, 3, 4, 5);
    const miai_node *sums = integer_product(call->g, a, b);
    call->outputs[0] = requantized(call, sums, product_scale(call->g, a, b), 6);
}

/* The product in f32, plus a float `bias` unless that is NULL. */
static const miai_node *quantized_matmul(onnx_call *call, quantized a, quantized b, const miai_node *bias) {
    graph *g = call->g;
    const miai_node *sums = integer_product(g, a, b);
    const miai_node *y = scaled_sums(call, sums, product_scale(g, a, b));
    return bias ? plus(g, y, as_single(g, fitting(call, bias, y, "bias"))) : y;
}

static void convert_matmul_integer_to_float(onnx_call *call) {
    graph *g = call->g;
    quantized a = quantized_input(call, 0, 2, 4);
    quantized b = quantized_input(call, 1, 3, 5);
    /* ONNX Runtime makes this op of any two factors on the product, so a vector of scales is not by row here. */
    if (a.scale && a.scale->rank == 1) {
        b.scale = times(g, a.scale, b.scale);
        a.scale = build_scalar(g, MIAI_F32, 1);
    }
    call->outputs[0] = as_type(g, quantized_matmul(call, a, b, onnx_input(call, 6)), call->inputs[2]->dtype);
}

static void convert_dynamic_quantize_matmul(onnx_call *call) {
    quantized a = quantize_dynamically(call->g, call->inputs[0]);
    call->outputs[0] = quantized_matmul(call, a, quantized_input(call, 1, 2, 3), onnx_input(call, 4));
}

static quantized gemm_operand(onnx_call *call, size_t position, const char *transposes) {
    quantized x = quantized_input(call, position, position + 1, position + 2);
    if (x.values && x.values->rank != 2) {
        onnx_refuse(call, "its operands must be matrices");
    }
    if (onnx_flag(call, transposes, false)) {
        x.values = build_transpose(call->g, x.values, INTS(1, 0));
    }
    return x;
}

static void convert_qgemm(onnx_call *call) {
    graph *g = call->g;
    quantized a = gemm_operand(call, 0, "transA");
    quantized b = gemm_operand(call, 3, "transB");
    a.scale = scaled_by(g, a.scale, onnx_real(call, "alpha", 1));
    const miai_node *sums = with_integer_bias(call, integer_product(g, a, b), onnx_input(call, 6));
    const miai_node *scale = product_scale(g, a, b);
    call->outputs[0] = onnx_input(call, 7) ? requantized(call, sums, scale, 7) : scaled_sums(call, sums, scale);
}

/* One GEMM gives the queries, the keys and the values. */
static void convert_attention(onnx_call *call) {
    graph *g = call->g;
    if (call->inputs[0]->rank != 3 || call->inputs[1]->rank != 2) {
        onnx_refuse(call, "the input must have rank 3, and the weights rank 2");
        return;
    }
    quantized x = quantized_input(call, 0, 3, 6);
    const miai_node *all = quantized_matmul(call, x, quantized_input(call, 1, 4, 7), call->inputs[2]);
    const miai_node *width = over(g, size_of(g, call->inputs[1], 1), size_number(g, 3));
    onnx_require(call, build_binary(g, MIAI_OP_EQUAL, scaled_by(g, width, 3), size_of(g, call->inputs[1], 1)),
                 "the weights must have as many columns for the queries as for the keys and the values");
    const miai_node *parts[3];
    for (int i = 0; i < 3; i++) {
        parts[i] = slice_between(g, all, 2, scaled_by(g, width, i), scaled_by(g, width, i + 1));
    }
    projected_attention given = {parts[0], parts[1], parts[2], .mask = onnx_input(call, 5),
                                 .past = onnx_input(call, 8)};
    if (!onnx_failed(call)) {
        attend_projected(call, &given, call->inputs[2]->dtype);
    }
}

/* ---- Convolutions ---- */

static void convert_conv_integer(onnx_call *call) {
    quantized x = unscaled_input(call, 0);
    quantized weights = unscaled_input(call, 1);
    call->outputs[0] = convolve_integers(call, x.values, weights.values, x.zero, weights.zero);
}

static const miai_node *by_filter(onnx_call *call, const miai_node *parameter, int rank) {
    if (parameter && parameter->rank > 1) {
        return onnx_refuse(call, "the weights' scale and the bias must be scalars or vectors");
    }
    return parameter && parameter->rank == 1 ? along_axis(call->g, parameter, 1, rank) : parameter;
}

static void convert_qlinear_conv(onnx_call *call) {
    graph *g = call->g;
    bool is_last = call->variant && onnx_flag(call, "channels_last", false);
    quantized x = quantized_input(call, 0, 1, 2);
    quantized weights = quantized_input(call, 3, 4, 5);
    const miai_node *image = is_last ? channels_to(g, x.values, false) : x.values;
    const miai_node *sums = convolve_integers(call, image, weights.values, x.zero, weights.zero);
    if (sums) {
        sums = with_integer_bias(call, sums, by_filter(call, onnx_input(call, 8), image->rank));
        const miai_node *scale = by_filter(call, weights.scale, image->rank);
        const miai_node *y = requantized(call, sums, times(g, as_scalar(g, x.scale), scale), 6);
        call->outputs[0] = is_last ? channels_to(g, y, true) : y;
    }
}

const onnx_op onnx_quantized_gemm_ops[] = {
    {"MatMulInteger", 10, 2, 4, convert_matmul_integer, 0, false},
    {"QLinearMatMul", 10, 8, 8, convert_qlinear_matmul, 0, false},
    {"ConvInteger", 10, 2, 4, convert_conv_integer, 0, false},
    {"QLinearConv", 10, 8, 9, convert_qlinear_conv, 0, false},
    {0},
};

const onnx_op onnx_microsoft_quantized_gemm_ops[] = {
    {"MatMulIntegerToFloat", 1, 4, 7, convert_matmul_integer_to_float, 0, false},
    {"DynamicQuantizeMatMul", 1, 3, 5, convert_dynamic_quantize_matmul, 0, false},
    {"QAttention", 1, 5, 9, convert_attention, 0, false},
    {"QGemm", 1, 6, 9, convert_qgemm, 0, false},
    {"QLinearConv", 1, 8, 9, convert_qlinear_conv, true, false},
    {0},
};
