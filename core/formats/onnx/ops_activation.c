/* Activations, and Softmax with its relatives. */
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/sizes.h"

#include <math.h>

/* A formula gets the first input in its working type, and gives that type. */
typedef const miai_node *formula(onnx_call *call, const miai_node *x);

static const miai_node *below_zero(graph *g, const miai_node *x, const miai_node *negative_branch) {
    return build_where(g, build_with_scalar(g, MIAI_OP_LESS, x, 0), negative_branch, x);
}

static const miai_node *softsign(onnx_call *call, const miai_node *x) {
    graph *g = call->g;
    return over(g, x, build_with_scalar(g, MIAI_OP_ADD, build_unary(g, MIAI_OP_ABS, x), 1));
}

/* Backends fuse Max more readily than Where. A slope of 0 would make NaN of an infinite x. */
static const miai_node *leaky_relu(onnx_call *call, const miai_node *x) {
    double slope = onnx_real(call, "alpha", 0.01);
    const miai_node *scaled = scaled_by(call->g, x, slope);
    return slope > 0 && slope < 1 ? build_binary(call->g, MIAI_OP_MAX, scaled, x) : below_zero(call->g, x, scaled);
}

static const miai_node *elu(onnx_call *call, const miai_node *x) {
    graph *g = call->g;
    return below_zero(g, x, scaled_by(g, exp_minus_one(g, x), onnx_real(call, "alpha", 1)));
}

static const miai_node *selu(onnx_call *call, const miai_node *x) {
    graph *g = call->g;
    bool is_early = call->opset < 6; /* whose defaults have fewer digits */
    double alpha = onnx_real(call, "alpha", is_early ? 1.6732 : 1.6732632423543772);
    double gamma = onnx_real(call, "gamma", is_early ? 1.0507 : 1.0507009873554805);
    return scaled_by(g, below_zero(g, x, scaled_by(g, exp_minus_one(g, x), alpha)), gamma);
}

static const miai_node *celu(onnx_call *call, const miai_node *x) {
    graph *g = call->g;
    double alpha = onnx_real(call, "alpha", 1);
    return below_zero(g, x, scaled_by(g, exp_minus_one(g, build_with_scalar(g, MIAI_OP_DIV, x, alpha)), alpha));
}

static const miai_node *thresholded_relu(onnx_call *call, const miai_node *x) {
    graph *g = call->g;
    const miai_node *passes = build_with_scalar(g, MIAI_OP_GREATER, x, onnx_real(call, "alpha", 1));
    return build_where(g, passes, x, scalar_like(g, x, 0));
}

static const miai_node *ramp(graph *g, const miai_node *x, double slope, double offset) {
    const miai_node *line = build_with_scalar(g, MIAI_OP_ADD, scaled_by(g, x, slope), offset);
    return build_with_scalar(g, MIAI_OP_MAX, build_with_scalar(g, MIAI_OP_MIN, line, 1), 0);
}

static const miai_node *hard_sigmoid(onnx_call *call, const miai_node *x) {
    return ramp(call->g, x, onnx_real(call, "alpha", 0.2), onnx_real(call, "beta", 0.5));
}

static const miai_node *hard_swish(onnx_call *call, const miai_node *x) {
    return times(call->g, x, ramp(call->g, x, 1.0 / 6, 0.5));
}

static const miai_node *gelu(onnx_call *call, const miai_node *x) {
    miai_attrs attrs = {.approximate =
                            onnx_choice(call, "approximate", (const char *const[]){"none", "tanh", NULL}, 0)};
    return graph_add(call->g, MIAI_OP_GELU, &x, 1, &attrs);
}

static const miai_node *swish(onnx_call *call, const miai_node *x) {
    graph *g = call->g;
    double alpha = onnx_real(call, "alpha", 1);
    return alpha == 1 ? build_unary(g, MIAI_OP_SILU, x)
                      : times(g, x, build_unary(g, MIAI_OP_SIGMOID, scaled_by(g, x, alpha)));
}

static const miai_node *shrink(onnx_call *call, const miai_node *x) {
    graph *g = call->g;
    double bound = onnx_real(call, "lambd", 0.5);
    const miai_node *bias = scalar_like(g, x, onnx_real(call, "bias", 0));
    const miai_node *is_above = build_with_scalar(g, MIAI_OP_GREATER, x, bound);
    const miai_node *is_below = build_with_scalar(g, MIAI_OP_LESS, x, -bound);
    const miai_node *rest = build_where(g, is_above, minus(g, x, bias), scalar_like(g, x, 0));
    return build_where(g, is_below, plus(g, x, bias), rest);
}

enum {
    SOFTSIGN,
    LEAKY_RELU,
    ELU,
    SELU,
    CELU,
    THRESHOLDED_RELU,
    HARD_SIGMOID,
    HARD_SWISH,
    GELU,
    SWISH,
    SHRINK
};

static formula *const formulas[] = {
    [SOFTSIGN] = softsign,
    [LEAKY_RELU] = leaky_relu,
    [ELU] = elu,
    [SELU] = selu,
    [CELU] = celu,
    [THRESHOLDED_RELU] = thresholded_relu,
    [HARD_SIGMOID] = hard_sigmoid,
    [HARD_SWISH] = hard_swish,
    [GELU] = gelu,
    [SWISH] = swish,
    [SHRINK] = shrink,
};

/* With a second input, the op is a gated linear unit. */
static void convert_formula(onnx_call *call) {
    graph *g = call->g;
    const miai_node *y = formulas[call->variant](call, as_single(g, call->inputs[0]));
    if (call->input_count > 1) {
        y = times(g, y, as_single(g, call->inputs[1]));
    }
    call->outputs[0] = as_type(g, y, call->inputs[0]->dtype);
}

/* Whether max(x * slope, x) is a PRelu for each of these slopes, even where x is infinite. */
static bool are_gentle(const miai_node *slopes) {
    bool gentle = slopes && slopes->data && miai_dtype_is_float(slopes->dtype);
    for (size_t i = 0, count = gentle ? miai_node_count(slopes) : 0; gentle && i < count; i++) {
        double slope = element_get(slopes->data, slopes->dtype, i);
        gentle = isfinite(slope) && slope != 0 && slope <= 1;
    }
    return gentle;
}

static void convert_prelu(onnx_call *call) {
    const miai_node *x = call->inputs[0];
    const miai_node *scaled = times(call->g, x, fitting(call, call->inputs[1], x, "slope"));
    call->outputs[0] =
        are_gentle(call->inputs[1]) ? build_binary(call->g, MIAI_OP_MAX, scaled, x) : below_zero(call->g, x, scaled);
}

enum {
    SOFTMAX,
    LOG_SOFTMAX,
    HARDMAX
};

static const miai_node *distribution(graph *g, int kind, const miai_node *x, int axis) {
    if (kind != HARDMAX) {
        return kind == SOFTMAX ? softmax_along(g, x, axis) : log_softmax_along(g, x, axis);
    }
    const miai_node *first = position_of_extreme(g, MIAI_OP_REDUCE_MAX, x, axis, false);
    return build_binary(g, MIAI_OP_EQUAL, positions_along(g, x, axis), first);
}

/* Before opset 13, all axes from `axis` on count as one. */
static void convert_softmax(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    int axis = onnx_axis(call, onnx_int(call, "axis", call->opset < 13 ? 1 : -1), x->rank);
    if (onnx_failed(call)) {
        return;
    }
    bool merges = call->opset < 13 && axis < x->rank - 1;
    const miai_node *y = as_single(g, x);
    if (merges) {
        y = reshape_to(g, y, NODES(shape_between(g, x, 0, axis), size_product(g, x, axis, x->rank)));
    }
    y = as_type(g, distribution(g, call->variant, y, axis), x->dtype);
    call->outputs[0] = merges ? reshape_to(g, y, NODES(shape_of(g, x))) : y;
}

const onnx_op onnx_activation_ops[] = {
    {"PRelu", 7, 2, 2, convert_prelu, 0, true},
    {"Softsign", 1, 1, 1, convert_formula, SOFTSIGN, true},
    {"LeakyRelu", 1, 1, 1, convert_formula, LEAKY_RELU, true},
    {"Elu", 1, 1, 1, convert_formula, ELU, true},
    {"Selu", 1, 1, 1, convert_formula, SELU, true},
    {"Celu", 12, 1, 1, convert_formula, CELU, true},
    {"ThresholdedRelu", 1, 1, 1, convert_formula, THRESHOLDED_RELU, true},
    {"HardSigmoid", 1, 1, 1, convert_formula, HARD_SIGMOID, true},
    {"HardSwish", 14, 1, 1, convert_formula, HARD_SWISH, true},
    {"Gelu", 20, 1, 1, convert_formula, GELU, true},
    {"GeGLU", 29, 2, 2, convert_formula, GELU, true},
    {"Swish", 24, 1, 1, convert_formula, SWISH, true},
    {"SwiGLU", 28, 2, 2, convert_formula, SWISH, true},
    {"Shrink", 9, 1, 1, convert_formula, SHRINK, true},
    {"Softmax", 1, 1, 1, convert_softmax, SOFTMAX, false},
    {"LogSoftmax", 1, 1, 1, convert_softmax, LOG_SOFTMAX, false},
    {"Hardmax", 1, 1, 1, convert_softmax, HARDMAX, false},
    {0},
};
