/* Normalisations. Each is computed in f32, or f64 if an operand has that type, whatever `stash_type` asks for. */
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/sizes.h"

#define DEFAULT_EPSILON 1e-5F /* ONNX's attributes are f32 */

typedef struct moments {
    const miai_node *mean;
    const miai_node *centred;
    const miai_node *variance;
} moments;

/* The mean and variance over the axes, which are kept. A second pass subtracts the first mean's rounding error, so that
 * equal elements centre to exactly 0. */
static moments moments_over(graph *g, const miai_node *x, miai_ints axes) {
    moments m = {.mean = build_reduce(g, MIAI_OP_REDUCE_MEAN, x, axes, true)};
    const miai_node *rough = minus(g, x, m.mean);
    m.centred = minus(g, rough, build_reduce(g, MIAI_OP_REDUCE_MEAN, rough, axes, true));
    m.variance = build_reduce(g, MIAI_OP_REDUCE_MEAN, times(g, m.centred, m.centred), axes, true);
    return m;
}

static const miai_node *deviation(graph *g, const miai_node *variance, double epsilon) {
    return build_unary(g, MIAI_OP_SQRT, build_with_scalar(g, MIAI_OP_ADD, variance, epsilon));
}

static bool has_channels(onnx_call *call) {
    return call->inputs[0]->rank >= 2 || onnx_refuse(call, "the input has no channel axis");
}

/* A float operand in the type that the whole op is computed in. Parameters may have another type than the data. */
static const miai_node *operand_at(onnx_call *call, size_t position) {
    const miai_node *x = as_single(call->g, call->inputs[position]);
    for (size_t i = 0; i < call->input_count; i++) {
        x = call->inputs[i] && call->inputs[i]->dtype == MIAI_F64 ? as_type(call->g, x, MIAI_F64) : x;
    }
    return x;
}

/* ---- BatchNormalization ---- */

/* Puts the batch's own mean and variance among the operands, and moves the running ones toward them. */
static void use_batch_statistics(onnx_call *call, const miai_node **operands, int rank) {
    graph *g = call->g;
    double momentum = onnx_real(call, "momentum", 0.9F);
    int64_t axes[MIAI_MAX_RANK] = {0};
    for (int axis = 2; axis < rank; axis++) {
        axes[axis - 1] = axis;
    }
    moments m = moments_over(g, operands[0], (miai_ints){rank > 1 ? (size_t)rank - 1 : 1, axes});
    for (size_t i = 0; i < 2; i++) {
        const miai_node *running = scaled_by(g, operands[3 + i], momentum);
        operands[3 + i] = build_reshape(g, i == 0 ? m.mean : m.variance, INTS(-1));
        if (onnx_wants_output(call, 1 + i)) {
            running = plus(g, running, scaled_by(g, operands[3 + i], 1 - momentum));
            call->outputs[1 + i] = as_type(g, running, call->inputs[3 + i]->dtype);
        }
    }
}

static void convert_batch_norm(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    miai_attrs attrs = {.epsilon = onnx_real(call, "epsilon", DEFAULT_EPSILON)};
    const miai_node *operands[5];
    for (size_t i = 0; i < 5; i++) {
        operands[i] = operand_at(call, i);
    }
    operands[0] = x->rank == 1 ? insert_axes(g, operands[0], 1, 1) : operands[0]; /* a vector has one channel */
    onnx_ignore_attr(call, "momentum");
    if (onnx_flag(call, "training_mode", false)) {
        use_batch_statistics(call, operands, x->rank);
    }
    for (size_t i = 1; i < call->output_count; i++) {
        if (call->opset < 14 && onnx_wants_output(call, i)) {
            onnx_refuse(call, "training mode is not supported before opset 14");
        }
    }
    const miai_node *y = NULL;
    if (onnx_flag(call, "spatial", true)) {
        y = graph_add(g, MIAI_OP_BATCH_NORMALIZATION, operands, 5, &attrs);
    } else { /* each element of a sample has its own parameters */
        for (size_t i = 1; i < 5; i++) {
            operands[i] = fitting(call, operands[i], operands[0], "scale, bias or statistic");
        }
        const miai_node *factor = over(g, operands[1], deviation(g, operands[4], attrs.epsilon));
        y = plus(g, times(g, minus(g, operands[0], operands[3]), factor), operands[2]);
    }
    call->outputs[0] = as_type(g, x->rank == 1 ? remove_axis(g, y, 1) : y, x->dtype);
}

/* ---- Norms over the last axes ---- */

/* A scale or bias as miai's norms take it: with the sizes of x from `axis` on. */
static const miai_node *spread_over_row(graph *g, const miai_node *parameter, const miai_node *x, int axis) {
    bool fits = parameter && x && parameter->rank == x->rank - axis;
    for (int i = 0; fits && i < parameter->rank; i++) {
        fits = same_size(parameter->shape[i], x->shape[axis + i]);
    }
    return fits || !x ? parameter : expand_to(g, parameter, NODES(shape_between(g, x, axis, x->rank)));
}

/* `scale` and `bias` may be NULL. If one varies from row to row, it is applied after miai's norm op. */
static const miai_node *normalize_rows(graph *g, miai_op op, const miai_node *x, const miai_node *scale,
                                       const miai_node *bias, const miai_attrs *attrs) {
    int axis = (int)attrs->axis;
    bool fuses_scale = x && scale && scale->rank <= x->rank - axis;
    bool fuses_bias = fuses_scale && bias && bias->rank <= x->rank - axis;
    const miai_node *operands[3] = {x, spread_over_row(g, fuses_scale ? scale : scalar_like(g, x, 1), x, axis)};
    if (fuses_bias) {
        operands[2] = spread_over_row(g, bias, x, axis);
    }
    const miai_node *y = graph_add(g, op, operands, fuses_bias ? 3 : 2, attrs);
    y = scale && !fuses_scale ? times(g, y, scale) : y;
    return bias && !fuses_bias ? plus(g, y, bias) : y;
}

static void give_row_statistics(onnx_call *call, const miai_node *x, const miai_attrs *attrs) {
    graph *g = call->g;
    miai_dtype dtype = onnx_dtype_attr(call, "stash_type", MIAI_F32);
    int64_t axes[MIAI_MAX_RANK];
    size_t count = 0;
    for (int64_t axis = attrs->axis; axis < call->inputs[0]->rank; axis++) {
        axes[count++] = axis;
    }
    moments m = moments_over(g, x, (miai_ints){count, axes});
    call->outputs[1] = as_type(g, m.mean, dtype);
    if (onnx_wants_output(call, 2)) {
        const miai_node *divisor = deviation(g, m.variance, attrs->epsilon);
        call->outputs[2] = as_type(g, over(g, scalar_like(g, x, 1), divisor), dtype);
    }
}

static void convert_row_norm(onnx_call *call) {
    graph *g = call->g;
    miai_op op = (miai_op)call->variant;
    miai_attrs attrs = {.axis = onnx_axis(call, onnx_int(call, "axis", -1), call->inputs[0]->rank),
                        .epsilon = onnx_real(call, "epsilon", DEFAULT_EPSILON)};
    onnx_ignore_attr(call, "stash_type");
    const miai_node *x = operand_at(call, 0);
    const miai_node *scale = fitting(call, operand_at(call, 1), x, "scale");
    const miai_node *bias = onnx_input(call, 2) ? fitting(call, operand_at(call, 2), x, "bias") : NULL;
    call->outputs[0] = as_type(g, normalize_rows(g, op, x, scale, bias, &attrs), call->inputs[1]->dtype);
    if (op == MIAI_OP_LAYER_NORMALIZATION && (onnx_wants_output(call, 1) || onnx_wants_output(call, 2))) {
        give_row_statistics(call, x, &attrs);
    }
}

/* Inputs 1 and 2, as the scale and bias of each place on axis 1. */
static const miai_node *scale_channels(onnx_call *call, const miai_node *x) {
    graph *g = call->g;
    if (!x) {
        return NULL;
    }
    if (call->inputs[1]->rank != 1 || call->inputs[2]->rank != 1) {
        return onnx_refuse(call, "the scale and the bias must be vectors");
    }
    const miai_node *scale = fitting(call, along_axis(g, as_single(g, call->inputs[1]), 1, x->rank), x, "scale");
    const miai_node *bias = fitting(call, along_axis(g, as_single(g, call->inputs[2]), 1, x->rank), x, "bias");
    return plus(g, times(g, x, scale), bias);
}

/* InstanceNormalization has a group for each channel. Before opset 21, GroupNormalization scales whole groups. */
static void normalize_groups(onnx_call *call, const miai_node *groups, bool scales_groups) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    miai_attrs attrs = {.axis = 2, .epsilon = onnx_real(call, "epsilon", DEFAULT_EPSILON)};
    const miai_node *members = over(g, size_of(g, x, 1), groups);
    const miai_node *row = times(g, members, size_product(g, x, 2, x->rank));
    const miai_node *y = reshape_to(g, as_single(g, x), NODES(size_of(g, x, 0), groups, row));
    y = normalize_rows(g, MIAI_OP_LAYER_NORMALIZATION, y, NULL, NULL, &attrs);
    y = reshape_to(g, scales_groups ? scale_channels(call, y) : y, NODES(shape_of(g, x)));
    call->outputs[0] = as_type(g, scales_groups ? y : scale_channels(call, y), x->dtype);
}

static void convert_instance_norm(onnx_call *call) {
    if (has_channels(call)) {
        normalize_groups(call, size_of(call->g, call->inputs[0], 1), false);
    }
}

static void convert_group_norm(onnx_call *call) {
    int64_t groups = onnx_int(call, "num_groups", 0);
    int64_t channels = call->inputs[0]->shape[1];
    onnx_ignore_attr(call, "stash_type");
    if (groups < 1 || groups > INT32_MAX || (dim_is_number(channels) && channels % groups != 0)) {
        onnx_refuse(call, "num_groups must divide the channels, but is %lld", (long long)groups);
    } else if (has_channels(call)) {
        normalize_groups(call, size_number(call->g, groups), call->opset < 21);
    }
}

/* ---- The rest ---- */

static void convert_lp_norm(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = as_single(g, call->inputs[0]);
    const miai_node *axes = build_ints(g, INTS(onnx_axis(call, onnx_int(call, "axis", -1), call->inputs[0]->rank)));
    int64_t order = onnx_int(call, "p", 2);
    if (order != 1 && order != 2) {
        onnx_refuse(call, "p must be 1 or 2, but is %lld", (long long)order);
    }
    const miai_node *norm = order == 1 ? reduce_over(g, MIAI_OP_REDUCE_SUM, build_unary(g, MIAI_OP_ABS, x), axes, true)
                                       : euclidean_norm(g, x, axes);
    const miai_node *is_zero = build_with_scalar(g, MIAI_OP_EQUAL, norm, 0);
    norm = build_where(g, is_zero, scalar_like(g, x, 1), norm);
    call->outputs[0] = as_type(g, over(g, x, norm), call->inputs[0]->dtype);
}

static void convert_mean_variance_norm(onnx_call *call) {
    graph *g = call->g;
    miai_ints axes = onnx_has_attr(call, "axes") ? onnx_ints(call, "axes") : INTS(0, 2, 3);
    moments m = moments_over(g, as_single(g, call->inputs[0]), axes);
    const miai_node *spread = build_unary(g, MIAI_OP_SQRT, m.variance);
    spread = build_with_scalar(g, MIAI_OP_ADD, spread, onnx_real(call, "epsilon", 1e-9));
    call->outputs[0] = as_type(g, over(g, m.centred, spread), call->inputs[0]->dtype);
}

/* The form before opset 9, which only ONNX Runtime still has. */
static void convert_early_mean_variance_norm(onnx_call *call) {
    graph *g = call->g;
    miai_ints axes = onnx_flag(call, "across_channels", false) ? INTS(0, 1, 2, 3) : INTS(0, 2, 3);
    moments m = moments_over(g, as_single(g, call->inputs[0]), axes);
    bool divides = onnx_flag(call, "normalize_variance", true);
    const miai_node *y = divides ? over(g, m.centred, build_unary(g, MIAI_OP_SQRT, m.variance)) : m.centred;
    call->outputs[0] = as_type(g, y, call->inputs[0]->dtype);
}

/* The squares are pooled as an image whose rows are the channels. */
static void convert_lrn(onnx_call *call) {
    graph *g = call->g;
    int64_t size = onnx_int(call, "size", 0);
    const miai_node *x = as_single(g, call->inputs[0]);
    if (size < 1) {
        onnx_refuse(call, "size must be 1 or more");
        return;
    }
    if (!x || !has_channels(call)) {
        return;
    }
    const miai_node *squares =
        reshape_to(g, times(g, x, x),
                   NODES(size_of(g, x, 0), size_number(g, 1), size_of(g, x, 1), size_product(g, x, 2, x->rank)));
    miai_attrs window = {
        .kernel_shape = INTS(size, 1), .pads = INTS((size - 1) / 2, 0, size / 2, 0), .count_include_pad = 1};
    const miai_node *level = graph_add(g, MIAI_OP_AVERAGE_POOL, &squares, 1, &window);
    level = scaled_by(g, reshape_to(g, level, NODES(shape_of(g, x))), onnx_real(call, "alpha", 1e-4));
    level = build_with_scalar(g, MIAI_OP_ADD, level, onnx_real(call, "bias", 1));
    level = build_with_scalar(g, MIAI_OP_POW, level, onnx_real(call, "beta", 0.75));
    call->outputs[0] = as_type(g, over(g, x, level), call->inputs[0]->dtype);
}

const onnx_op onnx_norm_ops[] = {
    {"BatchNormalization", 7, 5, 5, convert_batch_norm, 0, false},
    {"LayerNormalization", 1, 2, 3, convert_row_norm, MIAI_OP_LAYER_NORMALIZATION, false},
    {"RMSNormalization", 23, 2, 2, convert_row_norm, MIAI_OP_RMS_NORMALIZATION, false},
    {"SimplifiedLayerNormalization", 1, 2, 2, convert_row_norm, MIAI_OP_RMS_NORMALIZATION, false},
    {"InstanceNormalization", 1, 3, 3, convert_instance_norm, 0, false},
    {"GroupNormalization", 18, 3, 3, convert_group_norm, 0, false},
    {"LpNormalization", 1, 1, 1, convert_lp_norm, 0, false},
    {"MeanVarianceNormalization", 1, 1, 1, convert_early_mean_variance_norm, 0, false},
    {"MeanVarianceNormalization", 9, 1, 1, convert_mean_variance_norm, 0, false},
    {"LRN", 1, 1, 1, convert_lrn, 0, false},
    {0},
};
