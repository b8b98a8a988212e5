#include "cpu/reference/defined/recurrent.h"

#include "common/math/scalar.h"
#include "cpu/reference/defined/dot.h"

#include <stdlib.h>
#include <string.h>

#define SCRATCH_ROWS 5 /* of `units` floats: the products of four gates, and the state after a reset gate */

typedef struct layer {
    const reference_job *job;
    size_t steps, rows, directions, units, gates;
    float *weights; /* [directions][inputs][gates][units] */
    float *scratch;
} layer;

/* One item of the batch, in one direction. */
typedef struct sequence {
    const miai_attrs *attrs;
    size_t units, gates;
    const float *weights;
    const float *extra; /* the peepholes or the bias; may be NULL */
    const float *x;     /* of this step */
    float *hidden, *cell;
    float *products, *reset;
} sequence;

static float activate(const miai_activation *function, float x) {
    float alpha = (float)function->alpha;
    float beta = (float)function->beta;
    switch ((miai_activation_kind)function->kind) {
    case MIAI_ACTIVATION_SIGMOID:
        return vec_sigmoid(x);
    case MIAI_ACTIVATION_TANH:
        return vec_tanh(x);
    case MIAI_ACTIVATION_RELU:
        return vec_max(0, x);
    case MIAI_ACTIVATION_AFFINE:
        return alpha * x + beta;
    case MIAI_ACTIVATION_LEAKY_RELU:
        return x < 0 ? alpha * x : x;
    case MIAI_ACTIVATION_THRESHOLDED_RELU:
        return x > alpha ? x : 0;
    case MIAI_ACTIVATION_SCALED_TANH:
        return alpha * vec_tanh(beta * x);
    case MIAI_ACTIVATION_HARD_SIGMOID:
        return vec_min(1, vec_max(0, alpha * x + beta));
    case MIAI_ACTIVATION_ELU:
        return x < 0 ? alpha * (vec_exp(x) - 1) : x;
    case MIAI_ACTIVATION_SOFTSIGN:
        return x / (1 + vec_abs(x));
    default:
        return vec_softplus(x);
    }
}

static float gate(const sequence *s, size_t function, float x) {
    float clip = s->attrs->clip > 0 ? (float)s->attrs->clip : INFINITY;
    return activate(&s->attrs->activations[function], vec_min(clip, vec_max(-clip, x)));
}

static void multiply(const sequence *s, const float *state, size_t first_gate, size_t gate_count) {
    defined_gemm(&(defined_product){.left = state,
                                    .right = s->weights + first_gate * s->units,
                                    .result = s->products + first_gate * s->units,
                                    .right_stride = s->gates * s->units,
                                    .rows = 1,
                                    .terms = s->units,
                                    .columns = gate_count * s->units});
}

static float gate_sum(const sequence *s, size_t gate_index, size_t unit) {
    return s->x[gate_index * s->units + unit] + s->products[gate_index * s->units + unit];
}

static float lstm_gate(const sequence *s, size_t gate_index, size_t unit) {
    float sum = gate_sum(s, gate_index, unit);
    return gate(s, 0, s->extra ? sum + s->extra[gate_index * s->units + unit] * s->cell[unit] : sum);
}

static void step_lstm(const sequence *s) {
    multiply(s, s->hidden, 0, 4);
    for (size_t j = 0; j < s->units; j++) {
        float input = lstm_gate(s, 0, j);
        float forget = s->attrs->input_forget ? 1 - input : lstm_gate(s, 2, j);
        s->cell[j] = forget * s->cell[j] + input * gate(s, 1, gate_sum(s, 3, j));
        s->hidden[j] = lstm_gate(s, 1, j) * activate(&s->attrs->activations[2], s->cell[j]);
    }
}

static void step_gru(const sequence *s) {
    bool resets_last = s->attrs->linear_before_reset;
    multiply(s, s->hidden, 0, 2);
    for (size_t j = 0; j < s->units; j++) {
        s->reset[j] = gate(s, 0, gate_sum(s, 1, j)) * (resets_last ? 1 : s->hidden[j]);
    }
    multiply(s, resets_last ? s->hidden : s->reset, 2, 1);
    for (size_t j = 0; j < s->units; j++) {
        float past = (s->products[2 * s->units + j] + (s->extra ? s->extra[j] : 0)) * (resets_last ? s->reset[j] : 1);
        float candidate = gate(s, 1, s->x[2 * s->units + j] + past);
        float update = gate(s, 0, gate_sum(s, 0, j));
        s->hidden[j] = (1 - update) * candidate + update * s->hidden[j];
    }
}

static void step_rnn(const sequence *s) {
    multiply(s, s->hidden, 0, 1);
    for (size_t j = 0; j < s->units; j++) {
        s->hidden[j] = gate(s, 0, gate_sum(s, 0, j));
    }
}

/* The state lives in the last rows of the result. */
static void run_sequence(void *user, size_t task, size_t worker) {
    const layer *all = user;
    const reference_job *job = all->job;
    const miai_node *node = job->node;
    size_t units = all->units;
    size_t direction = task % all->directions;
    float *result = job->output;
    sequence s = {.attrs = node->attrs, .units = units, .gates = all->gates};
    s.weights = all->weights + direction * all->gates * units * units;
    if (node->input_count > 4) {
        s.extra = (const float *)job->inputs[4] + direction * (size_t)node->inputs[4]->shape[1];
    }
    s.hidden = result + (all->steps * all->rows + task) * units;
    s.cell = node->op == MIAI_OP_LSTM ? s.hidden + all->rows * units : NULL;
    s.products = all->scratch + worker * SCRATCH_ROWS * units;
    s.reset = s.products + 4 * units;
    size_t length = scalar_length_at(reference_input(job, 1), task / all->directions, all->steps);
    bool is_reverse = miai_direction_is_reverse(node->attrs->direction, direction);
    for (size_t i = 0; i < length; i++) {
        size_t row = (is_reverse ? length - 1 - i : i) * all->rows + task;
        s.x = (const float *)job->inputs[0] + row * all->gates * units;
        (node->op == MIAI_OP_LSTM ? step_lstm : node->op == MIAI_OP_GRU ? step_gru : step_rnn)(&s);
        memcpy(result + row * units, s.hidden, units * sizeof(float));
    }
}

static void transpose_weights(const layer *all) {
    const float *given = all->job->inputs[2];
    size_t columns = all->gates * all->units;
    for (size_t row = 0; row < all->directions * all->units; row++) {
        for (size_t column = 0; column < columns; column++) {
            all->weights[row * columns + column] =
                given[(row / all->units * columns + column) * all->units + row % all->units];
        }
    }
}

bool defined_recurrent(const reference_job *job) {
    const miai_node *node = job->node;
    layer all = {.job = job, .steps = (size_t)node->inputs[0]->shape[0], .gates = miai_recurrent_gates(node->op)};
    all.directions = (size_t)node->shape[2];
    all.rows = (size_t)node->shape[1] * all.directions;
    all.units = (size_t)node->shape[3];
    size_t weight_count = miai_node_count(node->inputs[2]);
    size_t workers = job->host ? job->host->thread_count : 1;
    all.weights = calloc(weight_count + workers * SCRATCH_ROWS * all.units, sizeof(float));
    if (!all.weights) {
        return false;
    }
    all.scratch = all.weights + weight_count;
    transpose_weights(&all);
    size_t step_bytes = all.steps * all.rows * all.units * sizeof(float);
    memset(job->output, 0, step_bytes);
    memcpy((char *)job->output + step_bytes, job->inputs[3], miai_node_bytes(node->inputs[3]));
    reference_for(job, all.rows, run_sequence, &all);
    free(all.weights);
    return true;
}
