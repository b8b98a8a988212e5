/* Attention and RotaryEmbedding, on tensors in the layout of heads.h. */
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/heads.h"
#include "core/formats/onnx/sizes.h"

#include <math.h>

#define UNBOUNDED (-1)

enum {
    QUERY,
    KEY,
    VALUE,
    MASK,
    PAST_KEY,
    PAST_VALUE,
    KEY_COUNTS
};

/* ---- Masks ---- */

static const miai_node *narrowed(graph *g, const miai_node *optional, const miai_node *condition) {
    return optional ? both(g, optional, condition) : condition;
}

/* From opset 24 on, a mask that ends early hides the remaining keys. */
static const miai_node *bias_of_mask(onnx_call *call, const miai_node *mask, const miai_node *k) {
    graph *g = call->g;
    if (mask->rank > 4) {
        return onnx_refuse(call, "the mask has more than 4 axes");
    }
    const miai_node *bias = mask->dtype == MIAI_BOOL ? hide_unless(g, mask, NULL) : as_type(g, mask, k->dtype);
    bias = insert_axes(g, bias, 0, 4 - mask->rank);
    if (call->opset < 24 || mask->rank == 0 || same_size(mask->shape[mask->rank - 1], k->shape[2])) {
        return bias;
    }
    const miai_node *missing = minus(g, size_of(g, k, 2), size_of(g, bias, 3));
    const miai_node *hidden = scalar_like(g, bias, -INFINITY);
    hidden = expand_to(g, hidden, NODES(shape_between(g, bias, 0, 3), missing));
    return build_concat(g, NODES(bias, hidden), 3);
}

static int64_t window_size(onnx_call *call, const char *name) {
    int64_t size = onnx_int(call, name, UNBOUNDED);
    if (size < UNBOUNDED) {
        onnx_refuse(call, "%s must be -1 or more, but is %lld", name, (long long)size);
    }
    return size < WIDEST_WINDOW ? size : WIDEST_WINDOW;
}

/* Which keys each query may see by their positions alone; NULL for all. */
static const miai_node *visible_keys(onnx_call *call, const attention *a) {
    graph *g = call->g;
    int64_t before = window_size(call, "left_window_size");
    int64_t after = window_size(call, "right_window_size");
    after = onnx_flag(call, "is_causal", false) ? 0 : after;
    const miai_node *counts = onnx_input(call, KEY_COUNTS);
    if (!counts && before == UNBOUNDED && after == UNBOUNDED) {
        return NULL;
    }
    const miai_node *keys = count_up(g, size_of(g, a->k, 2));
    const miai_node *queries = query_positions(g, size_of(g, a->q, 2));
    const miai_node *visible = NULL;
    if (counts) { /* the queries are the last tokens that count */
        counts = along_axis(g, counts, 0, 4);
        visible = build_binary(g, MIAI_OP_LESS, keys, counts);
        queries = plus(g, queries, minus(g, counts, size_of(g, a->q, 2)));
    } else if (onnx_input(call, PAST_KEY)) {
        queries = plus(g, queries, size_of(g, call->inputs[PAST_KEY], 2));
    }
    if (before != UNBOUNDED) {
        const miai_node *first = minus(g, queries, size_number(g, before));
        visible = narrowed(g, visible, build_binary(g, MIAI_OP_LESS_OR_EQUAL, first, keys));
    }
    if (after != UNBOUNDED) {
        const miai_node *last = plus(g, queries, size_number(g, after));
        visible = narrowed(g, visible, build_binary(g, MIAI_OP_LESS_OR_EQUAL, keys, last));
    }
    return visible && visible->rank < 4 ? insert_axes(g, visible, 0, 4 - visible->rank) : visible;
}

/* ---- Attention ---- */

static const miai_node *attend_and_show(onnx_call *call, const attention *a) {
    int64_t shown = onnx_int(call, "qk_matmul_output_mode", SHOW_MATMUL);
    if (shown < 0 || shown >= STAGE_COUNT) {
        return onnx_refuse(call, "qk_matmul_output_mode %lld is not supported", (long long)shown);
    }
    if (!onnx_wants_output(call, 3)) {
        return attend(call, a, NULL);
    }
    const miai_node *stages[STAGE_COUNT] = {0};
    const miai_node *y = attend(call, a, stages);
    call->outputs[3] = as_type(call->g, stages[shown], call->inputs[QUERY]->dtype);
    return y;
}

/* The past and the new keys or values, which are also the output at the same position. */
static const miai_node *with_past(onnx_call *call, size_t position, size_t past_position) {
    const miai_node *present = split_heads(call, call->inputs[position], position, "kv_num_heads");
    if (onnx_input(call, past_position)) {
        present = build_concat(call->g, NODES(call->inputs[past_position], present), 2);
    }
    if (onnx_wants_output(call, position)) {
        call->outputs[position] = present;
    }
    return as_single(call->g, present);
}

static void convert_attention(onnx_call *call) {
    graph *g = call->g;
    bool has_past = onnx_input(call, PAST_KEY) != NULL;
    if (has_past != (onnx_input(call, PAST_VALUE) != NULL) || (has_past && onnx_input(call, KEY_COUNTS))) {
        onnx_refuse(call, "past_key and past_value must come together, and without nonpad_kv_seqlen");
    }
    onnx_ignore_attr(call, "softmax_precision"); /* all is computed in f32, or f64 */
    attention a = {.has_scale = onnx_has_attr(call, "scale"),
                   .scale = onnx_real(call, "scale", 0),
                   .softcap = onnx_real(call, "softcap", 0)};
    if (a.softcap < 0) {
        onnx_refuse(call, "softcap must not be negative");
    }
    a.q = as_single(g, split_heads(call, call->inputs[QUERY], QUERY, "q_num_heads"));
    a.k = with_past(call, KEY, PAST_KEY);
    a.v = with_past(call, VALUE, PAST_VALUE);
    if (!a.q || !a.k || !a.v) {
        return;
    }
    a.bias = onnx_input(call, MASK) ? bias_of_mask(call, call->inputs[MASK], a.k) : NULL;
    const miai_node *visible = visible_keys(call, &a);
    a.bias = visible ? hide_unless(g, visible, a.bias) : a.bias;
    a.bias = a.bias ? as_type(g, a.bias, a.q->dtype) : NULL;
    const miai_node *y = attend_and_show(call, &a);
    call->outputs[0] = as_type(g, call->inputs[QUERY]->rank == 3 ? join_heads(g, y) : y, call->inputs[QUERY]->dtype);
}

/* ---- RotaryEmbedding ---- */

static void convert_rotary(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = split_heads(call, call->inputs[0], 0, "num_heads");
    const miai_node *tables[] = {call->inputs[1], call->inputs[2]};
    if (onnx_input(call, 3)) {
        look_up_angles(call, tables, call->inputs[3]);
    }
    int64_t turned = onnx_int(call, "rotary_embedding_dim", 0);
    const miai_node *y = rotate_heads(call, x, tables, turned, onnx_flag(call, "interleaved", false));
    call->outputs[0] = call->inputs[0]->rank == 3 ? join_heads(g, y) : y;
}

const onnx_op onnx_attention_ops[] = {
    {"Attention", 23, 3, 6, convert_attention, 0, false},
    {"Attention", 24, 3, 7, convert_attention, 0, false},
    {"RotaryEmbedding", 23, 3, 4, convert_rotary, 0, false},
    {0},
};
