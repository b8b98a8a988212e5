/* Attention and RotaryEmbedding. Tensors here are [batch, heads, tokens, depth]. Planning removes the transposes into
 * and out of that layout where they cancel. */
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/sizes.h"

#include <math.h>

#define UNBOUNDED (-1)
#define WIDEST_WINDOW ((int64_t)1 << 40) /* wider than any sequence, and far from overflow */

enum {
    QUERY,
    KEY,
    VALUE,
    MASK,
    PAST_KEY,
    PAST_VALUE,
    KEY_COUNTS
};

/* The stages that the fourth output can show. */
enum {
    SHOW_MATMUL,
    SHOW_CAPPED,
    SHOW_BIASED,
    SHOW_WEIGHTS,
    STAGE_COUNT
};

typedef struct attention {
    const miai_node *q;
    const miai_node *k;
    const miai_node *v;
    const miai_node *bias; /* of rank 4, or NULL */
    double softcap;
} attention;

static const miai_node *swap_heads_and_tokens(graph *g, const miai_node *x) {
    return build_transpose(g, x, INTS(0, 2, 1, 3));
}

/* An input of rank 3 is [batch, tokens, heads * depth], and an attribute counts its heads. */
static const miai_node *by_heads(onnx_call *call, size_t position, const char *count_name) {
    graph *g = call->g;
    const miai_node *x = call->inputs[position];
    int64_t heads = onnx_int(call, count_name, 0);
    if (x->rank == 4) {
        return x;
    }
    if (x->rank != 3) {
        return onnx_refuse(call, "input %zu must have rank 3 or 4", position);
    }
    if (heads < 1 || heads > INT32_MAX || (dim_is_number(x->shape[2]) && x->shape[2] % heads != 0)) {
        return onnx_refuse(call, "%s must divide the width of input %zu, but is %lld", count_name, position,
                           (long long)heads);
    }
    const miai_node *count = size_number(g, heads);
    const miai_node *depth = over(g, size_of(g, x, 2), count);
    return swap_heads_and_tokens(g, reshape_to(g, x, NODES(shape_between(g, x, 0, 2), count, depth)));
}

static const miai_node *join_heads(graph *g, const miai_node *x) {
    x = swap_heads_and_tokens(g, x);
    return reshape_to(g, x, NODES(shape_between(g, x, 0, 2), size_product(g, x, 2, 4)));
}

static const miai_node *split_heads_like(graph *g, const miai_node *joined, const miai_node *like,
                                         const miai_node *depth) {
    const miai_node *sizes[] = {size_of(g, like, 0), size_of(g, like, 2), size_of(g, like, 1), depth};
    return swap_heads_and_tokens(g, reshape_to(g, joined, sizes, 4));
}

/* The number of heads of x, which is symbolic unless it is fixed. A count that is fixed only as long as the labels of
 * the inputs agree is taken as fixed, for the sake of the fused ops, and a run is held to it. */
static int64_t count_heads(onnx_call *call, const miai_node *x) {
    graph *g = call->g;
    int64_t heads = dim_as_labelled(&g->dims, x->shape[1]);
    if (dim_is_number(heads) && heads != x->shape[1]) {
        onnx_require(call, build_with_scalar(g, MIAI_OP_EQUAL, size_of(g, x, 1), (double)heads),
                     "the number of heads must be what the inputs give when their dimensions of one name agree");
    }
    return heads;
}

/* ---- Masks ---- */

static const miai_node *narrowed(graph *g, const miai_node *optional, const miai_node *condition) {
    return optional ? both(g, optional, condition) : condition;
}

static const miai_node *hide_unless(graph *g, const miai_node *visible, const miai_node *bias) {
    bias = bias ? bias : build_scalar(g, MIAI_F32, 0);
    return build_where(g, visible, bias, build_scalar(g, MIAI_F32, -INFINITY));
}

/* From opset 24 on, a mask that ends early hides the remaining keys. */
static const miai_node *bias_of_mask(onnx_call *call, const miai_node *mask, const miai_node *k) {
    graph *g = call->g;
    if (mask->rank > 4) {
        return onnx_refuse(call, "the mask has more than 4 axes");
    }
    const miai_node *bias = mask->dtype == MIAI_BOOL ? hide_unless(g, mask, NULL) : as_type(g, mask, MIAI_F32);
    bias = insert_axes(g, bias, 0, 4 - mask->rank);
    if (call->opset < 24 || mask->rank == 0 || same_size(mask->shape[mask->rank - 1], k->shape[2])) {
        return bias;
    }
    const miai_node *missing = minus(g, size_of(g, k, 2), size_of(g, bias, 3));
    const miai_node *hidden = build_scalar(g, MIAI_F32, -INFINITY);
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
    const miai_node *keys = along_axis(g, count_up(g, size_of(g, a->k, 2)), 3, 4);
    const miai_node *queries = along_axis(g, count_up(g, size_of(g, a->q, 2)), 2, 4);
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

static const miai_node *attend_fused(graph *g, const attention *a, const miai_attrs *attrs) {
    const miai_node *operands[] = {join_heads(g, a->q), join_heads(g, a->k), join_heads(g, a->v), a->bias};
    const miai_node *y = graph_add(g, MIAI_OP_ATTENTION, operands, a->bias ? 4 : 3, attrs);
    return split_heads_like(g, y, a->q, size_of(g, a->v, 3));
}

/* A MatMul for grouped-query attention: the left heads that share a right head are stacked into one matrix. */
static const miai_node *grouped_matmul(graph *g, const miai_node *left, const miai_node *right) {
    const miai_node *groups = size_of(g, right, 1);
    const miai_node *members = over(g, size_of(g, left, 1), groups);
    const miai_node *rows = times(g, members, size_of(g, left, 2));
    const miai_node *stacked = reshape_to(g, left, NODES(size_of(g, left, 0), groups, rows, size_of(g, left, 3)));
    const miai_node *product = build_binary(g, MIAI_OP_MATMUL, stacked, right);
    return reshape_to(g, product, NODES(shape_between(g, left, 0, 3), size_of(g, right, 3)));
}

static const miai_node *attend_in_stages(onnx_call *call, const attention *a, const miai_node **stages) {
    graph *g = call->g;
    const miai_node *scores = grouped_matmul(g, a->q, build_transpose(g, a->k, INTS(0, 1, 3, 2)));
    if (onnx_has_attr(call, "scale")) {
        scores = scaled_by(g, scores, onnx_real(call, "scale", 1));
    } else {
        scores = over(g, scores, build_unary(g, MIAI_OP_SQRT, build_cast(g, size_of(g, a->q, 3), MIAI_F32)));
    }
    stages[SHOW_MATMUL] = scores;
    if (a->softcap != 0) {
        scores = build_unary(g, MIAI_OP_TANH, build_with_scalar(g, MIAI_OP_DIV, scores, a->softcap));
        scores = scaled_by(g, scores, a->softcap);
    }
    stages[SHOW_CAPPED] = scores;
    stages[SHOW_BIASED] = a->bias ? plus(g, scores, fitting(call, a->bias, scores, "mask")) : scores;
    const miai_node *weights = softmax_along(g, stages[SHOW_BIASED], 3);
    if (a->bias) {
        const miai_node *top = build_reduce(g, MIAI_OP_REDUCE_MAX, a->bias, INTS(3), true);
        const miai_node *sees_nothing = build_with_scalar(g, MIAI_OP_EQUAL, top, -INFINITY);
        weights = build_where(g, sees_nothing, scalar_like(g, weights, 0), weights);
    }
    stages[SHOW_WEIGHTS] = weights;
    return grouped_matmul(g, weights, a->v);
}

static const miai_node *attend(onnx_call *call, const attention *a) {
    int64_t shown = onnx_int(call, "qk_matmul_output_mode", SHOW_MATMUL);
    if (shown < 0 || shown >= STAGE_COUNT) {
        return onnx_refuse(call, "qk_matmul_output_mode %lld is not supported", (long long)shown);
    }
    double scale = onnx_real(call, "scale", 0);
    bool scale_fits = scale != 0 || !onnx_has_attr(call, "scale"); /* to the op, 0 means the default */
    if (scale_fits && a->softcap == 0 && !onnx_wants_output(call, 3)) {
        miai_attrs attrs = {.q_num_heads = count_heads(call, a->q), .scale = scale};
        attrs.kv_num_heads = count_heads(call, a->k);
        if (dim_is_number(attrs.q_num_heads) && dim_is_number(attrs.kv_num_heads)) {
            return attend_fused(call->g, a, &attrs);
        }
    }
    const miai_node *stages[STAGE_COUNT];
    const miai_node *y = attend_in_stages(call, a, stages);
    if (onnx_wants_output(call, 3)) {
        call->outputs[3] = as_type(call->g, stages[shown], call->inputs[QUERY]->dtype);
    }
    return y;
}

/* The past and the new keys or values, which are also the output at the same position. */
static const miai_node *with_past(onnx_call *call, size_t position, size_t past_position) {
    const miai_node *present = by_heads(call, position, "kv_num_heads");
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
    onnx_ignore_attr(call, "softmax_precision"); /* all is computed in f32 */
    attention a = {.softcap = onnx_real(call, "softcap", 0)};
    if (a.softcap < 0) {
        onnx_refuse(call, "softcap must not be negative");
    }
    a.q = as_single(g, by_heads(call, QUERY, "q_num_heads"));
    a.k = with_past(call, KEY, PAST_KEY);
    a.v = with_past(call, VALUE, PAST_VALUE);
    if (!a.q || !a.k || !a.v) {
        return;
    }
    a.bias = onnx_input(call, MASK) ? bias_of_mask(call, call->inputs[MASK], a.k) : NULL;
    const miai_node *visible = visible_keys(call, &a);
    a.bias = visible ? hide_unless(g, visible, a.bias) : a.bias;
    const miai_node *y = attend(call, &a);
    call->outputs[0] = as_type(g, call->inputs[QUERY]->rank == 3 ? join_heads(g, y) : y, call->inputs[QUERY]->dtype);
}

/* ---- RotaryEmbedding ---- */

static void require_positions_in_table(onnx_call *call, const miai_node *positions) {
    graph *g = call->g;
    if (call->inputs[1]->rank != 2 || call->inputs[2]->rank != 2) {
        onnx_refuse(call, "with position_ids, the tables must have rank 2");
        return;
    }
    const miai_node *rows = size_of(g, call->inputs[1], 0);
    rows = build_binary(g, MIAI_OP_MIN, rows, size_of(g, call->inputs[2], 0));
    const miai_node *from_start = build_with_scalar(g, MIAI_OP_GREATER_OR_EQUAL, positions, 0);
    onnx_require(call, both(g, from_start, build_binary(g, MIAI_OP_LESS, positions, rows)),
                 "a position is outside the tables");
}

/* miai's op needs a fixed number of heads. Without one, each head counts as further tokens. */
static const miai_node *rotate(onnx_call *call, const miai_node *x, const miai_node *const *tables, bool interleaved) {
    graph *g = call->g;
    if (!x) {
        return NULL;
    }
    miai_attrs attrs = {.num_heads = count_heads(call, x), .interleaved = interleaved};
    const miai_node *operands[] = {NULL, tables[0], tables[1]};
    if (dim_is_number(attrs.num_heads)) {
        operands[0] = join_heads(g, x);
        return split_heads_like(g, graph_add(g, MIAI_OP_ROTARY_EMBEDDING, operands, 3, &attrs), x, size_of(g, x, 3));
    }
    for (size_t i = 0; i < 3; i++) {
        const miai_node *part = i == 0 ? x : insert_axes(g, operands[i], 1, 1);
        part = expand_to(g, part, NODES(shape_between(g, x, 1, 3), size_number(g, 1)));
        operands[i] = reshape_to(g, part, NODES(size_of(g, part, 0), size_product(g, x, 1, 3), size_of(g, part, 3)));
    }
    attrs.num_heads = 1;
    return reshape_to(g, graph_add(g, MIAI_OP_ROTARY_EMBEDDING, operands, 3, &attrs), NODES(shape_of(g, x)));
}

static void convert_rotary(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = by_heads(call, 0, "num_heads");
    const miai_node *tables[] = {call->inputs[1], call->inputs[2]};
    if (onnx_input(call, 3)) {
        const miai_node *positions = as_type(g, call->inputs[3], MIAI_I64);
        require_positions_in_table(call, positions);
        tables[0] = build_gather(g, tables[0], positions, 0);
        tables[1] = build_gather(g, tables[1], positions, 0);
    }
    int64_t turned = onnx_int(call, "rotary_embedding_dim", 0);
    if (turned < 0 || (tables[0] && tables[0]->rank != 3) || (tables[1] && tables[1]->rank != 3)) {
        onnx_refuse(call, "it needs angles for each sample and token, and a rotary_embedding_dim of 0 or more");
        return;
    }
    const miai_node *y = turned ? build_slice(g, x, 3, 0, turned, 1) : x;
    y = rotate(call, y, tables, onnx_flag(call, "interleaved", false));
    if (turned) {
        y = build_concat(g, NODES(y, build_slice(g, x, 3, turned, INT64_MAX, 1)), 3);
    }
    call->outputs[0] = call->inputs[0]->rank == 3 ? join_heads(g, y) : y;
}

const onnx_op onnx_attention_ops[] = {
    {"Attention", 23, 3, 6, convert_attention, 0, false},
    {"Attention", 24, 3, 7, convert_attention, 0, false},
    {"RotaryEmbedding", 23, 3, 4, convert_rotary, 0, false},
    {0},
};
