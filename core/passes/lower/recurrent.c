/*
 * LSTM, GRU and RNN, unrolled. A reverse direction gets its steps in reverse order, so that both directions advance in
 * one batched MatMul. Within a step, tensors are [directions, batch, units].
 */
#include "core/passes/lower/rules.h"

#include "core/base/limit.h"

#include <stdlib.h>

typedef struct cell {
    graph *g;
    const miai_attrs *attrs;
    int64_t units;
    const miai_node *weights;           /* transposed; without those below */
    const miai_node *candidate_weights; /* of a GRU that resets first */
    const miai_node *extra[3];          /* the peepholes or the bias; may be NULL */
    const miai_node *states[2];         /* hidden and cell */
} cell;

static const miai_node *add(graph *g, const miai_node *left, const miai_node *right) {
    return build_binary(g, MIAI_OP_ADD, left, right);
}

static const miai_node *multiply(graph *g, const miai_node *left, const miai_node *right) {
    return build_binary(g, MIAI_OP_MUL, left, right);
}

static const miai_node *one_minus(graph *g, const miai_node *x) {
    return x ? build_binary(g, MIAI_OP_SUB, build_scalar(g, x->dtype, 1), x) : NULL;
}

static const miai_node *clamp(graph *g, const miai_node *x, double low, double high) {
    return build_with_scalar(g, MIAI_OP_MIN, build_with_scalar(g, MIAI_OP_MAX, x, low), high);
}

static const miai_node *affine(graph *g, const miai_node *x, const miai_activation *function) {
    return build_with_scalar(g, MIAI_OP_ADD, build_with_scalar(g, MIAI_OP_MUL, x, function->alpha), function->beta);
}

static const miai_node *scaled_below_zero(graph *g, const miai_node *x, const miai_node *negative, double factor) {
    negative = build_with_scalar(g, MIAI_OP_MUL, negative, factor);
    return build_where(g, build_with_scalar(g, MIAI_OP_LESS, x, 0), negative, x);
}

static const miai_node *activate(graph *g, const miai_activation *function, const miai_node *x) {
    if (!x) {
        return NULL;
    }
    switch ((miai_activation_kind)function->kind) {
    case MIAI_ACTIVATION_SIGMOID:
        return build_unary(g, MIAI_OP_SIGMOID, x);
    case MIAI_ACTIVATION_TANH:
        return build_unary(g, MIAI_OP_TANH, x);
    case MIAI_ACTIVATION_RELU:
        return build_unary(g, MIAI_OP_RELU, x);
    case MIAI_ACTIVATION_AFFINE:
        return affine(g, x, function);
    case MIAI_ACTIVATION_LEAKY_RELU:
        return scaled_below_zero(g, x, x, function->alpha);
    case MIAI_ACTIVATION_THRESHOLDED_RELU: {
        const miai_node *passes = build_with_scalar(g, MIAI_OP_GREATER, x, function->alpha);
        return build_where(g, passes, x, build_scalar(g, x->dtype, 0));
    }
    case MIAI_ACTIVATION_SCALED_TANH:
        x = build_unary(g, MIAI_OP_TANH, build_with_scalar(g, MIAI_OP_MUL, x, function->beta));
        return build_with_scalar(g, MIAI_OP_MUL, x, function->alpha);
    case MIAI_ACTIVATION_HARD_SIGMOID:
        return clamp(g, affine(g, x, function), 0, 1);
    case MIAI_ACTIVATION_ELU:
        return scaled_below_zero(g, x, build_with_scalar(g, MIAI_OP_SUB, build_unary(g, MIAI_OP_EXP, x), 1),
                                 function->alpha);
    case MIAI_ACTIVATION_SOFTSIGN:
        return build_binary(g, MIAI_OP_DIV, x, build_with_scalar(g, MIAI_OP_ADD, build_unary(g, MIAI_OP_ABS, x), 1));
    default:
        return build_unary(g, MIAI_OP_SOFTPLUS, x);
    }
}

static const miai_node *gate(const cell *c, size_t function, const miai_node *x) {
    double clip = c->attrs->clip;
    return activate(c->g, &c->attrs->activations[function], clip > 0 ? clamp(c->g, x, -clip, clip) : x);
}

static const miai_node *part(const cell *c, const miai_node *gates, int64_t index) {
    return build_slice(c->g, gates, 2, index * c->units, (index + 1) * c->units, 1);
}

static const miai_node *recur(const cell *c) {
    return build_binary(c->g, MIAI_OP_MATMUL, c->states[0], c->weights);
}

static const miai_node *lstm_gate(const cell *c, const miai_node *sums, int64_t index) {
    const miai_node *x = part(c, sums, index);
    return gate(c, 0, c->extra[index] ? add(c->g, x, multiply(c->g, c->extra[index], c->states[1])) : x);
}

static void step_lstm(cell *c, const miai_node *x) {
    graph *g = c->g;
    const miai_node *sums = add(g, recur(c), x);
    const miai_node *input = lstm_gate(c, sums, 0);
    const miai_node *forget = c->attrs->input_forget ? one_minus(g, input) : lstm_gate(c, sums, 2);
    const miai_node *kept = multiply(g, forget, c->states[1]);
    c->states[1] = add(g, kept, multiply(g, input, gate(c, 1, part(c, sums, 3))));
    const miai_node *output = lstm_gate(c, sums, 1);
    c->states[0] = multiply(g, output, activate(g, &c->attrs->activations[2], c->states[1]));
}

static const miai_node *gru_gate(const cell *c, const miai_node *x, const miai_node *products, int64_t index) {
    const miai_node *own = part(c, x, index);
    return gate(c, 0, add(c->g, own, part(c, products, index)));
}

static void step_gru(cell *c, const miai_node *x) {
    graph *g = c->g;
    bool resets_last = c->attrs->linear_before_reset;
    const miai_node *products = recur(c);
    const miai_node *reset = gru_gate(c, x, products, 1);
    const miai_node *past =
        resets_last ? part(c, products, 2)
                    : build_binary(g, MIAI_OP_MATMUL, multiply(g, reset, c->states[0]), c->candidate_weights);
    past = c->extra[0] ? add(g, past, c->extra[0]) : past;
    past = resets_last ? multiply(g, reset, past) : past;
    const miai_node *candidate = gate(c, 1, add(g, part(c, x, 2), past));
    const miai_node *update = gru_gate(c, x, products, 0);
    const miai_node *kept = multiply(g, update, c->states[0]);
    c->states[0] = add(g, multiply(g, one_minus(g, update), candidate), kept);
}

static void step_rnn(cell *c, const miai_node *x) {
    c->states[0] = gate(c, 0, add(c->g, recur(c), x));
}

static const miai_node *swap_batch_and_directions(graph *g, const miai_node *x) {
    return build_transpose(g, x, INTS(0, 2, 1, 3));
}

/* Turns [steps, directions, ...] from the order of time to the order of computation, or back. */
static const miai_node *reorder(graph *g, const miai_node *x, int64_t direction) {
    if (direction != MIAI_DIRECTION_BIDIRECTIONAL) {
        return direction == MIAI_DIRECTION_REVERSE ? build_slice(g, x, 0, -1, INT64_MIN, -1) : x;
    }
    const miai_node *halves[2];
    halves[0] = build_slice(g, x, 1, 0, 1, 1);
    halves[1] = build_slice(g, build_slice(g, x, 1, 1, 2, 1), 0, -1, INT64_MIN, -1);
    return build_concat(g, halves, 2, 1);
}

/* A Gather serves every step with one kernel, where a Slice's offset may be compiled in. */
static const miai_node *at_step(graph *g, const miai_node *x, int64_t step) {
    return build_gather(g, x, build_scalar(g, MIAI_I32, (double)step), 0);
}

static bool all_reach(const miai_node *lengths, int64_t steps) {
    bool reach = lengths->data != NULL;
    for (size_t i = 0; reach && i < miai_node_count(lengths); i++) {
        reach = element_get(lengths->data, lengths->dtype, i) >= (double)steps;
    }
    return reach;
}

/* Whether each step is inside its sequence, as [steps, directions, batch, 1] in the order of computation. */
static const miai_node *find_active(graph *g, const miai_node *node, const miai_node *lengths) {
    int64_t steps = node->inputs[0]->shape[0];
    const miai_node *bounds[3];
    for (size_t i = 0; i < 3; i++) {
        bounds[i] = build_scalar(g, MIAI_F32, (const double[]){0, (double)steps, 1}[i]);
    }
    const miai_node *times = build_reshape(g, graph_add(g, MIAI_OP_RANGE, bounds, 3, NULL), INTS(steps, 1, 1, 1));
    times = reorder(g, build_expand(g, times, INTS(steps, node->shape[2], 1, 1)), node->attrs->direction);
    return build_binary(g, MIAI_OP_LESS, times, build_reshape(g, build_cast(g, lengths, MIAI_F32), INTS(-1, 1)));
}

static cell start_cell(graph *g, const miai_node *node, const miai_node *const *inputs) {
    cell c = {g, node->attrs, node->shape[3], build_transpose(g, inputs[2], INTS(0, 2, 1)), NULL, {NULL}, {NULL}};
    if (node->op == MIAI_OP_GRU && !node->attrs->linear_before_reset) {
        c.candidate_weights = part(&c, c.weights, 2);
        c.weights = build_slice(g, c.weights, 2, 0, 2 * c.units, 1);
    }
    for (int64_t i = 0; node->input_count > 4 && i < node->inputs[4]->shape[1] / c.units; i++) {
        c.extra[i] = part(&c, build_reshape(g, inputs[4], INTS(0, 1, -1)), i);
    }
    for (size_t i = 0; i < miai_recurrent_states(node->op); i++) {
        c.states[i] = at_step(g, swap_batch_and_directions(g, inputs[3]), (int64_t)i);
    }
    return c;
}

/* Joins tensors of [directions, batch, units] on a new first axis. */
static const miai_node *stack(graph *g, const miai_node *node, const miai_node *const *rows, size_t count) {
    return build_reshape(g, build_concat(g, rows, count, 0), INTS(-1, node->shape[2], node->shape[1], node->shape[3]));
}

static const miai_node *unroll(graph *g, const miai_node *node, const miai_node *const *inputs,
                               const miai_node **outputs) {
    int64_t steps = node->inputs[0]->shape[0];
    size_t state_count = miai_recurrent_states(node->op);
    const miai_node *x = reorder(g, swap_batch_and_directions(g, inputs[0]), node->attrs->direction);
    const miai_node *active = all_reach(inputs[1], steps) ? NULL : find_active(g, node, inputs[1]);
    cell c = start_cell(g, node, inputs);
    for (int64_t step = 0; step < steps; step++) {
        cell before = c;
        (node->op == MIAI_OP_LSTM ? step_lstm : node->op == MIAI_OP_GRU ? step_gru : step_rnn)(&c, at_step(g, x, step));
        const miai_node *goes_on = active ? at_step(g, active, step) : NULL;
        for (size_t i = 0; goes_on && i < state_count; i++) {
            c.states[i] = build_where(g, goes_on, c.states[i], before.states[i]);
        }
        outputs[step] = c.states[0];
    }
    const miai_node *y = stack(g, node, outputs, (size_t)steps);
    y = active ? build_where(g, active, y, build_scalar(g, node->dtype, 0)) : y;
    const miai_node *parts[2];
    parts[0] = reorder(g, y, node->attrs->direction);
    parts[1] = stack(g, node, c.states, state_count);
    return swap_batch_and_directions(g, build_concat(g, parts, 2, 0));
}

const miai_node *lower_recurrent(graph *g, const miai_node *node, const miai_node *const *inputs) {
    int64_t steps = node->inputs[0]->shape[0];
    if (steps == 0) {
        return inputs[3];
    }
    if (steps > LIMIT_UNROLLED_STEPS) {
        return graph_fail(g, MIAI_ERROR_LIMIT,
                          "%lld steps are more than the limit of %d for a recurrent layer that is lowered. Add cpu to "
                          "the list of backends",
                          (long long)steps, LIMIT_UNROLLED_STEPS);
    }
    const miai_node **outputs = (const miai_node **)calloc((size_t)steps, sizeof(miai_node *));
    const miai_node *result = outputs ? unroll(g, node, inputs, outputs) : graph_no_memory(g);
    free((void *)outputs);
    return result;
}
