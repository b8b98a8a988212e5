/* Ops that draw random numbers. */
#include "core/base/limit.h"
#include "core/formats/onnx/axes.h"
#include "core/formats/onnx/draws.h"
#include "core/formats/onnx/formula.h"

#include <math.h>

enum {
    UNIFORM,
    NORMAL
};

static double finite_attr(onnx_call *call, const char *name, double fallback) {
    double value = onnx_real(call, name, fallback);
    if (!isfinite(value)) {
        onnx_refuse(call, "%s must be finite", name);
    }
    return isfinite(value) ? value : fallback;
}

static const miai_node *bits_of_shape(onnx_call *call, const miai_node *shape) {
    double seed = onnx_real(call, "seed", 0);
    return draw_bits(call, shape, onnx_has_attr(call, "seed") ? &seed : NULL);
}

static const miai_node *stated_shape(onnx_call *call) {
    miai_ints sizes = onnx_ints(call, "shape");
    if (!onnx_has_attr(call, "shape")) {
        return onnx_refuse(call, "attribute 'shape' is missing");
    }
    const miai_node *shape = build_ints(call->g, sizes);
    return shape_of(call->g, expand_to(call->g, build_scalar(call->g, MIAI_BOOL, 0), &shape, 1)); /* checks the sizes */
}

static void convert_random(onnx_call *call) {
    graph *g = call->g;
    const miai_node *like = onnx_input(call, 0);
    miai_dtype dtype = onnx_dtype_attr(call, "dtype", like ? like->dtype : MIAI_F32);
    if (!miai_dtype_is_float(dtype)) {
        onnx_refuse(call, "the result must be of a float type, not %s", miai_dtype_name(dtype));
        return;
    }
    const miai_node *bits = bits_of_shape(call, like ? shape_of(g, like) : stated_shape(call));
    if (call->variant == NORMAL) {
        double mean = finite_attr(call, "mean", 0);
        call->outputs[0] = normal_from_bits(g, bits, dtype, mean, finite_attr(call, "scale", 1));
    } else {
        double low = finite_attr(call, "low", 0);
        call->outputs[0] = uniform_from_bits(g, bits, dtype, low, finite_attr(call, "high", 1));
    }
}

static void convert_bernoulli(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    const miai_node *drawn = uniform_from_bits(g, bits_of_shape(call, shape_of(g, x)), MIAI_F32, 0, 1);
    const miai_node *is_one = build_binary(g, MIAI_OP_LESS, drawn, as_type(g, as_single(g, x), MIAI_F32));
    call->outputs[0] = rounded_to(g, is_one, onnx_dtype_attr(call, "dtype", x->dtype));
}

/* ---- Dropout ---- */

static bool is_constant_zero(const miai_node *x) {
    return x && x->data && miai_node_count(x) == 1 && element_get(x->data, x->dtype, 0) == 0;
}

/* Outside training, the ratio counts as 0. */
static const miai_node *share_to_drop(onnx_call *call) {
    graph *g = call->g;
    const miai_node *zero = build_scalar(g, MIAI_F32, 0);
    const miai_node *ratio = call->inputs[1] ? as_type(g, call->inputs[1], MIAI_F32) : build_scalar(g, MIAI_F32, 0.5);
    ratio = build_where(g, as_scalar(g, call->inputs[2]), as_scalar(g, ratio), zero);
    const miai_node *is_share =
        both(g, build_binary(g, MIAI_OP_GREATER_OR_EQUAL, ratio, zero), build_with_scalar(g, MIAI_OP_LESS, ratio, 1));
    onnx_require(call, is_share, "the ratio must be at least 0 and below 1");
    return ratio;
}

/* Returns the mask. */
static const miai_node *drop_at_random(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    const miai_node *ratio = share_to_drop(call);
    double seed = (double)onnx_int(call, "seed", 0);
    const miai_node *bits = draw_bits(call, shape_of(g, x), onnx_has_attr(call, "seed") ? &seed : NULL);
    const miai_node *kept =
        build_binary(g, MIAI_OP_GREATER_OR_EQUAL, uniform_from_bits(g, bits, MIAI_F32, 0, 1), ratio);
    const miai_node *share = as_type(g, minus(g, scalar_like(g, ratio, 1), ratio), x->dtype);
    call->outputs[0] = times(g, x, over(g, as_type(g, kept, x->dtype), share));
    return kept;
}

static void convert_dropout(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    const miai_node *mask = NULL;
    onnx_ignore_attr(call, "ratio");
    onnx_ignore_attr(call, "seed");
    call->outputs[0] = x;
    if (onnx_input(call, 2) && !is_constant_zero(call->inputs[2]) && !is_constant_zero(call->inputs[1])) {
        mask = drop_at_random(call);
    }
    if (onnx_wants_output(call, 1)) {
        /* Before opset 12 ONNX leaves the mask open, and ONNX Runtime gives zeros. */
        const miai_node *kept = build_scalar(g, call->opset < 10 ? x->dtype : MIAI_BOOL, call->opset >= 12);
        call->outputs[1] = mask ? mask : build_binary(g, MIAI_OP_EXPAND, kept, shape_of(g, x));
    }
}

/* ---- Multinomial ---- */

/* Running totals of integer weights: they never fall, and a class of probability 0 adds nothing. */
static const miai_node *cumulative_weights(graph *g, const miai_node *logits) {
    const miai_node *shifted = minus(g, logits, build_reduce(g, MIAI_OP_REDUCE_MAX, logits, INTS(1), true));
    const miai_node *weights = build_cast(g, scaled_by(g, build_unary(g, MIAI_OP_EXP, shifted), 0x1p31), MIAI_I64);
    return graph_add(g, MIAI_OP_CUM_SUM, &weights, 1, &(miai_attrs){.axis = 1});
}

/* total * (31 random bits) / 2^31, in two halves that do not overflow. */
static const miai_node *random_share(graph *g, const miai_node *total, const miai_node *bits) {
    const miai_node *share = as_type(g, build_with_scalar(g, MIAI_OP_SHIFT_RIGHT, bits, 33), MIAI_I64);
    const miai_node *high = times(g, build_with_scalar(g, MIAI_OP_SHIFT_RIGHT, total, 31), share);
    const miai_node *low = times(g, build_with_scalar(g, MIAI_OP_BITWISE_AND, total, INT32_MAX), share);
    return plus(g, high, build_with_scalar(g, MIAI_OP_SHIFT_RIGHT, low, 31));
}

/* The first class of each row whose total exceeds the target, by binary search. */
static const miai_node *find_classes(graph *g, const miai_node *totals, const miai_node *targets, int64_t most) {
    const miai_node *classes = size_of(g, totals, 1);
    const miai_node *last = build_with_scalar(g, MIAI_OP_SUB, classes, 1);
    const miai_node *rows = times(g, along_axis(g, count_up(g, size_of(g, totals, 0)), 0, 2), classes);
    const miai_node *before_rows = build_with_scalar(g, MIAI_OP_SUB, rows, 1);
    const miai_node *flat = build_reshape(g, totals, INTS(-1));
    const miai_node *found = size_number(g, 0);
    int64_t step = 1;
    while (2 * step < most) {
        step *= 2;
    }
    for (; step > 0; step /= 2) {
        const miai_node *next = build_binary(g, MIAI_OP_MIN, plus(g, found, size_number(g, step)), last);
        const miai_node *passed = build_gather(g, flat, plus(g, before_rows, next), 0);
        found = build_where(g, build_binary(g, MIAI_OP_LESS_OR_EQUAL, passed, targets), next, found);
    }
    return found;
}

static void convert_multinomial(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    miai_dtype dtype = onnx_dtype_attr(call, "dtype", MIAI_I32);
    int64_t samples = onnx_int(call, "sample_size", 1);
    if (x->rank != 2 || samples < 1 || samples > LIMIT_DIMENSION || (dtype != MIAI_I32 && dtype != MIAI_I64)) {
        onnx_refuse(call, "it needs a matrix, a positive sample_size, and a dtype of int32 or int64");
        return;
    }
    onnx_require(call, build_with_scalar(g, MIAI_OP_GREATER, size_of(g, x, 1), 0), "there are no classes");
    const miai_node *totals = cumulative_weights(g, as_single(g, x));
    const miai_node *bits = bits_of_shape(call, shape_join(g, NODES(size_of(g, x, 0), size_number(g, samples))));
    const miai_node *targets = random_share(g, build_slice(g, totals, 1, -1, INT64_MAX, 1), bits);
    int64_t most = dim_is_number(x->shape[1]) ? x->shape[1] : LIMIT_DIMENSION;
    call->outputs[0] = as_type(g, find_classes(g, totals, targets, most), dtype);
}

const onnx_op onnx_random_ops[] = {
    {"RandomUniform", 1, 0, 0, convert_random, UNIFORM, true},
    {"RandomUniformLike", 1, 1, 1, convert_random, UNIFORM, true},
    {"RandomNormal", 1, 0, 0, convert_random, NORMAL, true},
    {"RandomNormalLike", 1, 1, 1, convert_random, NORMAL, true},
    {"Bernoulli", 15, 1, 1, convert_bernoulli, 0, true},
    {"Multinomial", 7, 1, 1, convert_multinomial, 0, false},
    {"Dropout", 7, 1, 1, convert_dropout, 0, true},
    {"Dropout", 12, 1, 3, convert_dropout, 0, true},
    {0},
};
