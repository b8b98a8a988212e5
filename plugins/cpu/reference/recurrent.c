/* LSTM, GRU and RNN. The state stays in double from step to step. */
#include "cpu/reference/defined/recurrent.h"
#include "common/math64.h"
#include "cpu/reference/kernels.h"

#include <math.h>
#include <stdlib.h>

#define SCRATCH_ROWS 12 /* of `units` doubles: those of a sequence */

typedef struct layer {
    const reference_job *job;
    size_t steps, batch, directions, units, gates;
    double *weights; /* [directions][gates][inputs][units] */
    double *scratch;
} layer;

/* One item of the batch, in one direction. */
typedef struct sequence {
    const miai_attrs *attrs;
    size_t units;
    const double *weights;
    double *hidden, *cell; /* adjacent, as in the state */
    double *gates;         /* four rows */
    double *extra;         /* three rows: peepholes or the bias, or zeros */
    bool has_extra;
    double *reset, *product;
} sequence;

static double activate(const miai_activation *function, double x) {
    switch ((miai_activation_kind)function->kind) {
    case MIAI_ACTIVATION_SIGMOID:
        return 1 / (1 + math64_exp(-x));
    case MIAI_ACTIVATION_TANH:
        return math64_tanh(x);
    case MIAI_ACTIVATION_RELU:
        return x < 0 ? 0 : x;
    case MIAI_ACTIVATION_AFFINE:
        return function->alpha * x + function->beta;
    case MIAI_ACTIVATION_LEAKY_RELU:
        return x < 0 ? function->alpha * x : x;
    case MIAI_ACTIVATION_THRESHOLDED_RELU:
        return x > function->alpha ? x : 0;
    case MIAI_ACTIVATION_SCALED_TANH:
        return function->alpha * math64_tanh(function->beta * x);
    case MIAI_ACTIVATION_HARD_SIGMOID:
        x = function->alpha * x + function->beta;
        return x < 0 ? 0 : x > 1 ? 1 : x;
    case MIAI_ACTIVATION_ELU:
        return x < 0 ? function->alpha * math64_expm1(x) : x;
    case MIAI_ACTIVATION_SOFTSIGN:
        return x / (1 + fabs(x));
    default:
        return (x > 0 ? x : 0) + math64_log1p(math64_exp(-fabs(x)));
    }
}

static double gate(const sequence *s, size_t function, double x) {
    double clip = s->attrs->clip > 0 ? s->attrs->clip : INFINITY;
    return activate(&s->attrs->activations[function], x < -clip ? -clip : x > clip ? clip : x);
}

static void add_product(const sequence *s, const double *state, size_t gate_index, double *sums) {
    reference_add_gemv(sums, state, s->weights + gate_index * s->units * s->units, s->units, s->units);
}

static double peephole(const sequence *s, size_t gate_index, size_t unit) {
    return s->has_extra ? s->extra[gate_index * s->units + unit] * s->cell[unit] : 0;
}

static void step_lstm(const sequence *s) {
    size_t units = s->units;
    for (size_t i = 0; i < 4; i++) {
        add_product(s, s->hidden, i, s->gates + i * units);
    }
    for (size_t j = 0; j < units; j++) {
        double input = gate(s, 0, s->gates[j] + peephole(s, 0, j));
        double forget = s->attrs->input_forget ? 1 - input : gate(s, 0, s->gates[2 * units + j] + peephole(s, 2, j));
        s->cell[j] = forget * s->cell[j] + input * gate(s, 1, s->gates[3 * units + j]);
        double output = gate(s, 0, s->gates[units + j] + peephole(s, 1, j));
        s->hidden[j] = output * activate(&s->attrs->activations[2], s->cell[j]);
    }
}

static void step_gru(const sequence *s) {
    size_t units = s->units;
    bool resets_last = s->attrs->linear_before_reset;
    add_product(s, s->hidden, 0, s->gates);
    add_product(s, s->hidden, 1, s->gates + units);
    for (size_t j = 0; j < units; j++) {
        s->reset[j] = gate(s, 0, s->gates[units + j]) * (resets_last ? 1 : s->hidden[j]);
        s->product[j] = s->extra[j];
    }
    add_product(s, resets_last ? s->hidden : s->reset, 2, s->product);
    for (size_t j = 0; j < units; j++) {
        double update = gate(s, 0, s->gates[j]);
        double candidate = gate(s, 1, s->gates[2 * units + j] + s->product[j] * (resets_last ? s->reset[j] : 1));
        s->hidden[j] = (1 - update) * candidate + update * s->hidden[j];
    }
}

static void step_rnn(const sequence *s) {
    add_product(s, s->hidden, 0, s->gates);
    for (size_t j = 0; j < s->units; j++) {
        s->hidden[j] = gate(s, 0, s->gates[j]);
    }
}

static sequence start_sequence(const layer *all, size_t task, size_t worker) {
    const miai_node *node = all->job->node;
    size_t units = all->units;
    size_t direction = task % all->directions;
    sequence s = {.attrs = node->attrs, .units = units, .has_extra = node->input_count > 4};
    s.weights = all->weights + direction * all->gates * units * units;
    s.hidden = memset(all->scratch + worker * SCRATCH_ROWS * units, 0, SCRATCH_ROWS * units * sizeof(double));
    s.cell = s.hidden + units;
    s.gates = s.cell + units;
    s.extra = s.gates + 4 * units;
    s.reset = s.extra + 3 * units;
    s.product = s.reset + units;
    for (size_t i = 0; i < miai_recurrent_states(node->op); i++) {
        size_t first = (i * all->batch * all->directions + task) * units;
        scalar_load_reals(s.hidden + i * units, reference_input(all->job, 3), (int64_t)first, 1, units);
    }
    if (s.has_extra) {
        int64_t width = node->inputs[4]->shape[1];
        scalar_load_reals(s.extra, reference_input(all->job, 4), (int64_t)direction * width, 1, (size_t)width);
    }
    return s;
}

static void run_sequence(void *user, size_t task, size_t worker) {
    const layer *all = user;
    const miai_node *node = all->job->node;
    size_t units = all->units;
    size_t rows = all->batch * all->directions;
    sequence s = start_sequence(all, task, worker);
    size_t length = scalar_length_at(reference_input(all->job, 1), task / all->directions, all->steps);
    bool is_reverse = miai_direction_is_reverse(node->attrs->direction, task % all->directions);
    for (size_t i = 0; i < length; i++) {
        size_t row = (is_reverse ? length - 1 - i : i) * rows + task;
        scalar_load_reals(s.gates, reference_input(all->job, 0), (int64_t)(row * all->gates * units), 1,
                          all->gates * units);
        (node->op == MIAI_OP_LSTM ? step_lstm : node->op == MIAI_OP_GRU ? step_gru : step_rnn)(&s);
        scalar_store_reals(all->job->output, node->dtype, row * units, s.hidden, units);
    }
    for (size_t i = 0; i < miai_recurrent_states(node->op); i++) {
        size_t row = (all->steps + i) * rows + task;
        scalar_store_reals(all->job->output, node->dtype, row * units, s.hidden + i * units, units);
    }
}

static size_t scratch_count(const miai_node *node, size_t workers) {
    return miai_node_count(node->inputs[2]) + workers * SCRATCH_ROWS * (size_t)node->shape[3];
}

size_t reference_recurrent_scratch_bytes(const miai_node *node) {
    return scratch_count(node, 1) * sizeof(double);
}

bool reference_recurrent(const reference_job *job) {
    const miai_node *node = job->node;
    if (job->reproducible && node->dtype == MIAI_F32) {
        return defined_recurrent(job);
    }
    size_t units = (size_t)node->shape[3];
    layer all = {.job = job, .steps = (size_t)node->inputs[0]->shape[0], .batch = (size_t)node->shape[1]};
    all.directions = (size_t)node->shape[2];
    all.units = units;
    all.gates = miai_recurrent_gates(node->op);
    size_t workers = job->host ? job->host->thread_count : 1;
    double *own = job->scratch ? NULL : calloc(scratch_count(node, workers), sizeof(double));
    all.weights = job->scratch ? job->scratch : own;
    if (!all.weights) {
        return false;
    }
    all.scratch = all.weights + miai_node_count(node->inputs[2]);
    for (size_t row = 0; row < all.directions * all.gates * units; row++) {
        size_t first = row / units * units * units + row % units;
        scalar_load_reals(all.weights + row * units, reference_input(job, 2), (int64_t)first, (int64_t)units, units);
    }
    memset(job->output, 0, miai_node_bytes(node));
    reference_for(job, all.batch * all.directions, run_sequence, &all);
    free(own);
    return true;
}
