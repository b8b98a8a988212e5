/* The ops of com.microsoft that stand for a few ops of the default domain, which planning fuses again. */
#include "core/base/error.h"
#include "core/formats/onnx/axes.h"
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/sizes.h"

#include <stdio.h>
#include <string.h>

#define SKIP_NORM_EPSILON 1e-12F
#define QUICK_GELU_ALPHA 1.702F

/* The result of an op of the default domain on these inputs, with the node's own attributes. */
static const miai_node *result_of(onnx_call *call, const char *name, const miai_node *const *inputs, size_t count) {
    onnx_convert_as(call, name, ONNX_NEWEST_OPSET, inputs, count);
    return onnx_failed(call) ? NULL : call->outputs[0];
}

/* x plus an optional input, in f32. */
static const miai_node *plus_input(onnx_call *call, const miai_node *x, size_t position, const char *name) {
    const miai_node *addend = onnx_input(call, position);
    return addend ? plus(call->g, x, as_single(call->g, fitting(call, addend, x, name))) : x;
}

static void give_result(onnx_call *call, const miai_node *y) {
    call->outputs[0] = as_type(call->g, y, call->inputs[0]->dtype);
}

/* ---- Activations ---- */

static const miai_node *gelu_of(graph *g, const miai_node *x, bool approximate) {
    return graph_add(g, MIAI_OP_GELU, &x, 1, &(miai_attrs){.approximate = approximate});
}

static void convert_gelu(onnx_call *call) {
    give_result(call,
                gelu_of(call->g, plus_input(call, as_single(call->g, call->inputs[0]), 1, "bias"), call->variant));
}

static void convert_quick_gelu(onnx_call *call) {
    onnx_setting alpha = {.name = "alpha", .real = onnx_real(call, "alpha", QUICK_GELU_ALPHA)};
    call->outputs[0] = onnx_build_op(call, "Swish", ONNX_NEWEST_OPSET, call->inputs, 1, &alpha, 1);
}

static void convert_split_gelu(onnx_call *call) {
    graph *g = call->g;
    int last = call->inputs[0]->rank - 1;
    const miai_node *x = plus_input(call, as_single(g, call->inputs[0]), 1, "bias");
    const miai_node *width = size_of(g, x, last);
    const miai_node *half = over(g, width, size_number(g, 2));
    const miai_node *gate = gelu_of(g, slice_between(g, x, last, half, width), false);
    give_result(call, times(g, slice_between(g, x, last, size_number(g, 0), half), gate));
}

static void convert_bias_add(onnx_call *call) {
    const miai_node *x = plus_input(call, as_single(call->g, call->inputs[0]), 1, "bias");
    give_result(call, plus_input(call, x, 2, "skip"));
}

/* The activations that may follow a convolution or a product, and the attributes that their parameters stand for. */
static const struct {
    const char *name;
    int opset;
    const char *parameters[2];
} activations[] = {
    {"Relu", 14, {0}},
    {"Tanh", 13, {0}},
    {"Sigmoid", 13, {0}},
    {"Softplus", 1, {0}},
    {"Softsign", 1, {0}},
    {"HardSwish", 14, {0}},
    {"Elu", 6, {"alpha"}},
    {"LeakyRelu", 6, {"alpha"}},
    {"ThresholdedRelu", 10, {"alpha"}},
    {"Selu", 6, {"alpha", "gamma"}},
    {"HardSigmoid", 6, {"alpha", "beta"}},
    {"Clip", 6, {"min", "max"}},
};

/* A convolution lists the parameters in order. A product has an attribute for each. */
static size_t read_parameters(onnx_call *call, const char *const names[2], onnx_setting settings[2]) {
    const miai_node *listed = onnx_reals(call, "activation_params");
    size_t count = 0;
    for (size_t i = 0; i < 2 && names[i]; i++) {
        char attribute[32];
        (void)snprintf(attribute, sizeof attribute, "activation_%s", names[i]);
        if (listed && i < miai_node_count(listed)) {
            settings[count++] = (onnx_setting){.name = names[i], .real = ((const float *)listed->data)[i]};
        } else if (onnx_has_attr(call, attribute)) {
            settings[count++] = (onnx_setting){.name = names[i], .real = onnx_real(call, attribute, 0)};
        }
    }
    return count;
}

static const miai_node *activated(onnx_call *call, const miai_node *x) {
    const char *name = onnx_text(call, "activation", "");
    for (size_t i = 0; i < COUNT_OF(activations); i++) {
        if (strcmp(name, activations[i].name) == 0) {
            onnx_setting settings[2];
            size_t count = read_parameters(call, activations[i].parameters, settings);
            return onnx_build_op(call, name, activations[i].opset, &x, 1, settings, count);
        }
    }
    return *name ? onnx_refuse(call, "activation '%s' is not supported", name) : x;
}

/* ---- Convolutions and products ---- */

/* A fourth input is added before the activation. NhwcConv has its channels last, in the weights too. */
static void convert_conv(onnx_call *call) {
    graph *g = call->g;
    bool is_nhwc = call->variant;
    const miai_node *operands[] = {call->inputs[0], call->inputs[1], onnx_input(call, 2)};
    for (size_t i = 0; is_nhwc && i < 2; i++) {
        operands[i] = channels_to(g, operands[i], false);
    }
    const miai_node *y = as_single(g, result_of(call, "Conv", operands, operands[2] ? 3 : 2));
    give_result(call, activated(call, plus_input(call, is_nhwc ? channels_to(g, y, true) : y, 3, "addend")));
}

static void convert_gemm(onnx_call *call) {
    give_result(call, activated(call, result_of(call, "Gemm", call->inputs, call->input_count)));
}

/* With `batch_name` set, the first axis holds the rows, and moves behind the batch. A vector is never transposed. */
static const miai_node *matmul_operand(onnx_call *call, size_t position, const char *name, const char *batch_name) {
    const miai_node *x = call->inputs[position];
    bool transposes = onnx_flag(call, name, false);
    bool moves_rows = onnx_flag(call, batch_name, false);
    if (x->rank < 2 || (!transposes && !moves_rows)) {
        return as_single(call->g, x);
    }
    int64_t perm[MIAI_MAX_RANK];
    for (int axis = 0; axis < x->rank - 2; axis++) {
        perm[axis] = axis + moves_rows;
    }
    perm[x->rank - 2 + transposes] = moves_rows ? 0 : x->rank - 2;
    perm[x->rank - 1 - transposes] = x->rank - 1;
    return as_single(call->g, build_transpose(call->g, x, (miai_ints){(size_t)x->rank, perm}));
}

static void convert_matmul(onnx_call *call) {
    graph *g = call->g;
    const miai_node *left = matmul_operand(call, 0, "transA", "transBatchA");
    const miai_node *y = build_binary(g, MIAI_OP_MATMUL, left, matmul_operand(call, 1, "transB", "transBatchB"));
    give_result(call, activated(call, scaled_by(g, y, onnx_real(call, "alpha", 1))));
}

static void convert_gemm_gelu(onnx_call *call) {
    graph *g = call->g;
    const miai_node *left = as_single(g, call->inputs[0]);
    const miai_node *y = build_binary(g, MIAI_OP_MATMUL, left, as_single(g, call->inputs[1]));
    give_result(call, gelu_of(g, plus_input(call, y, 2, "bias"), true));
}

/* ---- Norms ---- */

/* `beta` may be NULL. */
static const miai_node *normalized(onnx_call *call, miai_op op, const miai_node *x, const miai_node *gamma,
                                   const miai_node *beta) {
    graph *g = call->g;
    miai_attrs attrs = {.axis = -1, .epsilon = onnx_real(call, "epsilon", SKIP_NORM_EPSILON)};
    const miai_node *operands[] = {x, as_single(g, gamma), beta ? as_single(g, beta) : NULL};
    return graph_add(g, op, operands, beta ? 3 : 2, &attrs);
}

/* The bias is added first, so that it fuses into the product that made the input. */
static void convert_skip_norm(onnx_call *call) {
    miai_op op = (miai_op)call->variant;
    bool has_beta = op == MIAI_OP_LAYER_NORMALIZATION;
    const miai_node *sum = plus_input(call, as_single(call->g, call->inputs[0]), has_beta ? 4 : 3, "bias");
    sum = plus_input(call, sum, 1, "skip");
    give_result(call, normalized(call, op, sum, call->inputs[2], has_beta ? onnx_input(call, 3) : NULL));
    if (onnx_wants_output(call, 3)) {
        call->outputs[3] = as_type(call->g, sum, call->inputs[0]->dtype);
    }
}

enum {
    WORD_IDS,
    SEGMENT_IDS,
    WORD_TABLE,
    POSITION_TABLE,
    SEGMENT_TABLE,
    GAMMA,
    BETA,
    WORD_MASK,
    POSITION_IDS
};

static const miai_node *embedded(onnx_call *call, size_t table, const miai_node *ids) {
    graph *g = call->g;
    ids = as_type(g, ids, MIAI_I64);
    const miai_node *is_below = build_binary(g, MIAI_OP_LESS, ids, size_of(g, call->inputs[table], 0));
    onnx_require(call, both(g, build_with_scalar(g, MIAI_OP_GREATER_OR_EQUAL, ids, 0), is_below),
                 "an index is outside its embedding");
    return as_single(g, build_gather(g, call->inputs[table], ids, 0));
}

/* The number of words in each sample that the mask marks; 0 without a mask. */
static const miai_node *count_words(onnx_call *call) {
    graph *g = call->g;
    const miai_node *mask = onnx_input(call, WORD_MASK);
    if (!mask) {
        return expand_to(g, build_scalar(g, MIAI_I32, 0), NODES(size_of(g, call->inputs[WORD_IDS], 0)));
    }
    const miai_node *marks = build_cast(g, build_with_scalar(g, MIAI_OP_EQUAL, mask, 1), MIAI_I32);
    return build_reduce(g, MIAI_OP_REDUCE_SUM, marks, INTS(1), false);
}

static void convert_embed_norm(onnx_call *call) {
    graph *g = call->g;
    onnx_ignore_attr(call, "mask_index_type");
    if (!onnx_input(call, WORD_TABLE) || !onnx_input(call, POSITION_TABLE) || !onnx_input(call, GAMMA) ||
        !onnx_input(call, SEGMENT_IDS) != !onnx_input(call, SEGMENT_TABLE)) {
        onnx_refuse(call, "it needs two embeddings and gamma, and segment_ids only with their embedding");
        return;
    }
    const miai_node *positions = onnx_input(call, POSITION_IDS);
    positions = positions ? positions : count_up(g, size_of(g, call->inputs[WORD_IDS], 1));
    const miai_node *sum = embedded(call, WORD_TABLE, call->inputs[WORD_IDS]);
    sum = plus(g, sum, embedded(call, POSITION_TABLE, positions));
    if (onnx_input(call, SEGMENT_IDS)) {
        sum = plus(g, sum, embedded(call, SEGMENT_TABLE, call->inputs[SEGMENT_IDS]));
    }
    miai_dtype dtype = call->inputs[WORD_TABLE]->dtype;
    const miai_node *y =
        normalized(call, MIAI_OP_LAYER_NORMALIZATION, sum, call->inputs[GAMMA], onnx_input(call, BETA));
    call->outputs[0] = as_type(g, y, dtype);
    if (onnx_wants_output(call, 1)) {
        call->outputs[1] = count_words(call);
    }
    if (onnx_wants_output(call, 2)) {
        call->outputs[2] = as_type(g, sum, dtype);
    }
}

/* SkipGroupNorm adds a skip, which may have one row for each sample, and a bias. */
static void convert_group_norm(onnx_call *call) {
    graph *g = call->g;
    bool is_nhwc = onnx_flag(call, "channels_last", true);
    const miai_node *skip = onnx_input(call, 3);
    if (call->inputs[0]->rank != 4 || (skip && !is_nhwc)) {
        onnx_refuse(call, "the input must have rank 4, and with a skip its channels last");
        return;
    }
    const miai_node *x = plus_input(call, as_single(g, call->inputs[0]), 4, "bias");
    if (skip) {
        x = plus(g, x, as_single(g, fitting(call, skip->rank == 2 ? insert_axes(g, skip, 1, 2) : skip, x, "skip")));
    }
    if (onnx_wants_output(call, 1)) {
        call->outputs[1] = as_type(g, x, call->inputs[0]->dtype);
    }
    const miai_node *operands[] = {is_nhwc ? channels_to(g, x, false) : x, call->inputs[1], call->inputs[2]};
    onnx_setting settings[] = {{.name = "num_groups", .integer = onnx_int(call, "groups", 0), .is_integer = true},
                               {.name = "epsilon", .real = onnx_real(call, "epsilon", 1e-5F)}};
    const miai_node *y = onnx_build_op(call, "GroupNormalization", 21, operands, 3, settings, 2);
    y = is_nhwc ? channels_to(g, y, true) : y;
    give_result(call, onnx_flag(call, "activation", false) ? build_unary(g, MIAI_OP_SILU, y) : y);
}

/* Rows are the axes before `axis`. Those of the bias repeat, either one by one or as a whole. */
static void convert_bias_softmax(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    const miai_node *bias = call->inputs[1];
    int axis = onnx_axis(call, onnx_int(call, "axis", 1), x->rank);
    const miai_node *one = size_number(g, 1);
    const miai_node *width = size_product(g, x, axis, x->rank);
    const miai_node *rows = over(g, size_product(g, bias, 0, bias->rank), width);
    const miai_node *repeats = over(g, size_product(g, x, 0, axis), rows);
    bool is_inner = onnx_flag(call, "is_inner_broadcast", false);
    const miai_node *y = reshape_to(g, x, NODES(is_inner ? rows : repeats, is_inner ? repeats : rows, width));
    bias = reshape_to(g, bias, NODES(is_inner ? rows : one, is_inner ? one : rows, width));
    y = softmax_along(g, plus(g, as_single(g, y), as_single(g, bias)), 2);
    give_result(call, reshape_to(g, y, NODES(shape_of(g, x))));
}

const onnx_op onnx_fused_ops[] = {
    {"Gelu", 1, 1, 1, convert_gelu, false, true},
    {"BiasGelu", 1, 2, 2, convert_gelu, false, true},
    {"FastGelu", 1, 1, 2, convert_gelu, true, true},
    {"QuickGelu", 1, 1, 1, convert_quick_gelu, 0, true},
    {"BiasSplitGelu", 1, 2, 2, convert_split_gelu, 0, false},
    {"BiasAdd", 1, 3, 3, convert_bias_add, 0, true},
    {"BiasSoftmax", 1, 2, 2, convert_bias_softmax, 0, false},
    {"FusedConv", 1, 2, 4, convert_conv, false, false},
    {"NhwcConv", 1, 2, 3, convert_conv, true, false},
    {"FusedGemm", 1, 2, 3, convert_gemm, 0, false},
    {"FusedMatMul", 1, 2, 2, convert_matmul, 0, false},
    {"FusedMatMulActivation", 1, 2, 2, convert_matmul, 0, false},
    {"TransposeMatMul", 1, 2, 2, convert_matmul, 0, false},
    {"GemmFastGelu", 1, 2, 3, convert_gemm_gelu, 0, true},
    {"SkipLayerNormalization", 1, 3, 5, convert_skip_norm, MIAI_OP_LAYER_NORMALIZATION, false},
    {"SkipSimplifiedLayerNormalization", 1, 3, 4, convert_skip_norm, MIAI_OP_RMS_NORMALIZATION, false},
    {"EmbedLayerNormalization", 1, 1, POSITION_IDS + 1, convert_embed_norm, 0, false},
    {"GroupNorm", 1, 3, 3, convert_group_norm, 0, false},
    {"SkipGroupNorm", 1, 4, 5, convert_group_norm, 0, false},
    {0},
};
