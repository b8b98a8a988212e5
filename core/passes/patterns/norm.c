/* LayerNormalization and RMSNormalization. The bare norm is fused first, and its scale and bias when their nodes are
 * visited. */
#include "core/passes/patterns/arithmetic.h"
#include "core/passes/patterns/rules.h"

#include <math.h>

#define MOST_WRAPPERS 4 /* reshapes and scalar factors around a reduction */

/* A statistic of each row of `x`, a row being the axes from `axis` on. */
typedef struct rows {
    const miai_node *x;
    int axis;
} rows;

static bool same_rows(rows left, rows right) {
    return left.x == right.x && left.axis == right.axis;
}

static size_t row_length(rows of) {
    return miai_shape_count(of.x->rank - of.axis, of.x->shape + of.axis);
}

static const miai_node *unshaped(const miai_node *node) {
    return node->op == MIAI_OP_RESHAPE ? node->inputs[0] : node;
}

/* Whether the node has a value for each row, and broadcasts along it. */
static bool lines_up(const miai_node *node, rows of) {
    bool fits = node->rank <= of.x->rank;
    for (int axis = 0; fits && axis < of.x->rank; axis++) {
        fits = aligned_size(node, of.x->rank, axis) == (axis < of.axis ? of.x->shape[axis] : 1);
    }
    return fits;
}

/* Whether the node holds the rows' means, in any shape. */
static bool is_mean(const matcher *r, const miai_node *node, rows *of) {
    double factor = 1;
    for (int i = 0; i < MOST_WRAPPERS; i++) {
        const miai_node *scaled = scaled_operand(node, &factor);
        node = scaled ? scaled : unshaped(node);
    }
    if (node->op != MIAI_OP_REDUCE_MEAN && node->op != MIAI_OP_REDUCE_SUM) {
        return false;
    }
    miai_ints axes = node->attrs->axes;
    *of = (rows){node->inputs[0], node->inputs[0]->rank - (int)axes.count};
    bool needs_length = node->op == MIAI_OP_REDUCE_SUM && size_varies(r->primes, (int64_t)row_length(*of));
    return axes.count > 0 && axes.items[0] == of->axis && row_length(*of) > 0 && !needs_length &&
           is_rounding_of(factor * (node->op == MIAI_OP_REDUCE_SUM ? (double)row_length(*of) : 1), 1,
                          node_written_type(node));
}

/* If the node is the square of x, returns x. Otherwise NULL. */
static const miai_node *squared(const miai_node *node) {
    bool is_square =
        (node->op == MIAI_OP_MUL && node->inputs[0] == node->inputs[1]) ||
        (node->op == MIAI_OP_POW && !notes_of(node)->has_varying_operand && is_filled_with(node->inputs[1], 2));
    return is_square && same_shape(node, node->inputs[0]) ? node->inputs[0] : NULL;
}

static bool is_mean_square(const matcher *r, const miai_node *node, rows *of) {
    if (!is_mean(r, node, of)) {
        return false;
    }
    of->x = squared(of->x);
    return of->x != NULL;
}

/* Whether the node is x minus the means of its rows. */
static bool is_centred(const matcher *r, const miai_node *node, rows *of) {
    return node->op == MIAI_OP_SUB && is_mean(r, node->inputs[1], of) && of->x == node->inputs[0] &&
           lines_up(node->inputs[1], *of);
}

/* The other operand of a commutative op, if one is a scalar; otherwise the node. */
static const miai_node *beside_scalar(const miai_node *node, miai_op op, double *value) {
    for (size_t side = 0; node->op == op && side < 2; side++) {
        if (scalar_operand(node, side, value)) {
            return unshaped(node->inputs[1 - side]);
        }
    }
    return node;
}

/* Whether the node is the variance: the mean square of the centred rows, or the mean square minus the squared mean,
 * which may be clamped at 0. */
static bool is_variance(const matcher *r, const miai_node *node, rows of) {
    rows found;
    if (is_mean_square(r, node, &found)) {
        return found.axis == of.axis && is_centred(r, found.x, &found) && same_rows(found, of);
    }
    double floor = 0;
    node = beside_scalar(node, MIAI_OP_MAX, &floor);
    if (floor != 0 || node->op != MIAI_OP_SUB || !same_shape(node->inputs[0], node->inputs[1])) {
        return false;
    }
    const miai_node *mean = squared(node->inputs[1]);
    return mean && is_mean(r, mean, &found) && same_rows(found, of) && is_mean_square(r, node->inputs[0], &found) &&
           same_rows(found, of);
}

/* If the factor amounts to 1 / sqrt(v), returns v. */
static const miai_node *under_inverse_root(const miai_node *factor, bool divides) {
    double power = 0.5;
    factor = unshaped(factor);
    if (factor->op != MIAI_OP_SQRT && !(factor->op == MIAI_OP_POW && scalar_operand(factor, 1, &power))) {
        return NULL;
    }
    const miai_node *base = factor->inputs[0];
    double numerator = 0;
    if (base->op == MIAI_OP_DIV && scalar_operand(base, 0, &numerator) && numerator == 1) {
        base = base->inputs[1];
        power = -power;
    }
    return power == (divides ? 0.5 : -0.5) ? unshaped(base) : NULL;
}

/* A constant with a value for each element of a row, in the shape that a norm takes; or NULL. */
static const miai_node *as_parameter(matcher *r, const miai_node *constant, rows of) {
    bool fits = constant->data && constant->rank <= of.x->rank;
    for (int axis = 0; fits && axis < of.x->rank; axis++) {
        fits = aligned_size(constant, of.x->rank, axis) == (axis < of.axis ? 1 : of.x->shape[axis]);
    }
    int rank = of.x->rank - of.axis;
    if (!fits || constant->rank == rank) {
        return fits ? constant : NULL;
    }
    return matcher_fold(r, build_reshape_exact(r->g, constant, rank, of.x->shape + of.axis));
}

static const miai_node *row_of_ones(matcher *r, rows of) {
    miai_ints shape = {(size_t)(of.x->rank - of.axis), of.x->shape + of.axis};
    return matcher_fold(r, build_expand(r->g, build_scalar(r->g, of.x->dtype, 1), shape));
}

/* Builds a norm if the factor at `x_at` is the rows, and the one at `root_at` divides by their deviation. A third
 * factor is the scale. */
static const miai_node *build_norm(matcher *r, const factorization *whole, size_t x_at, size_t root_at) {
    const miai_node *spread = under_inverse_root(whole->factors[root_at], whole->divides[root_at]);
    if (!spread) {
        return NULL;
    }
    miai_attrs attrs = {0};
    spread = beside_scalar(spread, MIAI_OP_ADD, &attrs.epsilon);
    rows of;
    bool centred = is_centred(r, whole->factors[x_at], &of) && is_variance(r, spread, of);
    if (!(centred || (is_mean_square(r, spread, &of) && of.x == whole->factors[x_at])) ||
        !lines_up(whole->factors[root_at], of) || !isfinite(attrs.epsilon) || attrs.epsilon < 0) {
        return NULL;
    }
    size_t scale_at = 3 - x_at - root_at;
    const miai_node *scale = whole->count == 2 ? row_of_ones(r, of) : as_parameter(r, whole->factors[scale_at], of);
    if (!scale || (whole->count == 3 && whole->divides[scale_at])) {
        return NULL;
    }
    attrs.axis = of.axis;
    miai_op op = centred ? MIAI_OP_LAYER_NORMALIZATION : MIAI_OP_RMS_NORMALIZATION;
    return matcher_add(r, op, (const miai_node *[]){of.x, scale}, 2, &attrs);
}

const miai_node *fuse_norm(matcher *r, const miai_node *node) {
    factorization whole;
    if (!factorize(r, node, &whole) || whole.coefficient != 1 || whole.count > 3) {
        return NULL;
    }
    const miai_node *norm = NULL;
    for (size_t x_at = 0; x_at < whole.count; x_at++) {
        bool may_be_x = !whole.divides[x_at] && same_shape(whole.factors[x_at], node);
        for (size_t root_at = 0; may_be_x && !norm && root_at < whole.count; root_at++) {
            norm = root_at == x_at ? NULL : build_norm(r, &whole, x_at, root_at);
        }
    }
    return norm;
}

static bool has_room_for(const miai_node *norm, miai_op op) {
    bool is_layer_norm = norm->op == MIAI_OP_LAYER_NORMALIZATION;
    if (!(is_layer_norm || norm->op == MIAI_OP_RMS_NORMALIZATION) || norm->input_count > 2) {
        return false;
    }
    return op == MIAI_OP_ADD ? is_layer_norm : is_filled_with(norm->inputs[1], 1);
}

const miai_node *fuse_norm_parameter(matcher *r, const miai_node *node) {
    if (node->op != MIAI_OP_MUL && node->op != MIAI_OP_ADD) {
        return NULL;
    }
    size_t side = node->inputs[0]->data ? 1 : 0;
    const miai_node *norm = node->inputs[side];
    if (!has_room_for(norm, node->op) || readers_of(r, norm) > 1) {
        return NULL;
    }
    const miai_node *parameter = as_parameter(r, node->inputs[1 - side], (rows){norm, (int)norm->attrs->axis});
    if (!parameter) {
        return NULL;
    }
    size_t count = node->op == MIAI_OP_MUL ? 2 : 3;
    const miai_node *inputs[3] = {norm->inputs[0], norm->inputs[1]};
    inputs[count - 1] = parameter;
    return graph_name(r->g, graph_add(r->g, norm->op, inputs, count, norm->attrs), NULL, node_title(norm));
}
