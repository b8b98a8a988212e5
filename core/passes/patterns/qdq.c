#include "core/passes/patterns/qdq.h"

#include "core/passes/patterns/linear.h"
#include "core/passes/patterns/lookup.h"
#include "core/passes/rewrite.h"

#include <stdlib.h>

#define MOST_STEPS 8      /* that a rule looks back along one path */
#define MOST_VISITS 256   /* along all paths, where a Concat makes several */
#define LONGEST_SUM 33025 /* products of numbers up to 255, which then fit i32 */

static bool keeps_every_element(miai_op op) {
    return op == MIAI_OP_IDENTITY || op == MIAI_OP_RESHAPE || op == MIAI_OP_TRANSPOSE || op == MIAI_OP_EXPAND;
}

/* ---- Products ---- */

/* Follows the axis of the scales through a move. */
static bool move_axis(const miai_node *move, int *axis) {
    if (*axis == PER_TENSOR || move->op == MIAI_OP_IDENTITY) {
        return true;
    }
    for (int to = 0; move->op == MIAI_OP_TRANSPOSE && to < move->rank; to++) {
        if (move->attrs->perm.items[to] == *axis) {
            *axis = to;
            return true;
        }
    }
    return move->op == MIAI_OP_RESHAPE && *axis == 0 && move->rank > 0 && move->shape[0] == move->inputs[0]->shape[0];
}

/* A dequantised tensor, perhaps moved afterwards. `found->bytes` are then moved alike. */
static bool find_operand(graph *g, const miai_node *node, int steps, dequantised *found) {
    if (!keeps_every_element(node->op) && node->op != MIAI_OP_SLICE) {
        return match_dequantised(g, node, found);
    }
    if (steps == 0 || !find_operand(g, node->inputs[0], steps - 1, found) || !move_axis(node, &found->axis)) {
        return false;
    }
    found->bytes = with_first_input(g, node, found->bytes);
    return found->bytes && found->bytes->rank != RANK_UNKNOWN;
}

/* A Softmax's row sums to 1, and rounding at most doubles an element. So its length cannot make a sum overflow. */
static bool has_bounded_rows(graph *g, const dequantised *left) {
    quantised weights;
    return match_quantised(g, left->bytes, &weights) && round_trips(left, &weights) &&
           weights.source->op == MIAI_OP_SOFTMAX && weights.source->attrs->axis == weights.source->rank - 1 &&
           2 / weights.scale <= LONGEST_SUM * UINT8_MAX;
}

static bool sums_fit(graph *g, const miai_node *node, const dequantised *left, const miai_node *right) {
    bool is_conv = node->op == MIAI_OP_CONV;
    int first = is_conv ? 1 : right->rank > 1 ? right->rank - 2 : 0;
    double length = 1;
    for (int axis = first; axis < (is_conv ? right->rank : first + 1); axis++) {
        length *= dim_is_number(right->shape[axis]) ? (double)right->shape[axis] : LONGEST_SUM + 1;
    }
    return length <= LONGEST_SUM || (!is_conv && has_bounded_rows(g, left));
}

/* A parameter as a scalar, or with `trailing` axes of size 1 after its own. */
static const miai_node *as_vector(graph *g, const miai_node *parameter, size_t trailing) {
    bool is_single = node_is_sized(parameter) && miai_node_count(parameter) == 1;
    return is_single ? build_reshape_exact(g, parameter, 0, NULL)
                     : build_reshape(g, parameter, (miai_ints){1 + trailing, (const int64_t[]){-1, 1, 1}});
}

static const miai_node *zero_point(graph *g, const dequantised *operand) {
    miai_dtype dtype = operand->bytes->dtype;
    return operand->zero ? build_cast(g, as_vector(g, operand->zero, 0), dtype) : build_scalar(g, dtype, 0);
}

/* For a MatMul or a Conv. The sums are exact, and one factor scales them. */
static const miai_node *fuse_product(graph *g, const miai_node *node) {
    bool is_conv = node->op == MIAI_OP_CONV;
    dequantised left;
    dequantised right;
    if (!find_operand(g, node->inputs[0], MOST_STEPS, &left) || left.axis != PER_TENSOR ||
        !find_operand(g, node->inputs[1], MOST_STEPS, &right) || !sums_fit(g, node, &left, right.bytes)) {
        return NULL;
    }
    int columns = is_conv ? 0 : right.bytes->rank > 1 ? right.bytes->rank - 1 : PER_TENSOR;
    if (right.axis != PER_TENSOR && right.axis != columns) {
        return NULL;
    }
    const miai_node *inputs[] = {left.bytes, right.bytes, zero_point(g, &left), zero_point(g, &right)};
    const miai_node *sums =
        graph_add(g, is_conv ? MIAI_OP_CONV_INTEGER : MIAI_OP_MATMUL_INTEGER, inputs, 4, is_conv ? node->attrs : NULL);
    size_t trailing = is_conv ? 2 : 0;
    const miai_node *factor =
        build_binary(g, MIAI_OP_MUL, as_vector(g, left.scale, 0), as_vector(g, right.scale, trailing));
    const miai_node *y = build_binary(g, MIAI_OP_MUL, build_cast(g, sums, MIAI_F32), nearby_constant(g, factor));
    return node->input_count > 2 ? build_binary(g, MIAI_OP_ADD, y, as_vector(g, node->inputs[2], trailing)) : y;
}

/* ---- Quantising ---- */

/* Where `x` is scaled sums with constants added or as bounds: x / scale, by dividing those constants. Else NULL. */
static const miai_node *divide_constants(graph *g, const miai_node *x, float scale, int steps) {
    if (steps == 0 || x->input_count == 0) {
        return NULL;
    }
    const miai_node *first = x->inputs[0];
    if (x->op == MIAI_OP_RELU) {
        return with_first_input(g, x, divide_constants(g, first, scale, steps - 1));
    }
    bool is_base = x->op == MIAI_OP_MUL && first->op == MIAI_OP_CAST && op_has_zero_points(first->inputs[0]->op);
    bool commutes = x->op == MIAI_OP_ADD || x->op == MIAI_OP_MIN || x->op == MIAI_OP_MAX;
    first = is_base ? first : commutes ? divide_constants(g, first, scale, steps - 1) : NULL;
    const miai_node *constant = first ? nearby_constant(g, x->inputs[1]) : NULL;
    return constant ? build_binary(g, x->op, first, build_with_scalar(g, MIAI_OP_DIV, constant, scale)) : NULL;
}

/* A quantisation on its way back through the ops before it. */
typedef struct hoist {
    quantised to;
    const miai_node *factor; /* a scalar that multiplies the source first, or NULL */
    bool must_cancel;        /* it has passed an op that drops elements, and must not cost more there */
    int steps;
    int *visits; /* that are left */
} hoist;

static const miai_node *quantise_here(graph *g, const miai_node *x, const hoist *how) {
    const miai_node *source = how->factor ? build_binary(g, MIAI_OP_MUL, x, how->factor) : x;
    const miai_node *ratio = source ? divide_constants(g, source, how->to.scale, MOST_STEPS) : NULL;
    ratio = ratio ? ratio : build_with_scalar(g, MIAI_OP_DIV, source, how->to.scale);
    const miai_node *rounded = build_unary(g, MIAI_OP_ROUND, ratio);
    return build_cast(g, how->to.zero != 0 ? build_with_scalar(g, MIAI_OP_ADD, rounded, how->to.zero) : rounded,
                      how->to.dtype);
}

static const miai_node *quantise(graph *g, const miai_node *x, hoist how);

static const miai_node *quantise_parts(graph *g, const miai_node *concat, hoist how) {
    const miai_node **parts = (const miai_node **)calloc(concat->input_count, sizeof(const miai_node *));
    if (!parts) {
        return graph_no_memory(g);
    }
    size_t count = 0;
    while (count < concat->input_count && (parts[count] = quantise(g, concat->inputs[count], how))) {
        count++;
    }
    const miai_node *joined = count == concat->input_count ? build_concat(g, parts, count, concat->attrs->axis) : NULL;
    free((void *)parts);
    return joined;
}

/* Exchanges the zero point and 0, which is what a Gather gives for an index out of range. */
static const miai_node *swap_zero(graph *g, const miai_node *bytes, float zero) {
    return bytes && zero != 0 ? build_with_scalar(g, MIAI_OP_BITWISE_XOR, bytes, zero) : bytes;
}

/* For ops that pick some elements. Those of an empty window or axis are infinite, and so saturate to the identity. */
static const miai_node *pick_bytes(graph *g, const miai_node *x, hoist how) {
    how.must_cancel = true;
    const miai_node *bytes = quantise(g, x->inputs[0], how);
    if (bytes && x->op == MIAI_OP_MAX_POOL) { /* which takes only floats */
        return build_cast(g, with_first_input(g, x, build_cast(g, bytes, MIAI_F32)), how.to.dtype);
    }
    float zero = x->op == MIAI_OP_GATHER ? how.to.zero : 0;
    return swap_zero(g, with_first_input(g, x, swap_zero(g, bytes, zero)), zero);
}

/* The op of `x` on quantised inputs, or NULL. */
static const miai_node *quantise_inputs(graph *g, const miai_node *x, hoist how) {
    switch (x->op) {
    case MIAI_OP_CONCAT:
        return quantise_parts(g, x, how);
    case MIAI_OP_SLICE:
    case MIAI_OP_GATHER:
    case MIAI_OP_MAX_POOL:
    case MIAI_OP_REDUCE_MIN:
    case MIAI_OP_REDUCE_MAX:
        return pick_bytes(g, x, how);
    case MIAI_OP_MUL: /* as between the heads of an attention and their MatMul */
        if (how.factor || x->inputs[1]->rank != 0 || !keeps_every_element(x->inputs[0]->op)) {
            return NULL;
        }
        how.factor = nearby_constant(g, x->inputs[1]);
        return how.factor ? quantise(g, x->inputs[0], how) : NULL;
    default:
        return keeps_every_element(x->op) ? with_first_input(g, x, quantise(g, x->inputs[0], how)) : NULL;
    }
}

/* Quantises as early as it can: there it joins the kernel that computes the values, or cancels out. */
static const miai_node *quantise(graph *g, const miai_node *x, hoist how) {
    dequantised from;
    if (!how.factor && match_dequantised(g, x, &from) && round_trips(&from, &how.to)) {
        return from.bytes;
    }
    const miai_node *moved = how.steps-- > 0 && (*how.visits)-- > 0 ? quantise_inputs(g, x, how) : NULL;
    return moved || how.must_cancel ? moved : quantise_here(g, x, &how);
}

/* ---- The pass ---- */

static const miai_node *fuse_node(graph *g, const miai_node *old, const miai_node *const *inputs, void *user) {
    (void)user;
    const miai_node *copy = graph_add_like(g, old, inputs);
    const miai_node *fused = NULL;
    quantised to;
    if (copy && copy->dtype == MIAI_F32 && (copy->op == MIAI_OP_MATMUL || copy->op == MIAI_OP_CONV)) {
        fused = fuse_product(g, copy);
    } else if (copy && match_quantised(g, copy, &to)) {
        fused = quantise(g, to.source, (hoist){.to = to, .steps = MOST_STEPS, .visits = &(int){MOST_VISITS}});
    }
    return !fused ? copy : fused->index > copy->index ? rewrite_keep_names(g, fused, old) : fused;
}

/* Whether an activation is quantised, or enters as bytes. Quantised weights alone give this pass nothing to do. */
static bool has_byte_activations(const graph *g) {
    for (size_t i = 0; i < g->node_count; i++) {
        const miai_node *node = g->nodes[i];
        bool is_made = node->op == MIAI_OP_INPUT || (node->op == MIAI_OP_CAST && node->inputs[0]->dtype == MIAI_F32);
        if (is_made && (TYPES_BYTE & TYPE_BIT(node->dtype))) {
            return true;
        }
    }
    return false;
}

graph *pass_fuse_qdq(graph *g, miai_error *error) {
    if (!g || !has_byte_activations(g)) {
        return g;
    }
    graph *fused = graph_rewrite(g, &(rewrite){.visit = fuse_node}, error);
    graph_free(g);
    graph *tabulated = fused ? pass_tabulate(fused, error) : NULL;
    graph_free(fused);
    return tabulated;
}
