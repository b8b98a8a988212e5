/* LinearAttention, as in DeltaNet and its relatives: a loop over the tokens, which carries a matrix for each head. */
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/loop.h"
#include "core/formats/onnx/sizes.h"

#include <math.h>

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_STATE,
    DECAY,
    BETA
};

/* An update rule is a sum of these. */
enum {
    GATED = 1,
    DELTA = 2
};

/* Each operand is [batch, tokens, heads of the state, rows, columns], or broadcasts to that. */
typedef struct recurrence {
    const miai_node *q; /* a row for each query head that reads this state */
    const miai_node *k;
    const miai_node *v;
    const miai_node *gates; /* a column, or NULL */
    const miai_node *rates; /* or NULL */
    bool keeps_states;
} recurrence;

static void build_token(onnx_call *call, iteration *step, void *user) {
    graph *g = call->g;
    const recurrence *r = user;
    const miai_node *state = step->carried[0].node;
    const miai_node *k = build_gather(g, r->k, step->index, 1);
    const miai_node *update = build_gather(g, r->v, step->index, 1);
    state = r->gates ? times(g, state, build_gather(g, r->gates, step->index, 1)) : state;
    if (r->rates) {
        update = minus(g, update, build_binary(g, MIAI_OP_MATMUL, k, state));
        update = times(g, update, build_gather(g, r->rates, step->index, 1));
    }
    state = plus(g, state, times(g, build_transpose(g, k, INTS(0, 1, 3, 2)), update));
    const miai_node *y = build_binary(g, MIAI_OP_MATMUL, build_gather(g, r->q, step->index, 1), state);
    step->results[0].node = state;
    step->results[1].node = insert_axes(g, y, 0, 1);
    if (r->keeps_states) {
        step->results[2].node = insert_axes(g, state, 0, 1);
    }
}

/* An input's last axis as [heads, rows, columns]. Of fewer heads than `heads`, each is repeated. */
static const miai_node *by_head(onnx_call *call, size_t position, int64_t heads, int64_t rows, int64_t columns) {
    graph *g = call->g;
    const miai_node *x = call->inputs[position];
    int64_t own = x->shape[2] / (rows * columns);
    if (own < 1 || own * rows * columns != x->shape[2] || heads % own != 0) {
        return onnx_refuse(call, "the width of input %zu does not fit the numbers of heads", position);
    }
    const miai_node *tokens = shape_between(g, call->inputs[QUERY], 0, 2);
    x = reshape_to(g, as_single(g, x), NODES(tokens, build_ints(g, INTS(own, rows, columns))));
    const miai_node *sources =
        build_with_scalar(g, MIAI_OP_DIV, count_up(g, size_number(g, heads)), (double)heads / (double)own);
    return own == heads ? x : build_gather(g, x, sources, 2);
}

static bool check_operands(onnx_call *call) {
    int rule = onnx_choice(call, "update_rule", (const char *const[]){"linear", "gated", "delta", "gated_delta", NULL},
                           GATED | DELTA);
    if (!onnx_input(call, DECAY) != !(rule & GATED) || !onnx_input(call, BETA) != !(rule & DELTA)) {
        onnx_refuse(call, "decay is for the gated rules and beta for the delta rules, and those rules need them");
    }
    for (size_t i = 0; i < call->input_count; i++) {
        const miai_node *x = call->inputs[i];
        if (x && i != PAST_STATE && (x->rank != 3 || !dim_is_number(x->shape[2]) || x->shape[2] == 0)) {
            onnx_refuse(call, "input %zu must have rank 3, and a fixed width", i);
        }
    }
    if (onnx_int(call, "state_window", 0) != 0) {
        onnx_refuse(call, "state_window is not supported");
    }
    onnx_ignore_attr(call, "chunk_size");
    return !onnx_failed(call);
}

static const miai_node *first_state(onnx_call *call, const recurrence *r) {
    graph *g = call->g;
    const miai_node *shape =
        shape_join(g, NODES(size_of(g, r->v, 0), size_of(g, r->v, 2), size_of(g, r->k, 4), size_of(g, r->v, 4)));
    const miai_node *past = onnx_input(call, PAST_STATE);
    return past ? reshape_to(g, as_type(g, past, r->v->dtype), NODES(shape))
                : expand_to(g, scalar_like(g, r->v, 0), NODES(shape));
}

static void run_recurrence(onnx_call *call, recurrence *r) {
    graph *g = call->g;
    onnx_value initial = {.node = first_state(call, r)};
    onnx_value results[3] = {0};
    loop_recipe recipe = {.trips = size_of(g, r->q, 1),
                          .initial = &initial,
                          .carried_count = 1,
                          .scanned_count = r->keeps_states ? 2 : 1,
                          .build_body = build_token,
                          .user = r};
    if (onnx_failed(call)) {
        return;
    }
    onnx_build_loop(call, &recipe, results);
    miai_dtype dtype = call->inputs[QUERY]->dtype;
    miai_dtype state_type = onnx_input(call, PAST_STATE) ? call->inputs[PAST_STATE]->dtype : dtype;
    const miai_node *width = times(g, size_product(g, r->q, 2, 4), size_of(g, r->v, 4));
    const miai_node *y = reshape_to(g, results[1].node, NODES(recipe.trips, size_of(g, r->q, 0), width));
    call->outputs[0] = as_type(g, build_transpose(g, y, INTS(1, 0, 2)), dtype);
    if (onnx_wants_output(call, 1)) {
        call->outputs[1] = as_type(g, results[0].node, state_type);
    }
    if (r->keeps_states) {
        const miai_node *states = reshape_to(g, results[2].node, NODES(recipe.trips, shape_of(g, initial.node)));
        call->outputs[2] = as_type(g, build_transpose(g, states, INTS(1, 0, 2, 3, 4)), state_type);
    }
}

static void convert_linear_attention(onnx_call *call) {
    graph *g = call->g;
    int64_t query_heads = onnx_int(call, "q_num_heads", 0);
    int64_t key_heads = onnx_int(call, "kv_num_heads", 0);
    int64_t heads = onnx_int(call, "v_num_heads", 0) ? onnx_int(call, "v_num_heads", 0) : key_heads;
    double scale = onnx_real(call, "scale", 0);
    if (!check_operands(call)) {
        return;
    }
    int64_t key_size = query_heads > 0 ? call->inputs[QUERY]->shape[2] / query_heads : 0;
    int64_t value_size = heads > 0 ? call->inputs[VALUE]->shape[2] / heads : 0;
    if (key_size == 0 || value_size == 0 || key_size * query_heads != call->inputs[QUERY]->shape[2] ||
        (query_heads > heads && query_heads % heads != 0)) {
        onnx_refuse(call, "the numbers of heads must be positive, and divide the widths and each other");
        return;
    }
    recurrence r = {.keeps_states = onnx_wants_output(call, 2)};
    r.q = by_head(call, QUERY, heads, query_heads > heads ? query_heads / heads : 1, key_size);
    r.q = scaled_by(g, r.q, scale != 0 ? scale : 1 / sqrt((double)key_size));
    r.k = by_head(call, KEY, heads, 1, key_size);
    r.v = by_head(call, VALUE, heads, 1, value_size);
    if (onnx_input(call, DECAY)) {
        int64_t rows = call->inputs[DECAY]->shape[2] == heads ? 1 : key_size;
        r.gates = build_unary(g, MIAI_OP_EXP, by_head(call, DECAY, heads, rows, 1));
    }
    r.rates = onnx_input(call, BETA) ? by_head(call, BETA, heads, 1, 1) : NULL;
    if (!onnx_failed(call)) {
        run_recurrence(call, &r);
    }
}

/* ONNX Runtime had these two before ONNX. */
static void convert_causal_conv(onnx_call *call) {
    if (onnx_int(call, "ndim", 1) != 1 || onnx_int(call, "channels_last", 0) || onnx_int(call, "state_window", 0)) {
        onnx_refuse(call, "only ndim=1 is supported, without channels_last or state_window");
    }
    onnx_convert_as(call, "CausalConvWithState", 29, call->inputs, call->input_count);
}

const onnx_op onnx_microsoft_linear_attention_ops[] = {
    {"LinearAttention", 1, 3, 6, convert_linear_attention, 0, false},
    {"CausalConvWithState", 1, 2, 4, convert_causal_conv, 0, false},
    {0},
};

const onnx_op onnx_linear_attention_ops[] = {{"LinearAttention", 27, 3, 6, convert_linear_attention, 0, false}, {0}};
