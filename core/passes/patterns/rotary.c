/*
 * RotaryEmbedding: x * cos + swapped(x) * sin, where the members of each pair change places. A pair is two neighbours,
 * or one element from each half of a head. The tables are constants, or are computed with two equal halves.
 */
#include "core/passes/patterns/moves.h"
#include "core/passes/patterns/rules.h"

#define LONGEST_TABLE_CHAIN 8

typedef struct rotation {
    const miai_node *x;         /* [N, H, T, D] or [N, T, H, D] */
    const miai_node *tables[2]; /* cos and sin. The op takes the entry of each pair's second member */
    bool interleaved;           /* the pairs are neighbours */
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
    bool fits = node->op == MIAI_OP_SLICE && node->input_count == 1 && node->inputs[0] == x &&
                node->attrs->axes.count == 4 && node->attrs->steps.count == 4 && 2 * node->shape[3] == x->shape[3];
    for (int axis = 0; fits && axis < 4; axis++) {
        fits = node->attrs->axes.items[axis] == axis &&
               node->attrs->starts.items[axis] == (axis == 3 && upper ? node->shape[3] : 0) &&
               node->attrs->steps.items[axis] == 1 && (axis == 3 || node->shape[axis] == x->shape[axis]);
    }
    return fits;
}

/* Every plan reads whole tables, so the usual type takes no call. */
static double table_entry(const miai_node *table, size_t i) {
    return table->dtype == MIAI_F32 ? ((const float *)table->data)[i] : element_get(table->data, table->dtype, i);
}

/* How far apart the members of a pair are. */
static size_t pair_distance(const rotation *found) {
    return found->interleaved ? 1 : (size_t)found->x->shape[3] / 2;
}

/* Whether the table's entry for the first member of each pair is `sign` times that for the second. */
static bool pairs_agree(const miai_node *table, size_t distance, double sign) {
    bool agree = true;
    for (size_t first = 0, count = miai_node_count(table); agree && first < count; first += 2 * distance) {
        for (size_t i = first; agree && i < first + distance; i++) {
            agree = table_entry(table, i) == sign * table_entry(table, i + distance);
        }
    }
    return agree;
}

/* Whether the node swaps the halves of x by a Concat. Sets `sign` to -1 if it also negates the upper one. */
static bool swaps_by_concat(const miai_node *node, const miai_node *x, double *sign) {
    if (node->op != MIAI_OP_CONCAT || node->input_count != 2 || node->attrs->axis != 3) {
        return false;
    }
    bool negates = node->inputs[0]->op == MIAI_OP_NEG;
    *sign = negates ? -1 : 1;
    return is_half_of(negates ? node->inputs[0]->inputs[0] : node->inputs[0], x, true) &&
           is_half_of(node->inputs[1], x, false);
}

/* Whether the node swaps the members of each pair of x by a Gather. Sets `interleaved`. */
static bool swaps_by_gather(const miai_node *node, rotation *found) {
    const miai_node *x = found->x;
    if (node->op != MIAI_OP_GATHER || node->inputs[0] != x || node->attrs->axis != 3 || !node->inputs[1]->data ||
        !same_shape(node, x) || x->shape[3] % 2 != 0) {
        return false;
    }
    found->interleaved = gathered_position(node, 0) == 1;
    int64_t distance = (int64_t)pair_distance(found);
    bool swaps = true;
    for (int64_t i = 0; swaps && i < x->shape[3]; i++) {
        swaps = gathered_position(node, (size_t)i) == (i / distance % 2 ? i - distance : i + distance);
    }
    return swaps;
}

/* The rotation's minus sign is a Neg of the upper half, or part of the sine table, or in a table of its own. */
static bool match_rotation(matcher *r, const miai_node *straight, const miai_node *crossed, rotation *found) {
    *found = (rotation){0};
    found->x = times_table(straight, &found->tables[0]);
    const miai_node *swapped = times_table(crossed, &found->tables[1]);
    if (!found->x || !swapped || miai_node_count(swapped) == 0) {
        return false;
    }
    const miai_node *signs = NULL;
    const miai_node *unsigned_swap = times_table(swapped, &signs);
    swapped = unsigned_swap ? unsigned_swap : swapped;
    double sign = 1;
    if (!swaps_by_concat(swapped, found->x, &sign) && !swaps_by_gather(swapped, found)) {
        return false;
    }
    if (unsigned_swap) {
        found->tables[1] = matcher_fold(r, build_binary(r->g, MIAI_OP_MUL, found->tables[1], signs));
    }
    return found->tables[1] && found->tables[1]->data && pairs_agree(found->tables[0], pair_distance(found), 1) &&
           pairs_agree(found->tables[1], pair_distance(found), -sign);
}

/* The input whose rows the node keeps, element for element or through one function; or NULL. */
static const miai_node *rows_source(const miai_node *node) {
    double factor = 1;
    bool keeps_rows = node->family == MIAI_FAMILY_UNARY || node->op == MIAI_OP_CAST || node->op == MIAI_OP_RESHAPE ||
                      node->op == MIAI_OP_EXPAND;
    const miai_node *source = keeps_rows ? node->inputs[0] : scaled_operand(node, &factor);
    return source && source->rank > 0 && source->shape[source->rank - 1] == node->shape[node->rank - 1] ? source : NULL;
}

/* Whether each row of a computed table is one half twice over, as in cos(concat(angles, angles)). */
static bool has_equal_halves(const miai_node *table) {
    for (int depth = 0; table && table->op != MIAI_OP_CONCAT && depth < LONGEST_TABLE_CHAIN; depth++) {
        table = rows_source(table);
    }
    return table && table->op == MIAI_OP_CONCAT && table->input_count == 2 && table->inputs[0] == table->inputs[1] &&
           table->attrs->axis == table->rank - 1;
}

/* As times_table, for such a table. */
static const miai_node *times_computed_table(const miai_node *node, const miai_node **table) {
    for (size_t side = 0; node->op == MIAI_OP_MUL && node->rank == 4 && side < 2; side++) {
        *table = node->inputs[1 - side];
        if (same_shape(node, node->inputs[side]) && node->shape[3] > 1 &&
            aligned_size(*table, 4, 3) == node->shape[3] && has_equal_halves(*table)) {
            return node->inputs[side];
        }
    }
    return NULL;
}

/* Decoders compute their tables from the positions of the tokens, in each run. */
static bool match_computed_rotation(const miai_node *straight, const miai_node *crossed, rotation *found) {
    *found = (rotation){0};
    found->x = times_computed_table(straight, &found->tables[0]);
    const miai_node *swapped = found->x ? times_computed_table(crossed, &found->tables[1]) : NULL;
    double sign = 1;
    return swapped && same_shape(swapped, found->x) && miai_node_count(swapped) > 0 &&
           swaps_by_concat(swapped, found->x, &sign) && sign < 0;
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
    int64_t start = (int64_t)pair_distance(found);
    table = build_slice(r->g, table, table->rank - 1, start, own[3], found->interleaved ? 2 : 1);
    table = matcher_fold(r, slice_with_open_ends(r->g, r->primes, table));
    moves spread = turned(found, moves_expand(moves_none(table), (miai_ints){4, shape}));
    return moves_build(r, spread, INTS(shape[0], rows, shape[1] * shape[2] / rows * shape[3]));
}

/* The constant with the members of each pair as neighbours along its last axis. */
static const miai_node *paired_up(matcher *r, const rotation *found, const miai_node *constant) {
    if (found->interleaved) {
        return constant;
    }
    int64_t depth = found->x->shape[3];
    int64_t heads = (int64_t)miai_node_count(constant) / depth;
    moves halves = moves_reshape(moves_none(constant), INTS(heads, 2, depth / 2));
    return moves_build(r, moves_swap_last(halves), shape_as_ints(constant));
}

static bool is_constant_of_width(const miai_node *node, int64_t width) {
    return node->data && node->rank > 0 && node->shape[node->rank - 1] == width;
}

/*
 * Rebuilds a projection by constant weights so that it gives interleaved pairs, and if it can in the shape [N, T, H *
 * D], since a Reshape would part it from the rotation. NULL if the source is no such projection.
 */
static const miai_node *paired_projection(matcher *r, const rotation *found, const moves *source) {
    const miai_node *node = source->base;
    const int64_t width = source->shape[2] * source->shape[3];
    size_t side = node->op == MIAI_OP_ADD && node->inputs[0]->data ? 1 : 0;
    const miai_node *bias = node->op == MIAI_OP_ADD ? node->inputs[1 - side] : NULL;
    const miai_node *matmul = bias ? node->inputs[side] : node;
    bool is_plain = matmul->op == MIAI_OP_MATMUL ||
                    (matmul->op == MIAI_OP_MATMUL_COMPRESSED && matmul->input_count == 2 && !matmul->attrs->transposed);
    if (!is_plain || matmul->inputs[1]->rank != 2 || readers_of(r, node) > 1 || readers_of(r, matmul) > 1 ||
        !is_constant_of_width(matmul->inputs[1], width) || miai_node_count(matmul->inputs[1]) == 0 ||
        (bias && !is_constant_of_width(bias, width))) {
        return NULL;
    }
    const miai_node *inputs[] = {matmul->inputs[0], paired_up(r, found, matmul->inputs[1])};
    if (!bias || (int64_t)miai_node_count(bias) == width) {
        miai_ints shape = INTS(source->shape[0], source->shape[1], matmul->inputs[1]->shape[0]);
        inputs[0] = moves_build(r, moves_none(inputs[0]), shape);
        bias = bias ? moves_build(r, moves_none(bias), INTS(width)) : NULL;
    }
    const miai_node *result = graph_add_like(r->g, matmul, inputs);
    return bias ? graph_add_like(r->g, node, (const miai_node *[]){result, paired_up(r, found, bias)}) : result;
}

/* Backends rotate interleaved pairs in a GEMM's epilogue, so that form is built where the weights can be reordered. The
 * moves that restore the order cost nothing in an Attention, which only needs queries and keys to agree. */
static const miai_node *build_rotation(matcher *r, const rotation *found) {
    moves source = turned(found, moves_behind(r, found->x, false));
    const int64_t batch = source.shape[0];
    const int64_t tokens = source.shape[1];
    const int64_t heads = source.shape[2];
    const int64_t depth = source.shape[3];
    if (size_varies(r->primes, heads * depth)) {
        return matcher_needs_sizes(r);
    }
    /* Pairing needs a table for each head, which is only free if it is a constant. */
    bool pairs = found->tables[0]->data && moves_keep_order(&source);
    /* A reproducible Attention sums in the model's order, so a new order would have to be undone. */
    pairs = pairs && (found->interleaved || !r->g->reproducible);
    const miai_node *paired = pairs ? paired_projection(r, found, &source) : NULL;
    bool per_head = paired || tables_vary(found, found->heads_first ? 1 : 2);
    int64_t rows = per_head && !paired ? tokens * heads : tokens;
    const miai_node *inputs[3];
    inputs[0] = moves_build(r, paired ? moves_none(paired) : source, INTS(batch, rows, tokens * heads / rows * depth));
    inputs[1] = build_table(r, found, 0, per_head ? heads : 1, rows);
    inputs[2] = build_table(r, found, 1, per_head ? heads : 1, rows);
    if (!inputs[0] || !inputs[1] || !inputs[2]) {
        return NULL;
    }
    miai_attrs attrs = {.num_heads = per_head ? 1 : heads, .interleaved = paired || found->interleaved};
    moves result = moves_none(matcher_add(r, MIAI_OP_ROTARY_EMBEDDING, inputs, 3, &attrs));
    if (paired && !found->interleaved) {
        result = moves_swap_last(moves_reshape(result, INTS(batch, tokens, heads, depth / 2, 2)));
    }
    return moves_build(r, turned(found, moves_reshape(result, INTS(batch, tokens, heads, depth))),
                       shape_as_ints(found->x));
}

/* As times_table, but the table may be one that only a plan can compute. */
static const miai_node *times_plans_table(const matcher *r, const miai_node *node) {
    if (node->op != MIAI_OP_MUL || node->rank != 4) {
        return NULL;
    }
    size_t side = is_constant_in_plans(r, node->inputs[0]) ? 1 : 0;
    const miai_node *table = node->inputs[1 - side];
    return is_constant_in_plans(r, table) && aligned_size(table, 4, 3) == node->shape[3] ? node->inputs[side] : NULL;
}

static bool may_swap(const miai_node *node) {
    return node->op == MIAI_OP_CONCAT || node->op == MIAI_OP_GATHER || node->op == MIAI_OP_MUL;
}

/* Matching reads the tables, so a template cannot tell whether such a node is a rotation. */
static bool needs_real_sizes(const matcher *r, const miai_node *node) {
    const miai_node *left = node->op == MIAI_OP_ADD ? times_plans_table(r, node->inputs[0]) : NULL;
    const miai_node *right = left ? times_plans_table(r, node->inputs[1]) : NULL;
    return right && (may_swap(left) || may_swap(right));
}

const miai_node *fuse_rotary(matcher *r, const miai_node *node) {
    if (r->primes->count > 0 && needs_real_sizes(r, node)) {
        return matcher_needs_sizes(r);
    }
    rotation found;
    if (node->op != MIAI_OP_ADD || !miai_dtype_is_float(node->dtype) ||
        !(match_rotation(r, node->inputs[0], node->inputs[1], &found) ||
          match_rotation(r, node->inputs[1], node->inputs[0], &found) ||
          match_computed_rotation(node->inputs[0], node->inputs[1], &found) ||
          match_computed_rotation(node->inputs[1], node->inputs[0], &found))) {
        return NULL;
    }
    /* Either order gives the right values. The one in which the tokens come first in memory needs no copy. */
    moves source = moves_behind(r, found.x, false);
    found.heads_first = source.base == found.x ? tables_vary(&found, 2) : !moves_keep_order(&source);
    /* A single token may count as either. Computed tables should not be spread over the heads. */
    found.heads_first |= !found.tables[0]->data && found.x->shape[2] == 1 && !tables_vary(&found, 1);
    return build_rotation(r, &found);
}
