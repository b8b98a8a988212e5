/*
 * com.microsoft's ops on quantised activations, apart from the GEMMs. They compute in f32. Where ONNX Runtime does more
 * than dequantise, compute and quantise, the order of its steps is kept, since it decides which way a tie rounds.
 */
#include "core/formats/onnx/axes.h"
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/quantize.h"

/* These ops have one scale and zero point for a whole tensor, in the inputs from `scale` on. */
static quantized with_parameters(onnx_call *call, size_t values, size_t scale) {
    quantized x = quantized_input(call, values, scale, scale + 1);
    x.scale = as_scalar(call->g, x.scale);
    x.zero = as_scalar(call->g, x.zero);
    return x;
}

static quantized operand(onnx_call *call, size_t position) {
    return with_parameters(call, position, position + 1);
}

/* `like` gives the scale, the zero point and the type. */
static const miai_node *quantized_like(graph *g, const miai_node *real, quantized like) {
    return like.zero ? quantize_ratio(g, over(g, real, like.scale), like.zero, like.zero->dtype) : NULL;
}

/* Here the zero point is added before rounding. */
static const miai_node *rounded_like(graph *g, const miai_node *shifted, quantized like) {
    return like.zero ? quantize_ratio(g, shifted, NULL, like.zero->dtype) : NULL;
}

static const miai_node *zero_of(graph *g, quantized x) {
    return as_type(g, x.zero, MIAI_F32);
}

static bool is_same(const miai_node *a, const miai_node *b) {
    return a && b && (a == b || (a->data && b->data && a->content_id == b->content_id));
}

static const miai_node *rescaled(graph *g, quantized x, quantized like) {
    return is_same(x.scale, like.scale) && is_same(x.zero, like.zero) ? x.values
                                                                      : quantized_like(g, dequantized(g, x), like);
}

/* The result of an op of the default domain on x, with the node's attributes. */
static const miai_node *apply(onnx_call *call, const char *op, int opset, const miai_node *x) {
    onnx_convert_as(call, op, opset, &x, 1);
    return call->outputs[0];
}

/* ---- Elementwise ops ---- */

static void convert_add(onnx_call *call) {
    graph *g = call->g;
    quantized a = operand(call, 0);
    quantized b = operand(call, 3);
    quantized y = with_parameters(call, 0, 6);
    const miai_node *a_ratio = over(g, a.scale, y.scale);
    const miai_node *b_ratio = over(g, b.scale, y.scale);
    const miai_node *offset = times(g, zero_of(g, a), a_ratio);
    offset = plus(g, offset, times(g, zero_of(g, b), b_ratio));
    offset = minus(g, zero_of(g, y), offset);
    const miai_node *sum = plus(g, times(g, as_type(g, b.values, MIAI_F32), b_ratio), offset);
    call->outputs[0] = rounded_like(g, plus(g, times(g, as_type(g, a.values, MIAI_F32), a_ratio), sum), y);
}

static void convert_mul(onnx_call *call) {
    graph *g = call->g;
    quantized a = operand(call, 0);
    quantized b = operand(call, 3);
    quantized y = with_parameters(call, 0, 6);
    const miai_node *product = centred(g, a);
    product = times(g, product, centred(g, b));
    product = times(g, product, over(g, times(g, a.scale, b.scale), y.scale));
    call->outputs[0] = rounded_like(g, plus(g, product, zero_of(g, y)), y);
}

static void convert_where(onnx_call *call) {
    quantized y = with_parameters(call, 1, 7);
    const miai_node *yes = rescaled(call->g, operand(call, 1), y);
    call->outputs[0] = build_where(call->g, call->inputs[0], yes, rescaled(call->g, operand(call, 4), y));
}

static void convert_concat(onnx_call *call) {
    size_t count = (call->input_count - 2) / 3;
    const miai_node **parts = (const miai_node **)onnx_scratch(call, count, sizeof(miai_node *));
    if (call->input_count % 3 != 2) {
        onnx_refuse(call, "each tensor needs a scale and a zero point");
    }
    quantized y = with_parameters(call, 2, 0);
    for (size_t i = 0; parts && i < count; i++) {
        parts[i] = rescaled(call->g, operand(call, 2 + 3 * i), y);
    }
    onnx_convert_as(call, "Concat", 13, parts, count);
}

/* ---- Ops of one operand, whose result's parameters are inputs 3 and 4 ---- */

static const char *const plain_ops[] = {"Sigmoid", "LeakyRelu", "ReduceMean"};

static void convert_through_floats(onnx_call *call) {
    const miai_node *y = apply(call, plain_ops[call->variant], 16, dequantized(call->g, operand(call, 0)));
    call->outputs[0] = quantized_like(call->g, y, with_parameters(call, 0, 3));
}

/* ONNX Runtime multiplies by the whole part of 1 / scale. */
static void convert_softmax(onnx_call *call) {
    graph *g = call->g;
    if (!onnx_has_attr(call, "opset")) {
        onnx_refuse(call, "attribute 'opset' is required");
    }
    int opset = onnx_int(call, "opset", 0) < 13 ? 11 : 13;
    const miai_node *shares = apply(call, "Softmax", opset, dequantized(g, operand(call, 0)));
    quantized y = with_parameters(call, 0, 3);
    const miai_node *steps = build_unary(g, MIAI_OP_FLOOR, over(g, build_scalar(g, MIAI_F32, 1), y.scale));
    call->outputs[0] = quantize_ratio(g, times(g, shares, steps), y.zero, call->inputs[0]->dtype);
}

static const miai_node *average_windows(onnx_call *call, quantized x, quantized y) {
    graph *g = call->g;
    const miai_node *ratio = over(g, apply(call, "AveragePool", 11, dequantized(g, x)), y.scale);
    return rounded_like(g, plus(g, ratio, zero_of(g, y)), y);
}

/* The sum is exact, as in a GEMM. */
static const miai_node *average_images(onnx_call *call, quantized x, quantized y) {
    static const int64_t axes[] = {2, 3, 4, 5, 6, 7};
    graph *g = call->g;
    int rank = x.values->rank;
    const miai_node *values = as_type(g, x.values, MIAI_I32);
    values = minus(g, values, as_type(g, x.zero, MIAI_I32));
    const miai_node *sums = build_reduce(g, MIAI_OP_REDUCE_SUM, values, (miai_ints){(size_t)rank - 2, axes}, true);
    const miai_node *area = as_type(g, size_product(g, x.values, 2, rank), MIAI_F32);
    const miai_node *scale = over(g, x.scale, times(g, y.scale, area));
    return quantize_ratio(g, times(g, as_type(g, sums, MIAI_F32), scale), y.zero, x.values->dtype);
}

enum {
    POOL_WINDOWS,
    POOL_GLOBAL
};

static void convert_average_pool(onnx_call *call) {
    graph *g = call->g;
    bool is_last = onnx_flag(call, "channels_last", false);
    quantized x = operand(call, 0);
    quantized y = with_parameters(call, 0, 3);
    if (call->inputs[0]->rank < 3) {
        onnx_refuse(call, "the input has no spatial axis");
    }
    x.values = is_last ? channels_to(g, x.values, false) : x.values;
    if (!onnx_failed(call)) {
        const miai_node *means = (call->variant == POOL_GLOBAL ? average_images : average_windows)(call, x, y);
        call->outputs[0] = is_last ? channels_to(g, means, true) : means;
    }
}

static void convert_nhwc_max_pool(onnx_call *call) {
    call->outputs[0] =
        channels_to(call->g, apply(call, "MaxPool", 12, channels_to(call->g, call->inputs[0], false)), true);
}

/* EmbedLayerNormalization, whose three embeddings, gamma and beta have their scales and zero points further on. */
static void convert_embed_norm(onnx_call *call) {
    enum {
        FIRST_TABLE = 2,
        SEGMENT_TABLE = 4,
        MASK = 7,
        TO_SCALE = 6,
        TO_ZERO = 11
    };
    const miai_node *inputs[] = {call->inputs[0], onnx_input(call, 1), [MASK] = onnx_input(call, MASK)};
    for (size_t i = FIRST_TABLE; i < MASK; i++) {
        if (i != SEGMENT_TABLE || onnx_input(call, i)) {
            inputs[i] = dequantized(call->g, quantized_input(call, i, i + TO_SCALE, i + TO_ZERO));
        }
    }
    int oldest = 0;
    onnx_call plain = *call;
    plain.inputs = inputs;
    plain.input_count = MASK + 1;
    if (!onnx_failed(call)) {
        onnx_find_op(ONNX_MICROSOFT_DOMAIN, "EmbedLayerNormalization", call->opset, &oldest)->convert(&plain);
    }
}

const onnx_op onnx_qlinear_ops[] = {
    {"QLinearAdd", 1, 2, 8, convert_add, 0, false},
    {"QLinearMul", 1, 2, 8, convert_mul, 0, false},
    {"QLinearWhere", 1, 9, 9, convert_where, 0, false},
    {"QLinearConcat", 1, 5, SIZE_MAX, convert_concat, 0, false},
    {"QLinearSigmoid", 1, 2, 5, convert_through_floats, 0, false},
    {"QLinearLeakyRelu", 1, 2, 5, convert_through_floats, 1, false},
    {"QLinearReduceMean", 1, 2, 5, convert_through_floats, 2, false},
    {"QLinearSoftmax", 1, 2, 5, convert_softmax, 0, false},
    {"QLinearAveragePool", 1, 2, 5, convert_average_pool, POOL_WINDOWS, false},
    {"QLinearGlobalAveragePool", 1, 5, 5, convert_average_pool, POOL_GLOBAL, false},
    {"QEmbedLayerNormalization", 1, 1, 18, convert_embed_norm, 0, false},
    {"NhwcMaxPool", 1, 1, 1, convert_nhwc_max_pool, 0, false},
    {0},
};
