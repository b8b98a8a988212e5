#include "core/formats/katago/layers.h"

#include "core/base/error.h"
#include "core/formats/katago/board.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define FLOATS_PER_CACHE_LINE 16

static void *checked(katago_net *net, void *memory) {
    if (!memory) {
        katago_fail(&net->in, MIAI_ERROR_MEMORY, "out of memory");
    }
    return memory;
}

const char *katago_label(katago_net *net) {
    const char *label = checked(net, arena_text(&net->memory, katago_token(&net->in, "the next layer's label")));
    net->in.layer = label;
    net->g->scope = label;
    return label;
}

float *katago_vector(katago_net *net, int64_t count) {
    return katago_failed(&net->in) ? NULL : checked(net, arena_alloc(&net->memory, (size_t)count, sizeof(float)));
}

float *katago_read_vector(katago_net *net, const char *what, int64_t count) {
    const float *values = katago_array(&net->in, what, count);
    return values ? checked(net, arena_copy(&net->memory, values, (size_t)count * sizeof(float))) : NULL;
}

/* ---- Convolutions and matrices ---- */

static blob *new_weights(katago_net *net, int64_t count) {
    blob *weights = NULL;
    if (array_make_room((void *)&net->blobs, &net->blob_capacity, net->blob_count, sizeof(blob *))) {
        weights = blob_new((size_t)count * sizeof(float));
        net->blobs[net->blob_count++] = weights;
    }
    return checked(net, weights);
}

static float *values_of(blob *weights) {
    return (float *)(void *)weights->data;
}

static void read_widths(katago_net *net, katago_linear *layer, int64_t inputs, int64_t outputs) {
    katago_expect(&net->in, "the number of input channels", inputs);
    if (outputs == KATAGO_ANY_WIDTH) {
        outputs = katago_size(&net->in, "the number of output channels", KATAGO_LIMIT_WIDTH);
    } else {
        katago_expect(&net->in, "the number of output channels", outputs);
    }
    layer->inputs = inputs;
    layer->outputs = outputs;
}

static int64_t read_kernel_size(katago_net *net, const char *what) {
    int64_t size = katago_size(&net->in, what, KATAGO_LIMIT_KERNEL);
    if (size % 2 == 0) {
        katago_fail(&net->in, MIAI_ERROR_MODEL, "%s is %" PRId64 ", but must be odd", what, size);
    }
    return size;
}

/* Transposes [taps, inputs, outputs] to [outputs, inputs, taps], in blocks of outputs so that each cache line is
 * fetched once. */
static void transpose_kernel(float *to, const float *from, int64_t taps, int64_t inputs, int64_t outputs) {
    for (int64_t first = 0; first < outputs; first += FLOATS_PER_CACHE_LINE) {
        int64_t end = first + FLOATS_PER_CACHE_LINE < outputs ? first + FLOATS_PER_CACHE_LINE : outputs;
        for (int64_t input = 0; input < inputs; input++) {
            for (int64_t tap = 0; tap < taps; tap++) {
                const float *row = from + (tap * inputs + input) * outputs;
                for (int64_t output = first; output < end; output++) {
                    to[(output * inputs + input) * taps + tap] = row[output];
                }
            }
        }
    }
}

katago_linear katago_read_conv(katago_net *net, int64_t inputs, int64_t outputs) {
    katago_linear conv = {.label = katago_label(net)};
    conv.kernel[0] = read_kernel_size(net, "the kernel's height");
    conv.kernel[1] = read_kernel_size(net, "the kernel's width");
    read_widths(net, &conv, inputs, outputs);
    for (int axis = 0; axis < 2; axis++) {
        int64_t dilation = katago_size(&net->in, "the dilation", KATAGO_LIMIT_DILATION);
        conv.dilation[axis] = conv.kernel[axis] == 1 ? 1 : dilation;
    }
    int64_t taps = conv.kernel[0] * conv.kernel[1];
    int64_t count = taps * conv.inputs * conv.outputs;
    const float *values = katago_array(&net->in, "the weights", count);
    conv.weights = values ? new_weights(net, count) : NULL;
    if (conv.weights) {
        transpose_kernel(values_of(conv.weights), values, taps, conv.inputs, conv.outputs);
    }
    return conv;
}

katago_linear katago_read_matrix(katago_net *net, int64_t inputs, int64_t outputs) {
    katago_linear matrix = {.label = katago_label(net)};
    read_widths(net, &matrix, inputs, outputs);
    int64_t count = matrix.inputs * matrix.outputs;
    const float *values = katago_array(&net->in, "the weights", count);
    matrix.weights = values ? new_weights(net, count) : NULL;
    if (matrix.weights) {
        memcpy(matrix.weights->data, values, (size_t)count * sizeof(float));
    }
    return matrix;
}

static bool is_matrix(const katago_linear *layer) {
    return layer->kernel[0] == 0;
}

void katago_fold(katago_linear *layer, const float *scale, const float *bias) {
    if (!layer->weights || !scale) {
        return;
    }
    int64_t repeats = is_matrix(layer) ? layer->inputs : 1;
    int64_t run = is_matrix(layer) ? 1 : layer->inputs * layer->kernel[0] * layer->kernel[1];
    float *weight = values_of(layer->weights);
    for (int64_t repeat = 0; repeat < repeats; repeat++) {
        for (int64_t output = 0; output < layer->outputs; output++) {
            float factor = scale[output];
            for (int64_t i = 0; i < run; i++) {
                *weight++ *= factor;
            }
        }
    }
    layer->bias = bias;
}

static const miai_node *apply_conv(katago_net *net, const katago_linear *conv, const miai_node *x) {
    graph *g = net->g;
    const int64_t shape[] = {conv->outputs, conv->inputs, conv->kernel[0], conv->kernel[1]};
    int64_t pad_y = conv->kernel[0] / 2 * conv->dilation[0];
    int64_t pad_x = conv->kernel[1] / 2 * conv->dilation[1];
    const miai_node *inputs[3];
    inputs[0] = pad_y || pad_x ? katago_mask(net, x) : x;
    inputs[1] = graph_constant_in(g, MIAI_F32, 4, shape, conv->weights, 0);
    inputs[2] = conv->bias ? graph_constant(g, MIAI_F32, 1, &conv->outputs, conv->bias) : NULL;
    miai_attrs attrs = op_default_attrs(MIAI_OP_CONV);
    attrs.dilations = (miai_ints){2, conv->dilation};
    attrs.pads = INTS(pad_y, pad_x, pad_y, pad_x);
    return graph_name(g, graph_add(g, MIAI_OP_CONV, inputs, conv->bias ? 3 : 2, &attrs), conv->label, NULL);
}

static const miai_node *apply_matrix(katago_net *net, const katago_linear *matrix, const miai_node *x) {
    graph *g = net->g;
    const int64_t shape[] = {matrix->inputs, matrix->outputs};
    const miai_node *weights = graph_constant_in(g, MIAI_F32, 2, shape, matrix->weights, 0);
    x = graph_name(g, build_binary(g, MIAI_OP_MATMUL, x, weights), matrix->label, NULL);
    if (matrix->bias) {
        x = build_binary(g, MIAI_OP_ADD, x, graph_constant(g, MIAI_F32, 1, &matrix->outputs, matrix->bias));
    }
    return x;
}

const miai_node *katago_apply(katago_net *net, const katago_linear *layer, const miai_node *x) {
    net->g->scope = layer->label;
    return is_matrix(layer) ? apply_matrix(net, layer, x) : apply_conv(net, layer, x);
}

/* ---- Activations and batch norms ---- */

katago_activation katago_read_activation(katago_net *net) {
    static const katago_activation kinds[] = {{"ACTIVATION_IDENTITY", MIAI_OP_IDENTITY},
                                              {"ACTIVATION_RELU", MIAI_OP_RELU},
                                              {"ACTIVATION_MISH", MIAI_OP_MISH},
                                              {"ACTIVATION_SILU", MIAI_OP_SILU}};
    katago_activation activation = {katago_label(net), MIAI_OP_RELU};
    if (net->version < 11) {
        return activation;
    }
    const char *kind = katago_token(&net->in, "the kind of activation");
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strcmp(kind, kinds[i].label) == 0) {
            activation.op = kinds[i].op;
            return activation;
        }
    }
    katago_fail(&net->in, MIAI_ERROR_MODEL,
                "unknown activation \"%.40s\"; miai knows ACTIVATION_IDENTITY, _RELU, _MISH and _SILU", kind);
    return activation;
}

const miai_node *katago_activate(katago_net *net, katago_activation activation, const miai_node *x) {
    if (activation.op == MIAI_OP_IDENTITY) {
        return x;
    }
    return graph_name(net->g, build_unary(net->g, activation.op, x), activation.label, NULL);
}

katago_norm katago_read_norm(katago_net *net, int64_t width) {
    katago_reader *in = &net->in;
    katago_norm norm = {.label = katago_label(net), .width = width};
    katago_expect(in, "the number of channels", width);
    double epsilon = katago_positive_real(in, "epsilon");
    bool has_gamma = katago_flag(in, "the flag for a scale");
    bool has_beta = katago_flag(in, "the flag for a bias");
    float *mean = katago_read_vector(net, "the means", width);
    float *variance = katago_read_vector(net, "the variances", width);
    const float *gamma = has_gamma ? katago_read_vector(net, "the scales", width) : NULL;
    const float *beta = has_beta ? katago_read_vector(net, "the biases", width) : NULL;
    /* The scale and the shift overwrite the arrays of the statistics. */
    norm.scale = variance;
    norm.shift = mean;
    for (int64_t c = 0; c < width && !katago_failed(in); c++) {
        double divisor = variance[c] + epsilon;
        double scale = (gamma ? gamma[c] : 1.0) / sqrt(divisor);
        norm.scale[c] = (float)scale;
        norm.shift[c] = (float)((beta ? beta[c] : 0.0) - scale * mean[c]);
        if (!isfinite(norm.scale[c]) || !isfinite(norm.shift[c])) {
            katago_fail(in, MIAI_ERROR_MODEL,
                        "the norm of channel %" PRId64 " is not finite; its variance plus epsilon is %g", c, divisor);
        }
    }
    norm.activation = katago_read_activation(net);
    return norm;
}

const miai_node *katago_normalise(katago_net *net, const katago_norm *norm, const miai_node *planes) {
    graph *g = net->g;
    const int64_t shape[] = {1, norm->width, 1, 1};
    g->scope = norm->label;
    planes = build_binary(g, MIAI_OP_MUL, planes, graph_constant(g, MIAI_F32, 4, shape, norm->scale));
    planes = build_binary(g, MIAI_OP_ADD, planes, graph_constant(g, MIAI_F32, 4, shape, norm->shift));
    return katago_activate(net, norm->activation, graph_name(g, planes, norm->label, NULL));
}

/* ---- Runs of layers ---- */

const miai_node *katago_matrix(katago_net *net, const miai_node *x, int64_t inputs, int64_t outputs) {
    katago_linear matrix = katago_read_matrix(net, inputs, outputs);
    return katago_apply(net, &matrix, x);
}

const miai_node *katago_affine(katago_net *net, const miai_node *x, int64_t *width, int64_t outputs) {
    katago_linear matrix = katago_read_matrix(net, *width, outputs);
    *width = matrix.outputs;
    katago_label(net);
    katago_expect(&net->in, "the number of channels", *width);
    matrix.bias = katago_read_vector(net, "the biases", *width);
    return katago_apply(net, &matrix, x);
}

const miai_node *katago_dense(katago_net *net, const miai_node *x, int64_t *width, int64_t outputs) {
    x = katago_affine(net, x, width, outputs);
    return katago_activate(net, katago_read_activation(net), x);
}

const miai_node *katago_conv_norm(katago_net *net, const miai_node *x, int64_t *width, miai_op *activation) {
    katago_linear conv = katago_read_conv(net, *width, KATAGO_ANY_WIDTH);
    katago_norm norm = katago_read_norm(net, conv.outputs);
    katago_fold(&conv, norm.scale, norm.shift);
    *width = conv.outputs;
    if (activation) {
        *activation = norm.activation.op;
    }
    return katago_activate(net, norm.activation, katago_apply(net, &conv, x));
}
