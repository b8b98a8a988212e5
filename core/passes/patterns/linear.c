#include "core/passes/patterns/linear.h"

#include "core/base/error.h"
#include "core/passes/fold.h"

#include <math.h>

#define MOST_FOLDED_DEPTH 5
#define MOST_MOVE_INPUTS 5 /* Slice */
/* Within these bounds, no product or ratio of three scales overflows. */
#define LARGEST_SCALE 0x1p40F
#define SMALLEST_DIVISOR 0x1p-40F

static const miai_node *fold_within(graph *g, const miai_node *node, int depth) {
    if (!node || node->data) {
        return node;
    }
    const miai_node *inputs[2] = {NULL};
    bool folds = depth > 0 && node->input_count > 0 && node->input_count <= COUNT_OF(inputs) &&
                 (miai_family_is_elementwise(node->family) || node->family == MIAI_FAMILY_MOVEMENT);
    for (size_t i = 0; folds && i < node->input_count; i++) {
        inputs[i] = fold_within(g, node->inputs[i], depth - 1);
        folds = inputs[i] != NULL;
    }
    const miai_node *result = folds ? fold_node(g, graph_add_like(g, node, inputs), NULL) : NULL;
    return result && result->data ? result : NULL;
}

const miai_node *nearby_constant(graph *g, const miai_node *node) {
    return fold_within(g, node, MOST_FOLDED_DEPTH);
}

static bool is_byte(miai_dtype dtype) {
    return (TYPES_BYTE & TYPE_BIT(dtype)) != 0;
}

static float first_of(const miai_node *constant) {
    return constant ? *(const float *)constant->data : 0;
}

static bool is_zero_point(float value, miai_dtype dtype) {
    float lowest = dtype == MIAI_I8 ? INT8_MIN : 0;
    return value >= lowest && value <= lowest + UINT8_MAX && value == floorf(value);
}

/* Whether a constant applies to `x` as a whole, or along the one axis that `*axis` has or now gets. */
static bool varies_along(const miai_node *constant, const miai_node *x, int *axis) {
    bool fits = constant && x->rank != RANK_UNKNOWN && constant->rank <= x->rank && miai_node_count(constant) > 0;
    for (int own = 0; fits && own < constant->rank; own++) {
        int position = own + x->rank - constant->rank;
        if (constant->shape[own] != 1) {
            fits = constant->shape[own] == x->shape[position] && (*axis == PER_TENSOR || *axis == position);
            *axis = position;
        }
    }
    return fits;
}

static bool has_usable_parameters(const dequantised *found) {
    bool usable = true;
    for (size_t i = 0, count = miai_node_count(found->scale); i < count; i++) {
        usable = usable && fabsf(((const float *)found->scale->data)[i]) <= LARGEST_SCALE;
    }
    for (size_t i = 0, count = found->zero ? miai_node_count(found->zero) : 0; i < count; i++) {
        usable = usable && is_zero_point(((const float *)found->zero->data)[i], found->bytes->dtype);
    }
    return usable;
}

bool match_dequantised(graph *g, const miai_node *node, dequantised *found) {
    if (node->op != MIAI_OP_MUL || node->dtype != MIAI_F32) {
        return false;
    }
    const miai_node *centred = node->inputs[0];
    const miai_node *cast = centred->op == MIAI_OP_SUB ? centred->inputs[0] : centred;
    if (cast->op != MIAI_OP_CAST || !is_byte(cast->inputs[0]->dtype)) {
        return false;
    }
    *found = (dequantised){cast->inputs[0], nearby_constant(g, node->inputs[1]), NULL, PER_TENSOR};
    found->zero = cast == centred ? NULL : nearby_constant(g, centred->inputs[1]);
    return varies_along(found->scale, cast, &found->axis) &&
           (cast == centred || varies_along(found->zero, cast, &found->axis)) && has_usable_parameters(found);
}

/* Whether the node's second input is one number, which leaves the shape as it is. */
static bool has_scalar(graph *g, const miai_node *node, float *value) {
    const miai_node *constant = nearby_constant(g, node->inputs[1]);
    int axis = PER_TENSOR;
    bool is_scalar = varies_along(constant, node->inputs[0], &axis) && axis == PER_TENSOR;
    *value = is_scalar ? first_of(constant) : 0;
    return is_scalar;
}

bool match_quantised(graph *g, const miai_node *node, quantised *found) {
    if (node->op != MIAI_OP_CAST || !is_byte(node->dtype) || node->inputs[0]->dtype != MIAI_F32) {
        return false;
    }
    const miai_node *shifted = node->inputs[0];
    const miai_node *rounded = shifted->op == MIAI_OP_ADD ? shifted->inputs[0] : shifted;
    if (rounded->op != MIAI_OP_ROUND || rounded->inputs[0]->op != MIAI_OP_DIV) {
        return false;
    }
    *found = (quantised){.source = rounded->inputs[0]->inputs[0], .dtype = node->dtype};
    return has_scalar(g, rounded->inputs[0], &found->scale) && found->scale >= SMALLEST_DIVISOR &&
           found->scale <= LARGEST_SCALE && (rounded == shifted || has_scalar(g, shifted, &found->zero)) &&
           is_zero_point(found->zero, node->dtype);
}

bool round_trips(const dequantised *from, const quantised *to) {
    return from->axis == PER_TENSOR && from->bytes->dtype == to->dtype && first_of(from->scale) == to->scale &&
           first_of(from->zero) == to->zero;
}

const miai_node *with_first_input(graph *g, const miai_node *node, const miai_node *first) {
    const miai_node *inputs[MOST_MOVE_INPUTS] = {first};
    for (size_t i = 1; i < node->input_count; i++) {
        inputs[i] = node->inputs[i];
    }
    return first ? graph_add(g, node->op, inputs, node->input_count, node->attrs) : NULL;
}
