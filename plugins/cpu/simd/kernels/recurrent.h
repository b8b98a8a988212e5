/* Template: the gates of LSTM, GRU and RNN, for one item of the batch at one step. They give the bits of the
 * lowering, so nothing is fused. */

static vec activate_rare(const cell_function *function, vec x) {
    switch (function->kind) {
    case MIAI_ACTIVATION_RELU:
        return vec_max(vec_zero(), x);
    case MIAI_ACTIVATION_AFFINE:
        return x * function->alpha + function->beta;
    case MIAI_ACTIVATION_LEAKY_RELU:
        return vec_if_less(x, vec_zero(), x * function->alpha, x);
    case MIAI_ACTIVATION_THRESHOLDED_RELU:
        return vec_if_less(vec_splat(function->alpha), x, x, vec_zero());
    case MIAI_ACTIVATION_SCALED_TANH:
        return vec_tanh(x * function->beta) * function->alpha;
    case MIAI_ACTIVATION_HARD_SIGMOID:
        return vec_min(vec_splat(1.0F), vec_max(vec_zero(), x * function->alpha + function->beta));
    case MIAI_ACTIVATION_ELU:
        return vec_if_less(x, vec_zero(), (vec_exp(x) - 1.0F) * function->alpha, x);
    case MIAI_ACTIVATION_SOFTSIGN:
        return x / (vec_abs(x) + 1.0F);
    default:
        return vec_softplus(x);
    }
}

INLINE vec activate(const cell_function *function, vec x) {
    if (function->kind == MIAI_ACTIVATION_SIGMOID) {
        return vec_sigmoid(x);
    }
    return function->kind == MIAI_ACTIVATION_TANH ? vec_tanh(x) : activate_rare(function, x);
}

INLINE vec cell_gate(const cell_row *row, size_t function, vec x) {
    vec clip = vec_splat(row->rules->clip);
    return activate(&row->rules->functions[function], vec_min(clip, vec_max(-clip, x)));
}

/* The helpers below take `count` units from unit `at`. */
INLINE vec projection_of(const cell_row *row, size_t gate, size_t at, size_t count) {
    return load_some(row->x + gate * row->rules->units + at, count, 0);
}

INLINE vec product_of(const cell_row *row, size_t gate, size_t at) {
    return vec_load(row->products + gate * row->product_stride + at);
}

INLINE vec gate_sum(const cell_row *row, size_t gate, size_t at, size_t count) {
    return projection_of(row, gate, at, count) + product_of(row, gate, at);
}

INLINE vec lstm_gate(const cell_row *row, size_t gate, vec cell, size_t at, size_t count) {
    vec sum = gate_sum(row, gate, at, count);
    if (row->extra) {
        sum += load_some(row->extra + gate * row->rules->units + at, count, 0) * cell;
    }
    return cell_gate(row, 0, sum);
}

INLINE vec lstm_units(const cell_row *row, size_t at, size_t count) {
    vec cell = load_some(row->cell + at, count, 0);
    vec input = lstm_gate(row, 0, cell, at, count);
    vec forget = row->rules->input_forget ? 1.0F - input : lstm_gate(row, 2, cell, at, count);
    cell = forget * cell + input * cell_gate(row, 1, gate_sum(row, 3, at, count));
    store_some(row->cell + at, count, cell);
    return lstm_gate(row, 1, cell, at, count) * activate(&row->rules->functions[2], cell);
}

INLINE vec gru_units(const cell_row *row, size_t at, size_t count) {
    vec past = product_of(row, 2, at);
    if (row->extra) {
        past += load_some(row->extra + at, count, 0);
    }
    if (row->rules->linear_before_reset) {
        past *= cell_gate(row, 0, gate_sum(row, 1, at, count));
    }
    vec candidate = cell_gate(row, 1, projection_of(row, 2, at, count) + past);
    vec update = cell_gate(row, 0, gate_sum(row, 0, at, count));
    return (1.0F - update) * candidate + update * load_some(row->hidden + at, count, 0);
}

INLINE vec reset_units(const cell_row *row, size_t at, size_t count) {
    return cell_gate(row, 0, gate_sum(row, 1, at, count)) * load_some(row->hidden + at, count, 0);
}

INLINE vec rnn_units(const cell_row *row, size_t at, size_t count) {
    return cell_gate(row, 0, gate_sum(row, 0, at, count));
}

#define DEFINE_CELL(name)                                                                                              \
    static void name##_cell(const cell_row *row) {                                                                     \
        for (size_t at = row->first; at < row->end; at += LANES) {                                                     \
            size_t count = smaller(LANES, row->end - at);                                                              \
            store_some(row->result + at, count, name##_units(row, at, count));                                         \
        }                                                                                                              \
    }

DEFINE_CELL(lstm)
DEFINE_CELL(gru)
DEFINE_CELL(reset)
DEFINE_CELL(rnn)
