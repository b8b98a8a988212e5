#include "gpu/half/magnitude.h"

#include <stdlib.h>

#define NO_AXIS (-1)
#define MOST_CHANNELS 65536     /* a longer axis is taken as a whole */
#define LARGEST_IN_DEVIATIONS 2 /* how far above the mean the largest of many lies */

typedef struct estimator {
    magnitude *all;
    bool failed;
} estimator;

static const magnitude *of(const estimator *e, const miai_node *node) {
    return &e->all[node->index];
}

static int axis_of(const estimator *e, const miai_node *node) {
    return of(e, node)->channels ? of(e, node)->axis : NO_AXIS;
}

/* The node's elements at one index of an axis. */
static moments at(const estimator *e, const miai_node *node, int axis, int64_t index) {
    return axis != NO_AXIS && axis_of(e, node) == axis ? of(e, node)->channels[index] : of(e, node)->whole;
}

/* ---- Ops that keep channels apart ---- */

static size_t elements_after(const miai_node *node, int axis) {
    return miai_shape_count(node->rank - axis - 1, node->shape + axis + 1);
}

static bool is_reduction(const miai_node *node) {
    return node->family == MIAI_FAMILY_REDUCTION;
}

/* Where the first input's channels are after a view or a reduction. */
static int moved_axis(const miai_node *node, int from) {
    const miai_node *x = node->inputs[0];
    int moved = node->op == MIAI_OP_RESHAPE ? NO_AXIS : from + (node->op == MIAI_OP_EXPAND) * (node->rank - x->rank);
    for (size_t i = 0; is_reduction(node) && i < node->attrs->axes.count; i++) {
        if (node->attrs->axes.items[i] == from) {
            return NO_AXIS;
        }
        moved -= !node->attrs->keepdims && node->attrs->axes.items[i] < from;
    }
    for (int axis = 0; axis < node->rank; axis++) {
        bool same_run = node->shape[axis] == x->shape[from] && elements_after(node, axis) == elements_after(x, from);
        if ((node->op == MIAI_OP_RESHAPE && same_run) ||
            (node->op == MIAI_OP_TRANSPOSE && node->attrs->perm.items[axis] == from)) {
            moved = axis;
        }
    }
    return moved;
}

static int channel_axis(const estimator *e, const miai_node *node) {
    int first = axis_of(e, node->inputs[0]);
    if (gpu_is_view(node) || is_reduction(node)) {
        return first == NO_AXIS ? NO_AXIS : moved_axis(node, first);
    }
    switch (node->op) {
    case MIAI_OP_CONV:
    case MIAI_OP_MAX_POOL:
    case MIAI_OP_AVERAGE_POOL:
    case MIAI_OP_BATCH_NORMALIZATION:
        return 1;
    case MIAI_OP_MATMUL:
    case MIAI_OP_LAYER_NORMALIZATION:
    case MIAI_OP_RMS_NORMALIZATION:
    case MIAI_OP_ATTENTION:
        return node->rank - 1;
    case MIAI_OP_CONCAT:
        return first == NO_AXIS ? (int)node->attrs->axis : first;
    case MIAI_OP_GATHER:
    case MIAI_OP_SOFTMAX:
    case MIAI_OP_ROTARY_EMBEDDING:
    case MIAI_OP_MATMUL_INTEGER:
    case MIAI_OP_CONV_INTEGER:
    case MIAI_OP_CUM_SUM:
    case MIAI_OP_ARG_SORT:
    case MIAI_OP_SCATTER_ELEMENTS:
    case MIAI_OP_ROI_ALIGN:
        return NO_AXIS;
    default:
        break;
    }
    for (size_t i = 0; i < node->input_count; i++) {
        const miai_node *input = node->inputs[i];
        if (axis_of(e, input) != NO_AXIS) {
            return axis_of(e, input) + node->rank - input->rank;
        }
    }
    return NO_AXIS;
}

/* One channel of the node that is being estimated, or with NO_AXIS all of it. */
typedef struct channel {
    const miai_node *node;
    int axis;
    int64_t index;
} channel;

static moments broadcast(const estimator *e, channel c, size_t position) {
    const miai_node *input = c.node->inputs[position];
    return at(e, input, c.axis == NO_AXIS ? NO_AXIS : c.axis - (c.node->rank - input->rank), c.index);
}

static moments moved(const estimator *e, channel c) {
    const miai_node *x = c.node->inputs[0];
    if (c.node->op == MIAI_OP_SLICE && c.axis != NO_AXIS) {
        return at(e, x, c.axis, c.node->attrs->starts.items[c.axis] + c.index * c.node->attrs->steps.items[c.axis]);
    }
    return at(e, x, c.axis == NO_AXIS ? NO_AXIS : axis_of(e, x), c.index);
}

static moments joined(const estimator *e, channel c) {
    moments largest = {0, 0};
    for (size_t i = 0; i < c.node->input_count; i++) {
        const miai_node *part = c.node->inputs[i];
        if (c.axis != c.node->attrs->axis) {
            moments own = at(e, part, c.axis, c.index);
            largest = isnan(mean_square(own)) || mean_square(own) > mean_square(largest) ? own : largest;
        } else if (c.index < part->shape[c.axis]) {
            return at(e, part, c.axis, c.index);
        } else {
            c.index -= part->shape[c.axis];
        }
    }
    return largest;
}

/* The elements of one window are taken to vary together, which gives the larger result. */
static moments pooled(const estimator *e, const miai_node *node, moments x) {
    double count = (double)miai_node_count(node->inputs[0]) / (double)miai_node_count(node);
    switch (node->op) {
    case MIAI_OP_REDUCE_SUM:
        return of(e, node->inputs[0])->is_input ? (moments){count, 0} : moments_product(x, (moments){count, 0});
    case MIAI_OP_REDUCE_MAX:
    case MIAI_OP_MAX_POOL:
        return (moments){x.mean + LARGEST_IN_DEVIATIONS * sqrt(x.variance), x.variance};
    case MIAI_OP_REDUCE_MIN:
        return (moments){x.mean - LARGEST_IN_DEVIATIONS * sqrt(x.variance), x.variance};
    case MIAI_OP_REDUCE_MEAN:
    case MIAI_OP_AVERAGE_POOL:
        return x;
    default:
        return MOMENTS_UNKNOWN;
    }
}

static moments normalised(const estimator *e, channel c) {
    double square = mean_square(of(e, c.node->inputs[0])->whole);
    moments unit = {0, isfinite(square) ? square / (square + c.node->attrs->epsilon) : 1};
    moments scaled = moments_product(unit, broadcast(e, c, 1));
    return c.node->input_count > 2 ? moments_sum(scaled, broadcast(e, c, 2)) : scaled;
}

static moments batch_normalised(const estimator *e, channel c) {
    const miai_node *const *inputs = c.node->inputs;
    int own = c.axis == NO_AXIS ? NO_AXIS : 0;
    moments mean = at(e, inputs[3], own, c.index);
    moments x = moments_sum(at(e, inputs[0], c.axis, c.index), (moments){-mean.mean, mean.variance});
    x = moments_product(x, (moments){1 / sqrt(at(e, inputs[4], own, c.index).mean + c.node->attrs->epsilon), 0});
    return moments_sum(moments_product(x, at(e, inputs[1], own, c.index)), at(e, inputs[2], own, c.index));
}

/* An input that multiplies or divides a computed tensor is most often a mask, so there it counts as 1. */
static moments elementwise(const estimator *e, channel c) {
    moments inputs[3] = {{0, 0}};
    if (c.node->input_count > 3) {
        return MOMENTS_UNKNOWN;
    }
    for (size_t i = 0; i < c.node->input_count; i++) {
        bool scales = c.node->op == MIAI_OP_MUL || (c.node->op == MIAI_OP_DIV && i == 1);
        const miai_node *other = scales ? c.node->inputs[1 - i] : NULL;
        bool is_mask = scales && of(e, c.node->inputs[i])->is_input && !other->data && !of(e, other)->is_input;
        inputs[i] = is_mask ? (moments){1, 0} : broadcast(e, c, i);
    }
    return moments_of_elementwise(c.node, inputs);
}

/* ---- Conv and MatMul ---- */

/* One output column's weights: `channels` runs of `taps`, which meet the left operand from channel `first` on. */
typedef struct column {
    const float *weights;
    size_t stride;
    int64_t channels;
    size_t taps;
    int64_t first;
    int left_axis;
} column;

static moments weighted_sum(estimator *e, const miai_node *node, column terms) {
    moments sum = {0, 0};
    double signal = 0;
    double weight_squares = 0;
    double operand_squares = 0;
    double largest = 0;
    for (int64_t i = 0; i < terms.channels; i++) {
        double total = 0;
        double squares = 0;
        for (size_t tap = 0; tap < terms.taps; tap++) {
            double weight = terms.weights[((size_t)i * terms.taps + tap) * terms.stride];
            total += weight;
            squares += weight * weight;
        }
        moments x = at(e, node->inputs[0], terms.left_axis, terms.first + i);
        sum = moments_sum(sum, (moments){total * x.mean, squares * x.variance});
        signal += squares * mean_square(x);
        weight_squares += squares;
        operand_squares += mean_square(x);
        largest = squares > largest ? squares : largest;
    }
    /* A column of zeros gives NaN, which fmin skips. */
    magnitude *own = &e->all[node->index];
    own->operand_size = fmin(own->operand_size, sqrt(signal / weight_squares));
    own->weight_share = fmin(own->weight_share, sqrt(signal / operand_squares / largest));
    return sum;
}

static bool has_plain_weights(const miai_node *node) {
    const miai_node *right = node->inputs[1];
    bool is_matrix = right->rank == 2 || node->op == MIAI_OP_CONV;
    return right->data && is_matrix && node->shape[node->op == MIAI_OP_CONV ? 1 : node->rank - 1] <= MOST_CHANNELS;
}

static moments multiplied(estimator *e, channel c) {
    const miai_node *left = c.node->inputs[0];
    const miai_node *right = c.node->inputs[1];
    bool is_conv = c.node->op == MIAI_OP_CONV;
    size_t depth = is_conv ? elements_after(right, 0) : (size_t)left->shape[left->rank - 1];
    const float *weights = right->data;
    moments sum = {0, 0};
    if (!has_plain_weights(c.node)) {
        sum.variance = (double)depth * mean_square(of(e, left)->whole) * mean_square(of(e, right)->whole);
        e->all[c.node->index].operand_size = sqrt(mean_square(of(e, left)->whole));
    } else if (is_conv) {
        int64_t first = c.index / (right->shape[0] / c.node->attrs->group) * right->shape[1];
        column terms = {weights + (size_t)c.index * depth, 1, right->shape[1], elements_after(right, 1), first, 1};
        sum = weighted_sum(e, c.node, terms);
    } else {
        column terms = {weights + c.index, (size_t)right->shape[1], right->shape[0], 1, 0, left->rank - 1};
        sum = weighted_sum(e, c.node, terms);
    }
    bool has_bias = c.node->input_count > 2;
    return has_bias ? moments_sum(sum, at(e, c.node->inputs[2], c.axis == NO_AXIS ? NO_AXIS : 0, c.index)) : sum;
}

/* ---- The walk ---- */

static moments computed(estimator *e, channel c) {
    const miai_node *const *inputs = c.node->inputs;
    if (c.node->dtype == MIAI_BOOL) {
        return (moments){0.5, 0.25};
    }
    if (gpu_is_view(c.node) || is_reduction(c.node)) {
        return is_reduction(c.node) ? pooled(e, c.node, moved(e, c)) : moved(e, c);
    }
    switch (c.node->op) {
    case MIAI_OP_CONV:
    case MIAI_OP_MATMUL:
        return multiplied(e, c);
    case MIAI_OP_CONCAT:
        return joined(e, c);
    case MIAI_OP_GATHER:
        return of(e, inputs[0])->whole;
    case MIAI_OP_MAX_POOL:
    case MIAI_OP_AVERAGE_POOL:
        return pooled(e, c.node, at(e, inputs[0], c.axis, c.index));
    case MIAI_OP_SOFTMAX:
        return (moments){1 / (double)c.node->shape[c.node->attrs->axis], 0};
    case MIAI_OP_LAYER_NORMALIZATION:
    case MIAI_OP_RMS_NORMALIZATION:
        return normalised(e, c);
    case MIAI_OP_BATCH_NORMALIZATION:
        return batch_normalised(e, c);
    case MIAI_OP_ROTARY_EMBEDDING:
        return (moments){0, mean_square(of(e, inputs[0])->whole) *
                                (mean_square(of(e, inputs[1])->whole) + mean_square(of(e, inputs[2])->whole))};
    case MIAI_OP_ATTENTION:
        return at(e, inputs[2], inputs[2]->shape[2] == c.node->shape[2] ? c.axis : NO_AXIS, c.index);
    case MIAI_OP_CUM_SUM:
    case MIAI_OP_ARG_SORT:
    case MIAI_OP_SCATTER_ELEMENTS:
    case MIAI_OP_ROI_ALIGN:
        return MOMENTS_UNKNOWN;
    default:
        return elementwise(e, c);
    }
}

static moments of_input(miai_dtype dtype) {
    if (miai_dtype_is_float(dtype) || dtype == MIAI_BOOL) {
        return (moments){0, 1};
    }
    return miai_dtype_size(dtype) == 1 ? (moments){0, INT8_MAX * INT8_MAX} : MOMENTS_UNKNOWN;
}

static double constant_element(const miai_node *node, size_t index) {
    switch (node->dtype) {
    case MIAI_F32:
        return ((const float *)node->data)[index];
    case MIAI_F16:
        return miai_f16_to_f32(((const uint16_t *)node->data)[index]);
    case MIAI_BF16:
        return miai_bf16_to_f32(((const uint16_t *)node->data)[index]);
    default:
        break;
    }
    size_t size = miai_dtype_size(node->dtype);
    uint64_t bits = 0;
    memcpy(&bits, (const char *)node->data + index * size, size);
    bool is_negative = miai_dtype_is_signed(node->dtype) && bits >> (8 * size - 1);
    return (double)bits - (is_negative ? ldexp(1, 8 * (int)size) : 0);
}

/* A constant's channels are on its last axis that is longer than 1. */
static moments of_constant(channel c) {
    size_t stride = c.axis == NO_AXIS ? 1 : (size_t)c.node->shape[c.axis];
    size_t count = miai_node_count(c.node) / stride;
    double mean = 0;
    double square = 0;
    for (size_t i = 0; i < count; i++) {
        double value = constant_element(c.node, i * stride + (size_t)c.index);
        mean += value / (double)count;
        square += value * value / (double)count;
    }
    return isfinite(square) ? (moments){mean, fmax(square - mean * mean, 0)} : MOMENTS_UNKNOWN;
}

static int last_long_axis(const miai_node *node) {
    int axis = node->rank - 1;
    while (axis >= 0 && node->shape[axis] == 1) {
        axis--;
    }
    return axis;
}

static moments of_channel(estimator *e, channel c) {
    if (c.node->input_count > 0) {
        return computed(e, c);
    }
    return c.node->data ? of_constant(c) : of_input(c.node->dtype);
}

static void estimate(estimator *e, const miai_node *node) {
    magnitude *own = &e->all[node->index];
    int axis = node->input_count > 0 ? channel_axis(e, node) : NO_AXIS;
    axis = node->data ? last_long_axis(node) : axis;
    size_t count = axis == NO_AXIS ? 1 : (size_t)node->shape[axis];
    *own = (magnitude){.is_set = true, .axis = axis, .operand_size = INFINITY, .weight_share = INFINITY};
    own->is_input = node->op == MIAI_OP_INPUT ? miai_dtype_is_float(node->dtype)
                                              : gpu_is_view(node) && of(e, node->inputs[0])->is_input;
    if (count <= 1 || count > MOST_CHANNELS) {
        own->whole = of_channel(e, (channel){node, count == 1 ? axis : NO_AXIS, 0});
        own->peak = sqrt(mean_square(own->whole));
        return;
    }
    own->channels = calloc(count, sizeof *own->channels);
    e->failed |= !own->channels;
    for (size_t i = 0; own->channels && i < count; i++) {
        own->channels[i] = of_channel(e, (channel){node, axis, (int64_t)i});
        double size = sqrt(mean_square(own->channels[i]));
        own->peak = isnan(size) ? INFINITY : fmax(own->peak, size);
    }
    own->whole = own->channels ? moments_mixture(own->channels, count) : MOMENTS_UNKNOWN;
}

magnitude *gpu_estimate_magnitudes(const miai_graph *graph) {
    estimator e = {.all = calloc(graph->node_count, sizeof *e.all)};
    for (size_t i = 0; e.all && !e.failed && i < graph->node_count; i++) {
        const miai_node *node = graph->nodes[i];
        for (size_t k = 0; k < node->input_count; k++) {
            bool is_weights = k == 1 && gpu_is_gemm(node) && has_plain_weights(node);
            if (!is_weights && !of(&e, node->inputs[k])->is_set) {
                estimate(&e, node->inputs[k]);
            }
        }
        if (!node->data) {
            estimate(&e, node);
        }
    }
    if (e.failed) {
        gpu_free_magnitudes(e.all, graph->node_count);
        return NULL;
    }
    return e.all;
}

void gpu_free_magnitudes(magnitude *all, size_t count) {
    for (size_t i = 0; all && i < count; i++) {
        free(all[i].channels);
    }
    free(all);
}
