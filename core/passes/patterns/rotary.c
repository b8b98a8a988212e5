/* RotaryEmbedding with constant tables: x * cos + swapped(x) * sin, where the halves of each head change places. */
#include "core/passes/patterns/moves.h"
#include "core/passes/patterns/rules.h"

typedef struct rotation {
    const miai_node *x;         /* [N, H, T, D] or [N, T, H, D] */
    const miai_node *tables[2]; /* cos and sin. The upper half of each row is what the op takes */
    bool heads_first;
} rotation;

/* If the node is x times a constant that spans the last axis, and has the shape of x, returns x. */
static const miai_node *times_table(const miai_node *node, const miai_node **table) {
    if (node->op != MIAI_OP_MUL) {
        return NULL;
    }
    size_t side = node->inputs[0]->data ? 1 : 0;
    *table = node->inputs[1 - side];
    bool fits = (*table)->data && node->rank == 4 && aligned_size(*table, 4, 3) == node->shape[3];
    return fits && same_shape(node, node->inputs[side]) ? node->inputs[side] : NULL;
}

static bool is_half_of(const miai_node *node, const miai_node *x, bool upper) {
    bool fits = node->op == MIAI_OP_SLICE && node->inputs[0] == x && 2 * node->shape[3] == x->shape[3];
    for (int axis = 0; fits && axis < 4; axis++) {
        fits = node->attrs->starts.items[axis] == (axis == 3 && upper ? node->shape[3] : 0) &&
               node->attrs->steps.items[axis] == 1 && (axis == 3 || node->shape[axis] == x->shape[axis]);
    }
    return fits;
}

/* Whether the lower half of each row is `sign` times the upper. */
static bool halves_agree(const miai_node *table, double sign) {
    size_t half = (size_t)table->shape[table->rank - 1] / 2;
    bool agree = true;
    for (size_t row = 0, count = miai_node_count(table); agree && row < count; row += 2 * half) {
        for (size_t i = row; agree && i < row + half; i++) {
            agree =
                element_get(table->data, table->dtype, i) == sign * element_get(table->data, table->dtype, i + half);
        }
    }
    return agree;
}

/* The rotation's minus sign is either a Neg of the upper half, or part of the sine table. */
static bool match_rotation(const miai_node *straight, const miai_node *crossed, rotation *found) {
    found->x = times_table(straight, &found->tables[0]);
    const miai_node *swapped = times_table(crossed, &found->tables[1]);
    if (!found->x || !swapped || swapped->op != MIAI_OP_CONCAT || swapped->input_count != 2 ||
        swapped->attrs->axis != 3) {
        return false;
    }
    bool negates = swapped->inputs[0]->op == MIAI_OP_NEG;
    const miai_node *upper = negates ? swapped->inputs[0]->inputs[0] : swapped->inputs[0];
    return is_half_of(upper, found->x, true) && is_half_of(swapped->inputs[1], found->x, false) &&
           halves_agree(found->tables[0], 1) && halves_agree(found->tables[1], negates ? 1 : -1);
}

/* Transposes between the layout of `x` and [N, T, H, D], in either direction. */
static moves turned(const rotation *found, moves from) {
    return found->heads_first ? moves_transpose(from, INTS(0, 2, 1, 3)) : from;
}

static bool tables_vary(const rotation *found, int axis) {
    return aligned_size(found->tables[0], 4, axis) > 1 || aligned_size(found->tables[1], 4, axis) > 1;
}

/* With `heads` heads, as a tensor whose second axis has `rows` elements. */
static const miai_node *build_table(matcher *r, const rotation *found, size_t which, int64_t heads, int64_t rows) {
    const miai_node *table = found->tables[which];
    const int64_t *own = found->x->shape;
    int64_t shape[] = {tables_vary(found, 0) ? own[0] : 1, own[1], own[2], own[3] / 2};
    shape[found->heads_first ? 1 : 2] = heads;
    table = matcher_fold(r, build_slice(r->g, table, table->rank - 1, shape[3], own[3], 1));
    moves spread = turned(found, moves_expand(moves_none(table), (miai_ints){4, shape}));
    return moves_build(r, spread, INTS(shape[0], rows, shape[1] * shape[2] / rows * shape[3]));
}

/* Reorders the last axis of a constant so that the members of each pair are neighbours. */
static const miai_node *paired_up(matcher *r, const miai_node *constant, int64_t depth) {
    int64_t heads = (int64_t)miai_node_count(constant) / depth;
    moves halves = moves_reshape(moves_none(constant), INTS(heads, 2, depth / 2));
    return moves_build(r, moves_swap_last(halves), shape_as_ints(constant));
}

static bool is_constant_of_width(const miai_node *node, int64_t width) {
    return node->data && node->rank > 0 && node->shape[node->rank - 1] == width;
}

/*
 * Rebuilds a projection by constant weights so that it gives interleaved pairs. NULL if the node is no such projection.
 */
static const miai_node *paired_projection(matcher *r, const miai_node *node, int64_t width, int64_t depth) {
    size_t side = node->op == MIAI_OP_ADD && node->inputs[0]->data ? 1 : 0;
    const miai_node *bias = node->op == MIAI_OP_ADD ? node->inputs[1 - side] : NULL;
    const miai_node *matmul = bias ? node->inputs[side] : node;
    if (matmul->op != MIAI_OP_MATMUL || matmul->inputs[1]->rank != 2 || readers_of(r, node) > 1 ||
        readers_of(r, matmul) > 1 || !is_constant_of_width(matmul->inputs[1], width) ||
        miai_node_count(matmul->inputs[1]) == 0 || (bias && !is_constant_of_width(bias, width))) {
        return NULL;
    }
    const miai_node *weights = paired_up(r, matmul->inputs[1], depth);
    const miai_node *result = graph_add_like(r->g, matmul, (const miai_node *[]){matmul->inputs[0], weights});
    return bias ? graph_add_like(r->g, node, (const miai_node *[]){result, paired_up(r, bias, depth)}) : result;
}

/* Backends rotate interleaved pairs in a GEMM's epilogue, so that form is built where the weights can be reordered. The
 * moves that restore the order cost nothing in an Attention, which only needs queries and keys to agree. */
static const miai_node *build_rotation(matcher *r, const rotation *found) {
    moves source = turned(found, moves_behind(r, found->x, false));
    const int64_t batch = source.shape[0];
    const int64_t tokens = source.shape[1];
    const int64_t heads = source.shape[2];
    const int64_t depth = source.shape[3];
    const miai_node *paired =
        moves_keep_order(&source) ? paired_projection(r, source.base, heads * depth, depth) : NULL;
    bool per_head = paired || tables_vary(found, found->heads_first ? 1 : 2);
    int64_t rows = per_head && !paired ? tokens * heads : tokens;
    const miai_node *inputs[3];
    inputs[0] = moves_build(r, paired ? moves_none(paired) : source, INTS(batch, rows, tokens * heads / rows * depth));
    inputs[1] = build_table(r, found, 0, per_head ? heads : 1, rows);
    inputs[2] = build_table(r, found, 1, per_head ? heads : 1, rows);
    if (!inputs[0] || !inputs[1] || !inputs[2]) {
        return NULL;
    }
    miai_attrs attrs = {.num_heads = per_head ? 1 : heads, .interleaved = paired != NULL};
    moves result = moves_none(matcher_add(r, MIAI_OP_ROTARY_EMBEDDING, inputs, 3, &attrs));
    if (paired) {
        result = moves_swap_last(moves_reshape(result, INTS(batch, tokens, heads, depth / 2, 2)));
    }
    return moves_build(r, turned(found, moves_reshape(result, INTS(batch, tokens, heads, depth))),
                       shape_as_ints(found->x));
}

const miai_node *fuse_rotary(matcher *r, const miai_node *node) {
    rotation found;
    if (node->op != MIAI_OP_ADD || !miai_dtype_is_float(node->dtype) ||
        !(match_rotation(node->inputs[0], node->inputs[1], &found) ||
          match_rotation(node->inputs[1], node->inputs[0], &found))) {
        return NULL;
    }
    /* Either order gives the right values. The one in which the tokens come first in memory needs no copy. */
    moves source = moves_behind(r, found.x, false);
    found.heads_first = source.base == found.x ? tables_vary(&found, 2) : !moves_keep_order(&source);
    return build_rotation(r, &found);
}
