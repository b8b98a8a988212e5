#include "core/formats/onnx/heads.h"

#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/sizes.h"

#include <math.h>

const miai_node *swap_heads_and_tokens(graph *g, const miai_node *x) {
    return build_transpose(g, x, INTS(0, 2, 1, 3));
}

const miai_node *split_heads(onnx_call *call, const miai_node *x, size_t position, const char *count_name) {
    graph *g = call->g;
    int64_t heads = onnx_int(call, count_name, 0);
    if (!x || x->rank == 4) {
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

const miai_node *join_heads(graph *g, const miai_node *x) {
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

/* ---- Attention ---- */

const miai_node *query_positions(graph *g, const miai_node *count) {
    return insert_axes(g, along_axis(g, count_up(g, count), 2, 4), 0, 2);
}

const miai_node *hide_unless(graph *g, const miai_node *visible, const miai_node *bias) {
    bias = bias ? bias : build_scalar(g, MIAI_F32, 0);
    return build_where(g, visible, bias, scalar_like(g, bias, -INFINITY));
}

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
    if (a->has_scale) {
        scores = scaled_by(g, scores, a->scale);
    } else {
        scores = over(g, scores, build_unary(g, MIAI_OP_SQRT, build_cast(g, size_of(g, a->q, 3), a->q->dtype)));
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

const miai_node *attend(onnx_call *call, const attention *a, const miai_node **stages) {
    if (onnx_failed(call)) {
        return NULL;
    }
    bool scale_fits = a->scale != 0 || !a->has_scale; /* to the op, 0 means the default */
    if (scale_fits && a->softcap == 0 && !stages) {
        miai_attrs attrs = {.q_num_heads = count_heads(call, a->q), .scale = a->scale};
        attrs.kv_num_heads = count_heads(call, a->k);
        if (dim_is_number(attrs.q_num_heads) && dim_is_number(attrs.kv_num_heads)) {
            return attend_fused(call->g, a, &attrs);
        }
    }
    const miai_node *unused[STAGE_COUNT];
    return attend_in_stages(call, a, stages ? stages : unused);
}

/* ---- Rotation ---- */

void look_up_angles(onnx_call *call, const miai_node *tables[2], const miai_node *positions) {
    graph *g = call->g;
    if (tables[0]->rank != 2 || tables[1]->rank != 2) {
        onnx_refuse(call, "with position_ids, the tables must have rank 2");
    }
    positions = as_type(g, positions, MIAI_I64);
    const miai_node *rows = size_of(g, tables[0], 0);
    rows = build_binary(g, MIAI_OP_MIN, rows, size_of(g, tables[1], 0));
    const miai_node *from_start = build_with_scalar(g, MIAI_OP_GREATER_OR_EQUAL, positions, 0);
    onnx_require(call, both(g, from_start, build_binary(g, MIAI_OP_LESS, positions, rows)),
                 "a position is outside the tables");
    tables[0] = build_gather(g, tables[0], positions, 0);
    tables[1] = build_gather(g, tables[1], positions, 0);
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

const miai_node *rotate_heads(onnx_call *call, const miai_node *x, const miai_node *const tables[2], int64_t turned,
                              bool interleaved) {
    graph *g = call->g;
    if (turned < 0 || (tables[0] && tables[0]->rank != 3) || (tables[1] && tables[1]->rank != 3)) {
        return onnx_refuse(call, "it needs angles for each sample and token, and a rotary_embedding_dim of 0 or more");
    }
    if (turned == 0 || (x && x->shape[3] == turned)) {
        return rotate(call, x, tables, interleaved);
    }
    const miai_node *y = rotate(call, build_slice(g, x, 3, 0, turned, 1), tables, interleaved);
    return build_concat(g, NODES(y, build_slice(g, x, 3, turned, INT64_MAX, 1)), 3);
}
