/*
 * LSTM, GRU, RNN and DynamicQuantizeLSTM. One MatMul projects the input for all steps, gates and directions, and the
 * recurrent op does the rest.
 */
#include "core/base/error.h"
#include "core/formats/onnx/axes.h"
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/places.h"

#include <math.h>
#include <strings.h>

enum {
    INPUT_X,
    INPUT_W,
    INPUT_R,
    INPUT_BIAS,
    INPUT_LENGTHS,
    INPUT_STATES, /* hidden, then cell */
    INPUT_PEEPHOLES = 7,
    INPUT_W_SCALE, /* each scale is followed by its zero point */
    INPUT_R_SCALE = 10
};

typedef struct layer {
    onnx_call *call;
    miai_op op;
    bool batch_first;
    int64_t directions;
    miai_attrs attrs[2];                            /* by direction */
    const miai_node *x;                             /* [steps, batch, features] */
    const miai_node *steps, *batch, *units, *gates; /* sizes; `gates` counts the units of all of them */
} layer;

typedef struct activation_row {
    const char *name;
    size_t parameter_count;
    double defaults[2];
} activation_row;

static const activation_row activation_rows[] = {
    [MIAI_ACTIVATION_SIGMOID] = {"Sigmoid", 0, {0, 0}},
    [MIAI_ACTIVATION_TANH] = {"Tanh", 0, {0, 0}},
    [MIAI_ACTIVATION_RELU] = {"Relu", 0, {0, 0}},
    [MIAI_ACTIVATION_AFFINE] = {"Affine", 2, {1, 0}},
    [MIAI_ACTIVATION_LEAKY_RELU] = {"LeakyRelu", 1, {0.01F, 0}},
    [MIAI_ACTIVATION_THRESHOLDED_RELU] = {"ThresholdedRelu", 1, {1, 0}},
    [MIAI_ACTIVATION_SCALED_TANH] = {"ScaledTanh", 2, {1, 1}},
    [MIAI_ACTIVATION_HARD_SIGMOID] = {"HardSigmoid", 2, {0.2F, 0.5}},
    [MIAI_ACTIVATION_ELU] = {"Elu", 1, {1, 0}},
    [MIAI_ACTIVATION_SOFTSIGN] = {"Softsign", 0, {0, 0}},
    [MIAI_ACTIVATION_SOFTPLUS] = {"Softplus", 0, {0, 0}},
};

/* ---- Attributes ---- */

static int64_t find_activation(onnx_call *call, const char *name) {
    for (size_t i = 0; i < COUNT_OF(activation_rows); i++) {
        if (strcasecmp(name, activation_rows[i].name) == 0) {
            return (int64_t)i;
        }
    }
    onnx_refuse(call, "activation '%s' is not supported", name);
    return 0;
}

static size_t functions_per_direction(miai_op op) {
    return op == MIAI_OP_LSTM ? 3 : op == MIAI_OP_GRU ? 2 : 1;
}

/* The functions that have an alpha, or a beta, take the list's values in turn. */
static void read_parameters(layer *l, const char *name, size_t which) {
    const miai_node *list = onnx_reals(l->call, name);
    size_t count = list ? miai_node_count(list) : 0;
    size_t each = functions_per_direction(l->op);
    for (size_t i = 0, taken = 0; i < each * (size_t)l->directions; i++) {
        miai_activation *function = &l->attrs[i / each].activations[i % each];
        const activation_row *row = &activation_rows[function->kind];
        if (which < row->parameter_count) {
            double value = taken < count ? ((const float *)list->data)[taken++] : row->defaults[which];
            *(which == 0 ? &function->alpha : &function->beta) = value;
        }
    }
}

static void read_activations(layer *l) {
    size_t each = functions_per_direction(l->op);
    size_t wanted = each * (size_t)l->directions;
    size_t count = 0;
    const char *const *names = onnx_texts(l->call, "activations", &count);
    /* ONNX's own default for an RNN lists two, whatever the direction. */
    if (count != 0 && count != wanted && !(l->op == MIAI_OP_RNN && count == 2)) {
        onnx_refuse(l->call, "there must be %zu activations, but there are %zu", wanted, count);
        return;
    }
    for (size_t i = 0; count > 0 && i < wanted; i++) {
        l->attrs[i / each].activations[i % each].kind = find_activation(l->call, names[i]);
    }
    read_parameters(l, "activation_alpha", 0);
    read_parameters(l, "activation_beta", 1);
}

static void read_attributes(layer *l) {
    static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
    onnx_call *call = l->call;
    miai_attrs attrs = op_default_attrs(l->op);
    attrs.direction = onnx_choice(call, "direction", directions, MIAI_DIRECTION_FORWARD);
    double clip = onnx_real(call, "clip", INFINITY);
    if (!(clip > 0)) {
        onnx_refuse(call, "clip must be positive");
    }
    attrs.clip = isinf(clip) ? 0 : clip;
    attrs.input_forget = l->op == MIAI_OP_LSTM && onnx_int(call, "input_forget", 0) != 0;
    attrs.linear_before_reset = l->op == MIAI_OP_GRU && onnx_int(call, "linear_before_reset", 0) != 0;
    onnx_ignore_attr(call, "output_sequence"); /* before opset 7, it says whether the first output is optional */
    l->batch_first = onnx_flag(call, "layout", false);
    l->directions = attrs.direction == MIAI_DIRECTION_BIDIRECTIONAL ? 2 : 1;
    l->attrs[0] = l->attrs[1] = attrs;
    read_activations(l);
}

/* ---- Inputs ---- */

/* Returns `x` after requiring these sizes, which also gives it a known rank. */
static const miai_node *of_sizes(onnx_call *call, const miai_node *x, const char *name, const miai_node *const *sizes,
                                 size_t rank) {
    graph *g = call->g;
    if (onnx_failed(call)) {
        return NULL;
    }
    if (x->rank != RANK_UNKNOWN && x->rank != (int)rank) {
        return onnx_refuse(call, "%s must have %zu axes, but has %d", name, rank, x->rank);
    }
    const miai_node *fits = build_binary(g, MIAI_OP_EQUAL, shape_of(g, x), shape_join(g, sizes, rank));
    char message[96];
    (void)snprintf(message, sizeof message, "the shape of %s does not fit the input, direction and hidden size", name);
    onnx_require(call, fits, message);
    return reshape_to(g, x, sizes, rank);
}

/* Exporters leave ranks open where an If squeezes an axis. */
static const miai_node *with_three_axes(onnx_call *call, const miai_node *x, const char *name) {
    const miai_node *sizes[3];
    for (int axis = 0; axis < 3; axis++) {
        sizes[axis] = x->rank == 3 ? NULL : size_at(call->g, shape_of(call->g, x), axis);
    }
    return x->rank == 3 ? x : of_sizes(call, x, name, sizes, 3);
}

static const miai_node *direction_count(const layer *l) {
    return size_number(l->call->g, l->directions);
}

/* `units_axis` is where R has the hidden size. */
static layer start_layer(onnx_call *call, miai_op op, int units_axis) {
    graph *g = call->g;
    layer l = {.call = call, .op = op};
    read_attributes(&l);
    const miai_node *x = with_three_axes(call, call->inputs[INPUT_X], "X");
    const miai_node *weights = with_three_axes(call, call->inputs[INPUT_R], "R");
    int64_t stated = onnx_int(call, "hidden_size", 0);
    if (stated < 0 || stated > INT32_MAX / 8) {
        onnx_refuse(call, "hidden_size cannot be %lld", (long long)stated);
    }
    if (onnx_failed(call)) {
        return l;
    }
    l.x = l.batch_first ? build_transpose(g, x, INTS(1, 0, 2)) : x;
    l.steps = size_of(g, x, l.batch_first);
    l.batch = size_of(g, x, !l.batch_first);
    l.units = stated ? size_number(g, stated) : size_of(g, weights, units_axis);
    l.gates = scaled_by(g, l.units, (double)miai_recurrent_gates(op));
    return l;
}

/* Adds both halves of the bias to [steps, batch, directions * gates]. `*late` gets the part that a GRU's reset gate
 * scales, if there is one. */
static const miai_node *add_bias(const layer *l, const miai_node *projected, const miai_node **late) {
    graph *g = l->call->g;
    const miai_node *given = onnx_input(l->call, INPUT_BIAS);
    if (!given) {
        return projected;
    }
    const miai_node *width = scaled_by(g, l->gates, 2);
    given = widened(g, of_sizes(l->call, given, "B", NODES(direction_count(l), width)));
    const miai_node *own = slice_between(g, given, 1, size_number(g, 0), l->gates);
    const miai_node *recurrent = slice_between(g, given, 1, l->gates, width);
    const miai_node *sum = plus(g, own, recurrent);
    if (l->attrs[0].linear_before_reset) {
        const miai_node *split = scaled_by(g, l->units, 2);
        *late = slice_between(g, recurrent, 1, split, l->gates);
        const miai_node *early = slice_between(g, sum, 1, size_number(g, 0), split);
        sum = build_concat(g, NODES(early, slice_between(g, own, 1, split, l->gates)), 1);
    }
    return plus(g, projected, reshape_to(g, sum, NODES(scaled_by(g, l->gates, (double)l->directions))));
}

static const miai_node *read_lengths(const layer *l) {
    graph *g = l->call->g;
    const miai_node *given = onnx_input(l->call, INPUT_LENGTHS);
    if (!given) {
        return expand_to(g, build_scalar(g, MIAI_I32, INT32_MAX), NODES(l->batch));
    }
    if (!miai_dtype_is_integer(given->dtype)) {
        return onnx_refuse(l->call, "sequence_lens must be integers");
    }
    given = of_sizes(l->call, given, "sequence_lens", NODES(l->batch));
    require_up_to(l->call, as_type(g, given, MIAI_I64), l->steps, "a sequence length is negative or past the input's");
    return given;
}

/* [states, batch, directions, units] */
static const miai_node *read_states(const layer *l, miai_dtype dtype) {
    graph *g = l->call->g;
    const miai_node *directions = direction_count(l);
    const miai_node *states[2];
    for (size_t i = 0; i < miai_recurrent_states(l->op); i++) {
        const char *name = i == 0 ? "initial_h" : "initial_c";
        const miai_node *state = onnx_input(l->call, INPUT_STATES + i);
        if (!state) {
            state = expand_to(g, build_scalar(g, dtype, 0), NODES(l->batch, directions, l->units));
        } else if (l->batch_first) {
            state = of_sizes(l->call, state, name, NODES(l->batch, directions, l->units));
        } else {
            state = of_sizes(l->call, state, name, NODES(directions, l->batch, l->units));
            state = build_transpose(g, state, INTS(1, 0, 2));
        }
        states[i] = reshape_to(g, widened(g, state), NODES(size_number(g, 1), l->batch, directions, l->units));
    }
    return build_concat(g, states, miai_recurrent_states(l->op), 0);
}

/* ---- The layer ---- */

static bool directions_agree(const layer *l) {
    bool agree = true;
    for (size_t i = 0; l->directions == 2 && i < COUNT_OF(l->attrs[0].activations); i++) {
        const miai_activation *first = &l->attrs[0].activations[i];
        const miai_activation *second = &l->attrs[1].activations[i];
        agree = agree && first->kind == second->kind && first->alpha == second->alpha && first->beta == second->beta;
    }
    return agree;
}

/* An op has one set of activations, so directions that differ in them get a node each. */
static const miai_node *add_recurrence(const layer *l, const miai_node *const *inputs, size_t count) {
    static const int direction_axes[] = {2, -1, 0, 2, 0};
    graph *g = l->call->g;
    if (directions_agree(l)) {
        return graph_add(g, l->op, inputs, count, &l->attrs[0]);
    }
    const miai_node *halves[2];
    for (int64_t side = 0; side < 2; side++) {
        const miai_node *own[COUNT_OF(direction_axes)];
        for (size_t i = 0; i < count; i++) {
            own[i] =
                direction_axes[i] < 0 ? inputs[i] : build_slice(g, inputs[i], direction_axes[i], side, side + 1, 1);
        }
        miai_attrs attrs = l->attrs[side];
        attrs.direction = side == 0 ? MIAI_DIRECTION_FORWARD : MIAI_DIRECTION_REVERSE;
        halves[side] = graph_add(g, l->op, own, count, &attrs);
    }
    return build_concat(g, halves, 2, 2);
}

/* The spec leaves open the last state of an empty sequence. ONNX Runtime gives zeros. */
static const miai_node *last_state(const layer *l, const miai_node *result, const miai_node *lengths, int64_t index) {
    graph *g = l->call->g;
    int64_t row = index - (int64_t)miai_recurrent_states(l->op);
    const miai_node *state = build_slice(g, result, 0, row, row == -1 ? INT64_MAX : row + 1, 1);
    state = reshape_to(g, state, NODES(l->batch, direction_count(l), l->units));
    if (onnx_input(l->call, INPUT_LENGTHS)) {
        const miai_node *is_empty = along_axis(g, build_with_scalar(g, MIAI_OP_EQUAL, lengths, 0), 0, 3);
        state = build_where(g, is_empty, scalar_like(g, state, 0), state);
    }
    return l->batch_first ? state : build_transpose(g, state, INTS(1, 0, 2));
}

/* `projected` is [steps, batch, directions * gates], and `weights` is as ONNX's LSTM has R. Neither has 16 bits. */
static void finish_layer(const layer *l, const miai_node *projected, const miai_node *weights) {
    onnx_call *call = l->call;
    graph *g = call->g;
    if (onnx_failed(call)) {
        return;
    }
    const miai_node *inputs[5] = {NULL};
    projected = add_bias(l, projected, &inputs[4]);
    inputs[0] = reshape_to(g, projected, NODES(l->steps, l->batch, direction_count(l), l->gates));
    inputs[1] = read_lengths(l);
    inputs[2] = weights;
    inputs[3] = read_states(l, weights->dtype);
    if (onnx_input(call, INPUT_PEEPHOLES)) {
        const miai_node *width = scaled_by(g, l->units, 3);
        inputs[4] = widened(g, of_sizes(call, call->inputs[INPUT_PEEPHOLES], "P", NODES(direction_count(l), width)));
    }
    const miai_node *result = add_recurrence(l, inputs, inputs[4] ? 5 : 4);
    size_t state_count = miai_recurrent_states(l->op);
    const miai_node *y = build_slice(g, result, 0, 0, -(int64_t)state_count, 1);
    y = reshape_to(g, y, NODES(l->steps, l->batch, direction_count(l), l->units));
    y = build_transpose(g, y, l->batch_first ? INTS(1, 0, 2, 3) : INTS(0, 2, 1, 3));
    for (size_t i = 0; i <= state_count && i < call->output_count; i++) {
        call->outputs[i] = as_type(g, i == 0 ? y : last_state(l, result, inputs[1], (int64_t)i - 1), l->x->dtype);
    }
}

/* The variant is the op. */
static void convert_recurrent(onnx_call *call) {
    graph *g = call->g;
    layer l = start_layer(call, (miai_op)call->variant, 2);
    if (onnx_failed(call)) {
        return;
    }
    const miai_node *features = size_of(g, l.x, 2);
    const miai_node *w = of_sizes(call, call->inputs[INPUT_W], "W", NODES(direction_count(&l), l.gates, features));
    const miai_node *r = of_sizes(call, call->inputs[INPUT_R], "R", NODES(direction_count(&l), l.gates, l.units));
    w = build_transpose(g, reshape_to(g, w, NODES(scaled_by(g, l.gates, (double)l.directions), features)), INTS(1, 0));
    w = widened(g, w);
    const miai_node *projected = build_binary(g, MIAI_OP_MATMUL, widened(g, l.x), w);
    finish_layer(&l, projected, widened(g, r));
}

/* ---- DynamicQuantizeLSTM ---- */

/* A scale or zero point, which is given for each direction or for each of its columns, as [directions, gates]. */
static const miai_node *by_column(const layer *l, size_t position) {
    graph *g = l->call->g;
    const miai_node *given = build_reshape(g, l->call->inputs[position], INTS(l->directions, -1));
    return expand_to(g, given, NODES(direction_count(l), l->gates));
}

static const miai_node *quantised_weights(const layer *l, size_t position, const char *name, const miai_node *rows) {
    const miai_node *given = l->call->inputs[position];
    if (!miai_dtype_is_integer(given->dtype) || miai_dtype_size(given->dtype) != 1) {
        return onnx_refuse(l->call, "%s must be 8-bit integers", name);
    }
    return of_sizes(l->call, given, name, NODES(direction_count(l), rows, l->gates));
}

/* The input is quantised as a whole, as ONNX Runtime does, and multiplied in integers. */
static const miai_node *project_in_integers(const layer *l) {
    onnx_call *call = l->call;
    graph *g = call->g;
    const miai_node *features = size_of(g, l->x, 2);
    const miai_node *columns = scaled_by(g, l->gates, (double)l->directions);
    const miai_node *w = build_transpose(g, quantised_weights(l, INPUT_W, "W", features), INTS(1, 0, 2));
    w = reshape_to(g, w, NODES(features, columns));
    const miai_node *zero = reshape_to(g, by_column(l, INPUT_W_SCALE + 1), NODES(columns));
    const miai_node *scale = reshape_to(g, by_column(l, INPUT_W_SCALE), NODES(columns));
    const miai_node *x[3] = {NULL};
    onnx_call inner = *call;
    inner.outputs = x;
    inner.output_count = COUNT_OF(x);
    onnx_convert_as(&inner, "DynamicQuantizeLinear", 11, &l->x, 1);
    const miai_node *sums = NULL;
    inner.outputs = &sums;
    inner.output_count = 1;
    onnx_convert_as(&inner, "MatMulInteger", 10, NODES(x[0], w, x[2], zero));
    scale = times(g, scale, x[1]);
    return times(g, as_type(g, sums, MIAI_F32), scale);
}

/* ONNX Runtime also rounds the hidden state to 8 bits in each step. Here it keeps its precision. */
static void convert_quantised_lstm(onnx_call *call) {
    graph *g = call->g;
    for (size_t i = INPUT_W_SCALE; i < INPUT_R_SCALE + 2; i++) {
        if (!onnx_input(call, i)) {
            onnx_refuse(call, "the scales and zero points of W and R are required");
        }
    }
    layer l = start_layer(call, MIAI_OP_LSTM, 1);
    if (onnx_failed(call)) {
        return;
    }
    const miai_node *projected = project_in_integers(&l);
    const miai_node *r = as_type(g, quantised_weights(&l, INPUT_R, "R", l.units), MIAI_F32);
    r = build_transpose(g, r, INTS(1, 0, 2));
    r = minus(g, r, as_type(g, by_column(&l, INPUT_R_SCALE + 1), MIAI_F32));
    r = times(g, r, by_column(&l, INPUT_R_SCALE));
    finish_layer(&l, projected, build_transpose(g, r, INTS(1, 2, 0)));
}

const onnx_op onnx_recurrent_ops[] = {
    {"LSTM", 1, 3, 8, convert_recurrent, MIAI_OP_LSTM, true},
    {"GRU", 1, 3, 6, convert_recurrent, MIAI_OP_GRU, true},
    {"RNN", 1, 3, 6, convert_recurrent, MIAI_OP_RNN, true},
    {0},
};

const onnx_op onnx_microsoft_recurrent_ops[] = {
    {"DynamicQuantizeLSTM", 1, 3, 12, convert_quantised_lstm, 0, true},
    {0},
};
