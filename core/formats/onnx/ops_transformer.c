/* The attention ops of com.microsoft, on tensors in the layout of heads.h. */
#include "core/formats/onnx/ops_transformer.h"

#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/heads.h"
#include "core/formats/onnx/sizes.h"
#include "plugins/common/math64.h"

#include <math.h>

#define DEFAULT_MASK_FILTER (-10000.0)

static bool has_rank(onnx_call *call, const miai_node *x, int rank, const char *name) {
    return x && (x->rank == rank || onnx_refuse(call, "%s must have rank %d", name, rank));
}

static const miai_node *optional_single(onnx_call *call, size_t position) {
    return onnx_input(call, position) ? as_single(call->g, call->inputs[position]) : NULL;
}

static const miai_node *integers(onnx_call *call, const miai_node *x, const char *name) {
    return miai_dtype_is_integer(x->dtype) ? as_type(call->g, x, MIAI_I64)
                                           : onnx_refuse(call, "%s must hold integers", name);
}

static const miai_node *less(graph *g, const miai_node *left, const miai_node *right) {
    return build_binary(g, MIAI_OP_LESS, left, right);
}

static const miai_node *at_most(graph *g, const miai_node *left, const miai_node *right) {
    return build_binary(g, MIAI_OP_LESS_OR_EQUAL, left, right);
}

static const miai_node *first_of(graph *g, const miai_node *x, int axis, const miai_node *count) {
    return slice_between(g, x, axis, size_number(g, 0), count);
}

static void give_output(onnx_call *call, size_t position, const miai_node *x, miai_dtype dtype) {
    if (onnx_wants_output(call, position)) {
        call->outputs[position] = as_type(call->g, x, dtype);
    }
}

/* Here a scale of 0 means the default. */
static attention new_attention(onnx_call *call) {
    double scale = onnx_real(call, "scale", 0);
    return (attention){.has_scale = scale != 0, .scale = scale};
}

/* ---- Caches with room to spare ---- */

/* Rows of the past, the fresh tokens and a row of zeros, joined: for each sample, the first `kept` of the past, then
 * the fresh ones, then zeros up to `length`. Little of this is left to the run, as only `kept` is not a size. */
static const miai_node *rows_of_present(onnx_call *call, const miai_node *fresh, const miai_node *old_count,
                                        const miai_node *kept, const miai_node *length) {
    graph *g = call->g;
    const miai_node *one = size_number(g, 1);
    const miai_node *new_count = size_of(g, fresh, 2);
    const miai_node *room = build_binary(g, MIAI_OP_MIN, old_count, minus(g, length, new_count));
    onnx_require(call, at_most(g, kept, room), "the sequence lengths do not fit the cache");
    const miai_node *zero_row = plus(g, old_count, new_count);
    const miai_node *matrices = count_up(g, size_product(g, fresh, 0, 2));
    const miai_node *start =
        times(g, reshape_to(g, matrices, NODES(shape_between(g, fresh, 0, 2), one)), plus(g, zero_row, one));
    const miai_node *place = count_up(g, length);
    const miai_node *old_row = plus(g, start, place);
    const miai_node *new_row = minus(g, plus(g, old_row, old_count), kept);
    return build_where(g, less(g, place, kept), old_row,
                       build_binary(g, MIAI_OP_MIN, new_row, plus(g, start, zero_row)));
}

/* Fills `present` with the keys and the values. `kept` is a scalar or [batch, 1, 1], and is not negative. Tokens are
 * gathered as whole rows, which costs no more than a copy. */
static void append_to_cache(onnx_call *call, const attention *a, const miai_node *const past[2], const miai_node *kept,
                            const miai_node *length, const miai_node *present[2]) {
    graph *g = call->g;
    const miai_node *fresh[] = {a->k, a->v};
    const miai_node *old_count = past[0] ? size_of(g, past[0], 2) : size_number(g, 0);
    const miai_node *picks = rows_of_present(call, a->k, old_count, kept, length);
    const miai_node *rows[2];
    for (size_t i = 0; i < 2; i++) {
        const miai_node *depth = size_of(g, fresh[i], 3);
        const miai_node *zeros = expand_to(g, scalar_like(g, fresh[i], 0),
                                           NODES(shape_between(g, fresh[i], 0, 2), size_number(g, 1), depth));
        rows[i] =
            past[i] ? build_concat(g, NODES(past[i], fresh[i], zeros), 2) : build_concat(g, NODES(fresh[i], zeros), 2);
        present[i] = build_gather(g, reshape_to(g, rows[i], NODES(size_product(g, rows[i], 0, 3), depth)), picks, 0);
    }
    onnx_require(call, build_binary(g, MIAI_OP_EQUAL, shape_between(g, rows[0], 0, 3), shape_between(g, rows[1], 0, 3)),
                 "there must be as many values as keys");
}

/* ---- Attention and MultiHeadAttention ---- */

/* A vector holds where each sample's keys end. If it is twice as long as the batch, their starts follow. */
static const miai_node *unpadded_by_index(onnx_call *call, const miai_node *index, const attention *a) {
    graph *g = call->g;
    const miai_node *batch = size_of(g, a->q, 0);
    const miai_node *length = size_of(g, index, 0);
    const miai_node *has_starts = build_binary(g, MIAI_OP_EQUAL, length, plus(g, batch, batch));
    onnx_require(call, at_most(g, batch, length), "the mask must have a length for each sample");
    const miai_node *samples = along_axis(g, count_up(g, batch), 0, 4);
    const miai_node *starts = build_gather(g, index, plus(g, samples, minus(g, length, batch)), 0);
    const miai_node *keys = count_up(g, size_of(g, a->k, 2));
    const miai_node *from_start = at_most(g, build_where(g, has_starts, starts, size_number(g, 0)), keys);
    return both(g, from_start, less(g, keys, build_gather(g, index, samples, 0)));
}

static const miai_node *unpadded(onnx_call *call, const miai_node *mask, const attention *a) {
    graph *g = call->g;
    if (mask->rank < 1 || mask->rank > 4) {
        return onnx_refuse(call, "the mask must have rank 1 to 4");
    }
    const miai_node *values = integers(call, mask, "the mask");
    if (mask->rank == 1) {
        return unpadded_by_index(call, values, a);
    }
    if (mask->rank == 4) { /* a square for the longest sequence */
        const miai_node *total = size_of(g, a->k, 2);
        values = slice_between(g, first_of(g, values, 3, total), 2, minus(g, total, size_of(g, a->q, 2)), total);
    }
    return build_with_scalar(g, MIAI_OP_GREATER, insert_axes(g, values, 1, 4 - mask->rank), 0);
}

/* Adds the mask to the bias. `past_count` keys come before the first query. A single query sees every key. */
static void apply_masks(onnx_call *call, attention *a, const miai_node *mask, const miai_node *past_count) {
    graph *g = call->g;
    const miai_node *filter = build_scalar(g, MIAI_F32, onnx_real(call, "mask_filter_value", DEFAULT_MASK_FILTER));
    if (a->bias) {
        has_rank(call, a->bias, 4, "attention_bias");
    }
    if (mask) {
        const miai_node *padding = build_where(g, unpadded(call, mask, a), build_scalar(g, MIAI_F32, 0), filter);
        a->bias = a->bias ? plus(g, a->bias, padding) : padding;
    }
    if (onnx_flag(call, "unidirectional", false)) {
        const miai_node *queries = size_of(g, a->q, 2);
        const miai_node *keys = size_of(g, a->k, 2);
        const miai_node *first = build_where(g, build_with_scalar(g, MIAI_OP_EQUAL, queries, 1), keys, past_count);
        const miai_node *last_seen = plus(g, query_positions(g, queries), first);
        a->bias = hide_unless(g, at_most(g, count_up(g, keys), last_seen), a->bias);
    }
}

/* Puts the past, if there is one, before the keys and values, and fills `present`. With `shared_length`, only that many
 * tokens of the past count, and the present has the past's size. Returns the number of past tokens. */
static const miai_node *prepend_past(onnx_call *call, attention *a, const miai_node *const past[2],
                                     const miai_node *shared_length, const miai_node *present[2]) {
    graph *g = call->g;
    const miai_node *count = past[0] ? size_of(g, past[0], 2) : size_number(g, 0);
    if (!past[0] || !shared_length) {
        a->k = present[0] = past[0] ? build_concat(g, NODES(past[0], a->k), 2) : a->k;
        a->v = present[1] = past[0] ? build_concat(g, NODES(past[1], a->v), 2) : a->v;
        return count;
    }
    const miai_node *kept = as_scalar(g, integers(call, shared_length, "past_sequence_length"));
    onnx_require(call, at_most(g, size_number(g, 0), kept), "past_sequence_length must not be negative");
    append_to_cache(call, a, past, kept, count, present);
    const miai_node *total = plus(g, kept, size_of(g, a->k, 2));
    a->k = first_of(g, present[0], 2, total);
    a->v = first_of(g, present[1], 2, total);
    return kept;
}

void attend_projected(onnx_call *call, const projected_attention *given, miai_dtype dtype) {
    graph *g = call->g;
    attention a = new_attention(call);
    a.q = split_heads(call, given->q, 0, "num_heads");
    a.k = split_heads(call, given->k, 0, "num_heads");
    a.v = split_heads(call, given->v, 0, "num_heads");
    a.bias = given->bias ? as_single(g, given->bias) : NULL;
    onnx_ignore_attr(call, "rotary_embedding_dim");
    if (onnx_flag(call, "do_rotary", false)) {
        onnx_refuse(call, "do_rotary is not supported");
    }
    bool is_shared = onnx_flag(call, "past_present_share_buffer", false);
    if (is_shared && given->past && !given->past_length) {
        onnx_refuse(call, "past_present_share_buffer needs past_sequence_length");
    }
    const miai_node *past[2] = {0};
    for (int i = 0; i < 2 && has_rank(call, given->past, 5, "past"); i++) {
        past[i] = remove_axis(g, build_slice(g, as_single(g, given->past), 0, i, i + 1, 1), 0);
    }
    const miai_node *present[2];
    apply_masks(call, &a, given->mask, prepend_past(call, &a, past, is_shared ? given->past_length : NULL, present));
    call->outputs[0] = as_type(g, join_heads(g, attend(call, &a, NULL)), dtype);
    if (onnx_wants_output(call, 1)) {
        const miai_node *keys = insert_axes(g, present[0], 0, 1);
        give_output(call, 1, build_concat(g, NODES(keys, insert_axes(g, present[1], 0, 1)), 0), dtype);
    }
}

/* Where the columns of the queries, the keys and the values start, and where the last end. */
static void find_columns(onnx_call *call, const miai_node *weights, const miai_node *bounds[4]) {
    graph *g = call->g;
    miai_ints widths = onnx_ints(call, "qkv_hidden_sizes");
    const miai_node *all = size_of(g, weights, 1);
    bounds[0] = size_number(g, 0);
    if (widths.count != 0 && widths.count != 3) {
        onnx_refuse(call, "qkv_hidden_sizes must have 3 elements");
    }
    for (size_t i = 0; i < 3; i++) {
        const miai_node *width = widths.count == 3 ? size_number(g, widths.items[i]) : over(g, all, size_number(g, 3));
        bounds[i + 1] = plus(g, bounds[i], width);
    }
    onnx_require(call, build_binary(g, MIAI_OP_EQUAL, bounds[3], all),
                 "the weights must have the columns of the queries, the keys and the values");
}

static void convert_attention(onnx_call *call) {
    graph *g = call->g;
    if (!has_rank(call, call->inputs[0], 3, "the input") || !has_rank(call, call->inputs[1], 2, "the weights")) {
        return;
    }
    const miai_node *x = as_single(g, call->inputs[0]);
    const miai_node *bounds[4];
    find_columns(call, call->inputs[1], bounds);
    const miai_node *parts[3];
    for (size_t i = 0; i < 3; i++) {
        const miai_node *weights = slice_between(g, call->inputs[1], 1, bounds[i], bounds[i + 1]);
        parts[i] = build_binary(g, MIAI_OP_MATMUL, x, as_single(g, weights));
        if (has_rank(call, onnx_input(call, 2), 1, "the bias")) {
            parts[i] = plus(g, parts[i], as_single(g, slice_between(g, call->inputs[2], 0, bounds[i], bounds[i + 1])));
        }
    }
    projected_attention given = {.q = parts[0],
                                 .k = parts[1],
                                 .v = parts[2],
                                 .mask = onnx_input(call, 3),
                                 .past = onnx_input(call, 4),
                                 .bias = onnx_input(call, 5),
                                 .past_length = onnx_input(call, 6)};
    attend_projected(call, &given, call->inputs[0]->dtype);
}

enum {
    MULTI_BIAS = 3,
    MULTI_MASK,
    MULTI_ATTENTION_BIAS,
    MULTI_PAST_KEY,
    MULTI_PAST_VALUE,
    MULTI_PAST_LENGTH,
    MULTI_INDIRECTION
};

/* The query, key or value, as [batch, tokens, width] or already split into heads. An input of rank 5 is
 * [batch, tokens, heads, parts, depth], and holds the operands from its own on. */
static const miai_node *unpacked(onnx_call *call, size_t position) {
    graph *g = call->g;
    size_t holder = position;
    while (!onnx_input(call, holder)) {
        holder--;
    }
    const miai_node *x = as_single(g, call->inputs[holder]);
    if (!x || x->rank != 5) {
        return holder == position ? x : onnx_refuse(call, "input %zu is left out, but no other packs it", position);
    }
    onnx_require(call, build_with_scalar(g, MIAI_OP_EQUAL, size_of(g, x, 3), (double)(3 - holder)),
                 "a packed query must have 3 parts, and a packed key 2");
    int64_t part = (int64_t)(position - holder);
    x = build_slice(g, x, 3, part, part + 1, 1);
    return reshape_to(g, x, NODES(shape_between(g, x, 0, 2), size_product(g, x, 2, 5)));
}

/* Keys and values that come split into heads are a cache, and have had their bias. */
static void read_multi_head_operands(onnx_call *call, attention *a) {
    graph *g = call->g;
    const miai_node **operands[] = {&a->q, &a->k, &a->v};
    const miai_node *bias = optional_single(call, MULTI_BIAS);
    const miai_node *start = size_number(g, 0);
    for (size_t i = 0; i < 3; i++) {
        const miai_node *x = unpacked(call, i);
        if (x && x->rank == 3 && has_rank(call, bias, 1, "the bias")) {
            const miai_node *end = plus(g, start, size_of(g, x, 2));
            x = plus(g, x, slice_between(g, bias, 0, start, end));
            start = end;
        }
        *operands[i] = split_heads(call, x, i, "num_heads");
    }
}

static void convert_multi_head(onnx_call *call) {
    graph *g = call->g;
    miai_dtype dtype = call->inputs[0]->dtype;
    attention a = new_attention(call);
    read_multi_head_operands(call, &a);
    a.bias = optional_single(call, MULTI_ATTENTION_BIAS);
    const miai_node *past[] = {optional_single(call, MULTI_PAST_KEY), optional_single(call, MULTI_PAST_VALUE)};
    if (!past[0] != !past[1]) {
        onnx_refuse(call, "past_key and past_value must come together");
    }
    if (onnx_input(call, MULTI_INDIRECTION)) {
        onnx_refuse(call, "cache_indirection is not supported");
    }
    const miai_node *present[2];
    const miai_node *past_count = prepend_past(call, &a, past, onnx_input(call, MULTI_PAST_LENGTH), present);
    apply_masks(call, &a, onnx_input(call, MULTI_MASK), past_count);
    const miai_node *stages[STAGE_COUNT] = {0};
    const miai_node *y = attend(call, &a, onnx_wants_output(call, 3) ? stages : NULL);
    call->outputs[0] = as_type(g, join_heads(g, y), dtype);
    give_output(call, 1, present[0], dtype);
    give_output(call, 2, present[1], dtype);
    give_output(call, 3, stages[SHOW_BIASED], dtype);
}

/* ---- RotaryEmbedding ---- */

/* The elements that a table's pairs turn; 0, for all, if its width is not fixed. */
static int64_t turned_by(const miai_node *table) {
    return table->rank == 2 && dim_is_number(table->shape[1]) && table->shape[1] < INT32_MAX ? 2 * table->shape[1] : 0;
}

/* A single position is that of the first token. Without num_heads, a head is as wide as the tables turn. */
static void convert_rotary(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    const miai_node *tables[] = {call->inputs[2], call->inputs[3]};
    int64_t turned = onnx_int(call, "rotary_embedding_dim", 0);
    onnx_ignore_attr(call, "scale"); /* as ONNX Runtime does */
    if (onnx_flag(call, "is_packed_batching", false)) {
        onnx_refuse(call, "is_packed_batching is not supported");
    }
    if (onnx_int(call, "num_heads", 0) == 0 && x->rank == 3) {
        const miai_node *depth = times(g, size_of(g, tables[0], 1), size_number(g, 2));
        const miai_node *heads = over(g, size_of(g, x, 2), depth);
        x = swap_heads_and_tokens(g, reshape_to(g, x, NODES(shape_between(g, x, 0, 2), heads, depth)));
    }
    x = split_heads(call, x, 0, "num_heads");
    const miai_node *positions = integers(call, call->inputs[1], "position_ids");
    if (positions && positions->rank < 2) {
        positions = insert_axes(g, plus(g, as_scalar(g, positions), count_up(g, size_of(g, x, 2))), 0, 1);
    }
    look_up_angles(call, tables, positions);
    for (size_t i = 0; turned > 0 && turned != turned_by(call->inputs[2]) && i < 2; i++) {
        tables[i] = build_slice(g, tables[i], 2, 0, turned / 2, 1);
    }
    const miai_node *y = rotate_heads(call, x, tables, turned, onnx_flag(call, "interleaved", false));
    call->outputs[0] = call->inputs[0]->rank == 3 ? join_heads(g, y) : y;
}

/* ---- GroupQueryAttention ---- */

enum {
    GROUP_PAST_KEY = 3,
    GROUP_PAST_VALUE,
    GROUP_LAST_KEYS,
    GROUP_TOTAL,
    GROUP_COS,
    GROUP_SIN,
    GROUP_POSITIONS,
    GROUP_BIAS,
    GROUP_SINK,
    GROUP_KEY_SCALE,
    GROUP_VALUE_SCALE,
    GROUP_QUERY_NORM,
    GROUP_KEY_NORM,
    GROUP_QUERY_COUNTS,
    GROUP_INPUT_COUNT
};

/* Samples may have different lengths. Those vectors are [batch, 1, 1]. */
typedef struct lengths {
    const miai_node *total; /* a scalar: the most keys that a sample has after this step */
    const miai_node *keys;
    const miai_node *first_query; /* its position */
    const miai_node *kept;        /* the tokens of the past that count */
} lengths;

static void refuse_other_group_forms(onnx_call *call) {
    static const char *const none[] = {"NONE", NULL};
    onnx_choice(call, "k_quant_type", none, 0);
    onnx_choice(call, "v_quant_type", none, 0);
    onnx_ignore_attr(call, "kv_cache_bit_width");
    onnx_ignore_attr(call, "qk_norm_epsilon");
    if (onnx_input(call, GROUP_KEY_SCALE) || onnx_input(call, GROUP_VALUE_SCALE)) {
        onnx_refuse(call, "a quantised cache is not supported");
    }
    if (onnx_input(call, GROUP_QUERY_NORM) || onnx_input(call, GROUP_KEY_NORM)) {
        onnx_refuse(call, "q_norm_weight and k_norm_weight are not supported");
    }
    if (onnx_flag(call, "sliding_window_cache", false)) {
        onnx_refuse(call, "sliding_window_cache is not supported");
    }
    if (!onnx_input(call, GROUP_LAST_KEYS) || !onnx_input(call, GROUP_TOTAL)) {
        onnx_refuse(call, "seqlens_k and total_sequence_length are not optional");
    }
    if (!onnx_input(call, 1) != !onnx_input(call, 2) ||
        !onnx_input(call, GROUP_PAST_KEY) != !onnx_input(call, GROUP_PAST_VALUE)) {
        onnx_refuse(call, "keys and values must come together");
    }
}

/* Without a key and a value, the query holds the heads of all three. */
static void read_group_operands(onnx_call *call, attention *a) {
    graph *g = call->g;
    int64_t heads = onnx_int(call, "num_heads", 0);
    int64_t key_heads = onnx_int(call, "kv_num_heads", 0);
    if (heads < 1 || heads > INT32_MAX || key_heads < 1 || heads % key_heads != 0) {
        onnx_refuse(call, "kv_num_heads must divide num_heads, and both must be 1 or more");
        return;
    }
    const miai_node *parts[] = {optional_single(call, 0), optional_single(call, 1), optional_single(call, 2)};
    if (!parts[1] && has_rank(call, parts[0], 3, "the query")) {
        const miai_node *packed = parts[0];
        int64_t bounds[] = {0, heads, heads + key_heads, heads + 2 * key_heads};
        const miai_node *depth = over(g, size_of(g, packed, 2), size_number(g, bounds[3]));
        for (size_t i = 0; i < 3; i++) {
            const miai_node *start = times(g, depth, size_number(g, bounds[i]));
            const miai_node *end = i < 2 ? times(g, depth, size_number(g, bounds[i + 1])) : size_of(g, packed, 2);
            parts[i] = slice_between(g, packed, 2, start, end);
        }
    }
    a->q = split_heads(call, parts[0], 0, "num_heads");
    a->k = split_heads(call, parts[1], 1, "kv_num_heads");
    a->v = split_heads(call, parts[2], 2, "kv_num_heads");
}

static const miai_node *for_each_sample(onnx_call *call, size_t position, const attention *a, const char *name) {
    graph *g = call->g;
    const miai_node *one = size_number(g, 1);
    return reshape_to(g, integers(call, call->inputs[position], name), NODES(size_of(g, a->q, 0), one, one));
}

/* A prompt that is padded on the right has more tokens than keys, and starts at 0. */
static lengths read_lengths(onnx_call *call, const attention *a) {
    graph *g = call->g;
    lengths n = {.total = as_scalar(g, integers(call, call->inputs[GROUP_TOTAL], "total_sequence_length"))};
    n.keys = build_with_scalar(g, MIAI_OP_ADD, for_each_sample(call, GROUP_LAST_KEYS, a, "seqlens_k"), 1);
    onnx_require(call, both(g, build_with_scalar(g, MIAI_OP_GREATER, n.keys, 0), at_most(g, n.keys, n.total)),
                 "seqlens_k must be from 0 to total_sequence_length - 1");
    if (onnx_input(call, GROUP_QUERY_COUNTS)) {
        n.kept = n.first_query = minus(g, n.keys, for_each_sample(call, GROUP_QUERY_COUNTS, a, "query_seqlens"));
        onnx_require(call, at_most(g, size_number(g, 0), n.kept), "query_seqlens must be at most seqlens_k + 1");
        return n;
    }
    n.first_query = build_with_scalar(g, MIAI_OP_MAX, minus(g, n.keys, size_of(g, a->q, 2)), 0);
    n.kept = build_with_scalar(g, MIAI_OP_MAX, minus(g, n.keys, size_of(g, a->k, 2)), 0);
    return n;
}

static void rotate_group(onnx_call *call, attention *a, const lengths *n) {
    graph *g = call->g;
    bool interleaved = onnx_flag(call, "rotary_interleaved", false);
    const miai_node *tables[] = {onnx_input(call, GROUP_COS), onnx_input(call, GROUP_SIN)};
    if (!onnx_flag(call, "do_rotary", false)) {
        return;
    }
    if (!tables[0] || !tables[1]) {
        onnx_refuse(call, "do_rotary needs cos_cache and sin_cache");
        return;
    }
    const miai_node *positions = onnx_input(call, GROUP_POSITIONS);
    look_up_angles(call, tables,
                   positions ? integers(call, positions, "position_ids")
                             : plus(g, remove_axis(g, n->first_query, 1), count_up(g, size_of(g, a->q, 2))));
    const miai_node **operands[] = {&a->q, &a->k};
    for (size_t i = 0; i < 2; i++) {
        const miai_node *count = size_of(g, *operands[i], 2); /* a layer that shares another's cache has no new keys */
        const miai_node *angles[] = {as_single(g, first_of(g, tables[0], 1, count)),
                                     as_single(g, first_of(g, tables[1], 1, count))};
        *operands[i] = rotate_heads(call, *operands[i], angles, turned_by(call->inputs[GROUP_COS]), interleaved);
    }
}

static void mask_group(onnx_call *call, attention *a, const lengths *n) {
    graph *g = call->g;
    const miai_node *keys = count_up(g, n->total);
    const miai_node *queries = plus(g, query_positions(g, size_of(g, a->q, 2)), insert_axes(g, n->first_query, 3, 1));
    const miai_node *visible = less(g, keys, insert_axes(g, n->keys, 3, 1));
    if (onnx_flag(call, "causal", true)) {
        visible = both(g, visible, at_most(g, keys, queries));
    }
    int64_t window = onnx_int(call, "local_window_size", -1);
    if (window >= 0 && window < WIDEST_WINDOW) {
        visible = both(g, visible, less(g, minus(g, queries, size_number(g, window)), keys));
    }
    const miai_node *bias = optional_single(call, GROUP_BIAS);
    a->bias =
        hide_unless(g, visible, has_rank(call, bias, 4, "attention_bias") ? first_of(g, bias, 3, n->total) : NULL);
}

/* The present is as long as the past, if that has room to spare. Attention reads only what is in use. */
static void update_group_cache(onnx_call *call, attention *a, const lengths *n) {
    graph *g = call->g;
    const miai_node *past[] = {optional_single(call, GROUP_PAST_KEY), optional_single(call, GROUP_PAST_VALUE)};
    const miai_node *length = past[0] ? build_binary(g, MIAI_OP_MAX, size_of(g, past[0], 2), n->total) : n->total;
    for (size_t i = 0; i < 2 && past[i]; i++) {
        past[i] = first_of(g, past[i], 2, n->total);
    }
    const miai_node *present[2];
    append_to_cache(call, a, past, n->kept, length, present);
    give_output(call, 1, present[0], call->inputs[0]->dtype);
    give_output(call, 2, present[1], call->inputs[0]->dtype);
    a->k = first_of(g, present[0], 2, n->total);
    a->v = first_of(g, present[1], 2, n->total);
}

/* A sink adds to the denominator of the softmax. So does one more key, of zeros, whose bias it is. */
static void add_sink(onnx_call *call, attention *a) {
    graph *g = call->g;
    const miai_node *sink = optional_single(call, GROUP_SINK);
    if (onnx_int(call, "smooth_softmax", 0) != 1 && !sink) {
        return;
    }
    const miai_node *zero = build_scalar(g, MIAI_F32, 0);
    const miai_node *one = size_number(g, 1);
    const miai_node *rows = shape_between(g, a->q, 0, 3);
    sink = expand_to(g, has_rank(call, sink, 1, "head_sink") ? along_axis(g, sink, 1, 4) : zero, NODES(rows, one));
    a->bias = build_concat(g, NODES(expand_to(g, a->bias, NODES(rows, one)), sink), 3);
    const miai_node *nothing = expand_to(g, zero, NODES(shape_between(g, a->k, 0, 2), one, size_of(g, a->k, 3)));
    a->k = build_concat(g, NODES(a->k, nothing), 2);
    a->v = build_concat(g, NODES(a->v, nothing), 2);
}

static void convert_group_query(onnx_call *call) {
    graph *g = call->g;
    attention a = new_attention(call);
    a.softcap = onnx_real(call, "softcap", 0);
    a.softcap = a.softcap > 0 ? a.softcap : 0;
    int64_t shown = onnx_int(call, "qk_output", 0);
    if (shown != 0 && shown != 2) {
        onnx_refuse(call, "qk_output %lld is not supported", (long long)shown);
    }
    refuse_other_group_forms(call);
    read_group_operands(call, &a);
    if (onnx_failed(call)) {
        return;
    }
    lengths n = read_lengths(call, &a);
    rotate_group(call, &a, &n);
    update_group_cache(call, &a, &n);
    mask_group(call, &a, &n);
    add_sink(call, &a);
    const miai_node *stages[STAGE_COUNT] = {0};
    call->outputs[0] = as_type(g, join_heads(g, attend(call, &a, shown ? stages : NULL)), call->inputs[0]->dtype);
    if (shown) {
        give_output(call, 3, first_of(g, stages[SHOW_WEIGHTS], 3, n.total), call->inputs[0]->dtype);
    }
}

/* ---- RelativePositionBias ---- */

/* T5's bucket for a distance: one each for the first half of the buckets, then logarithmically wider up to `farthest`.
 */
static const miai_node *bucket_of(graph *g, const miai_node *distance, int64_t buckets, int64_t farthest) {
    double exact = (double)(buckets >> 1);
    const miai_node *far = build_with_scalar(g, MIAI_OP_MAX, build_cast(g, distance, MIAI_F32), exact);
    far = build_unary(g, MIAI_OP_LOG, build_with_scalar(g, MIAI_OP_DIV, far, exact));
    far = scaled_by(g, build_with_scalar(g, MIAI_OP_DIV, far, math64_log((double)farthest / exact)),
                    (double)buckets - exact);
    far = build_with_scalar(g, MIAI_OP_ADD, build_cast(g, far, MIAI_I64), exact);
    return build_where(g, build_with_scalar(g, MIAI_OP_LESS, distance, exact), distance,
                       build_with_scalar(g, MIAI_OP_MIN, far, (double)(buckets - 1)));
}

/* The table has the shape [buckets, heads], but its elements are stored head by head. */
static void convert_position_bias(onnx_call *call) {
    graph *g = call->g;
    const miai_node *table = call->inputs[0];
    bool looks_ahead = onnx_flag(call, "is_bidirectional", false);
    int64_t farthest = onnx_int(call, "max_distance", 0);
    int64_t buckets = table->rank == 2 && dim_is_number(table->shape[0]) ? table->shape[0] >> looks_ahead : 0;
    if (buckets < 2 || farthest <= buckets / 2) {
        onnx_refuse(call, "it needs a matrix with a fixed number of buckets, and a max_distance past the exact ones");
        return;
    }
    const miai_node *queries = count_up(g, as_scalar(g, integers(call, call->inputs[1], "query_length")));
    const miai_node *keys = count_up(g, as_scalar(g, integers(call, call->inputs[2], "key_length")));
    const miai_node *behind = minus(g, insert_axes(g, queries, 1, 1), keys);
    const miai_node *distance =
        looks_ahead ? build_unary(g, MIAI_OP_ABS, behind) : build_with_scalar(g, MIAI_OP_MAX, behind, 0);
    const miai_node *bucket = bucket_of(g, distance, buckets, farthest);
    if (looks_ahead) {
        bucket = build_where(g, build_with_scalar(g, MIAI_OP_LESS, behind, 0), plus(g, bucket, size_number(g, buckets)),
                             bucket);
    }
    table = reshape_to(g, table, NODES(size_number(g, 1), size_of(g, table, 1), size_of(g, table, 0)));
    call->outputs[0] = build_gather(g, table, bucket, 2);
}

const onnx_op onnx_transformer_ops[] = {
    {"RelativePositionBias", 1, 3, 3, convert_position_bias, 0, false},
    {"Attention", 1, 2, 7, convert_attention, 0, false},
    {"MultiHeadAttention", 1, 1, MULTI_INDIRECTION + 1, convert_multi_head, 0, false},
    {"GroupQueryAttention", 1, 1, GROUP_INPUT_COUNT, convert_group_query, 0, false},
    {"RotaryEmbedding", 1, 4, 4, convert_rotary, 0, false},
    {0},
};
