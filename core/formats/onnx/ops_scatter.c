/* Ops that write updates into a copy of a tensor. */
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/places.h"
#include "core/formats/onnx/sizes.h"

#define REDUCTION_MEAN (MIAI_REDUCTION_MAX + 1)

static int read_reduction(onnx_call *call) {
    static const char *const names[] = {"none", "add", "mul", "min", "max", "mean", NULL};
    static const int since[] = {16, 16, 16, 18, 18, 29};
    int reduction = call->opset >= 16 ? onnx_choice(call, "reduction", names, 0) : 0;
    if (reduction != MIAI_REDUCTION_NONE && call->opset < since[reduction]) {
        onnx_refuse(call, "reduction '%s' needs opset %d", names[reduction], since[reduction]);
    }
    return reduction;
}

/* `places` is broadcast to the updates. On bools a sum is an OR, and a product an AND. */
static const miai_node *scatter(graph *g, const miai_node *data, const miai_node *places, const miai_node *updates,
                                int axis, int reduction) {
    miai_attrs attrs = {.axis = axis, .reduction = reduction};
    const miai_node *indices = expand_to(g, places, NODES(shape_of(g, updates)));
    if (!indices || !data || data->dtype != MIAI_BOOL || updates->dtype != MIAI_BOOL) {
        return graph_add(g, MIAI_OP_SCATTER_ELEMENTS, NODES(data, indices, updates), &attrs);
    }
    attrs.reduction = reduction == MIAI_REDUCTION_ADD ? MIAI_REDUCTION_MAX : reduction;
    data = build_cast(g, data, MIAI_U8);
    updates = build_cast(g, updates, MIAI_U8);
    return build_cast(g, graph_add(g, MIAI_OP_SCATTER_ELEMENTS, NODES(data, indices, updates), &attrs), MIAI_BOOL);
}

/* Row i of the updates goes to row places[i] of the data. All three are matrices, and `places` has one column. */
typedef struct row_updates {
    const miai_node *data;
    const miai_node *places;
    const miai_node *updates;
} row_updates;

/* How many terms the mean of each row of the data has, as a column. */
static const miai_node *count_terms(graph *g, row_updates job) {
    const miai_node *one = size_number(g, 1);
    const miai_node *own = expand_to(g, one, NODES(size_of(g, job.data, 0), one));
    return scatter(g, own, job.places, expand_to(g, one, NODES(shape_of(g, job.places))), 0, MIAI_REDUCTION_ADD);
}

/* For each row, the sum over its terms of `term OP count`. */
static const miai_node *sum_of_shares(graph *g, row_updates job, const miai_node *counts, miai_op op) {
    const miai_attrs truncating = {.fmod = 1};
    const miai_node *their_counts = build_gather(g, counts, build_reshape(g, job.places, INTS(-1)), 0);
    const miai_node *own = graph_add(g, op, NODES(job.data, counts), &truncating);
    const miai_node *theirs = graph_add(g, op, NODES(job.updates, their_counts), &truncating);
    return scatter(g, own, job.places, theirs, 0, MIAI_REDUCTION_ADD);
}

/* Terms are divided before they are added, so that no sum overflows. Integers round down. */
static const miai_node *scatter_mean(onnx_call *call, row_updates job) {
    graph *g = call->g;
    miai_dtype dtype = job.data->dtype;
    if (dtype == MIAI_BOOL || job.updates->dtype != dtype) {
        return onnx_refuse(call, "a mean needs numbers of one type");
    }
    miai_dtype wide = miai_dtype_is_float(dtype)    ? working_type(dtype)
                      : miai_dtype_is_signed(dtype) ? MIAI_I64
                                                    : MIAI_U64;
    job.data = build_cast(g, job.data, wide);
    job.updates = build_cast(g, job.updates, wide);
    const miai_node *counts = build_cast(g, count_terms(g, job), wide);
    const miai_node *mean = sum_of_shares(g, job, counts, MIAI_OP_DIV);
    if (!miai_dtype_is_float(wide)) {
        const miai_node *rests = sum_of_shares(g, job, counts, MIAI_OP_MOD);
        rests = build_binary(g, MIAI_OP_SUB, rests, build_binary(g, MIAI_OP_MOD, rests, counts));
        mean = build_binary(g, MIAI_OP_ADD, mean, build_binary(g, MIAI_OP_DIV, rests, counts));
    }
    return as_type(g, mean, dtype);
}

/* The places count the axes of the data before `end`. The updates have the places' axes, and then the data's others. */
static void scatter_rows(onnx_call *call, const miai_node *places, int end) {
    graph *g = call->g;
    const miai_node *data = call->inputs[0];
    const miai_node *updates = call->inputs[2];
    const char *misfit = "the shape of the updates does not fit the indices and the data";
    int reduction = read_reduction(call);
    if (!places || updates->rank != places->rank + data->rank - end) {
        onnx_refuse(call, "%s", misfit);
        return;
    }
    const miai_node *leading = shape_of(g, places);
    const miai_node *shape = shape_join(g, NODES(leading, shape_between(g, data, end, data->rank)));
    require_equal(call, shape_of(g, updates), shape, misfit);
    row_updates job;
    job.data = as_rows(g, data, end);
    job.places = as_rows(g, places, places->rank);
    job.updates = as_rows(g, updates, places->rank);
    if (onnx_failed(call)) {
        return;
    }
    const miai_node *rows = reduction == REDUCTION_MEAN ? scatter_mean(call, job)
                                                        : scatter(g, job.data, job.places, job.updates, 0, reduction);
    call->outputs[0] = reshape_to(g, rows, NODES(shape_of(g, data)));
}

static void convert_scatter_elements(onnx_call *call) {
    const miai_node *data = call->inputs[0];
    int axis = onnx_axis(call, onnx_int(call, "axis", 0), data->rank);
    scatter_rows(call, places_of_elements(call, data, call->inputs[1], axis), data->rank);
}

static void convert_scatter_nd(onnx_call *call) {
    int length = tuple_length(call, call->inputs[1], 0, call->inputs[0]->rank);
    scatter_rows(call, places_of_tuples(call, call->inputs[0], call->inputs[1], 0, length), length);
}

static void convert_tensor_scatter(onnx_call *call) {
    static const char *const modes[] = {"linear", "circular", NULL};
    graph *g = call->g;
    const miai_node *cache = call->inputs[0];
    const miai_node *update = call->inputs[1];
    bool is_circular = onnx_choice(call, "mode", modes, 0) == 1;
    int axis = onnx_axis(call, onnx_int(call, "axis", -2), cache->rank);
    if (axis == 0) {
        onnx_refuse(call, "'axis' must not be the batch axis");
        return;
    }
    const miai_node *room = size_of(g, cache, axis);
    const miai_node *count = size_of(g, update, axis);
    onnx_require(call, build_binary(g, MIAI_OP_LESS_OR_EQUAL, count, room), "the update is longer than the cache");
    const miai_node *places = along_axis(g, count_up(g, count), axis, cache->rank);
    if (onnx_input(call, 2)) {
        const miai_node *starts = reshape_to(g, call->inputs[2], NODES(size_of(g, cache, 0)));
        starts = along_axis(g, starts, 0, cache->rank);
        if (is_circular) {
            places = build_binary(g, MIAI_OP_ADD, places, build_binary(g, MIAI_OP_MOD, starts, room));
            places = build_binary(g, MIAI_OP_MOD, places, room);
        } else {
            require_up_to(call, starts, build_binary(g, MIAI_OP_SUB, room, count), "the update runs out of the cache");
            places = build_binary(g, MIAI_OP_ADD, places, starts);
        }
    }
    call->outputs[0] = scatter(g, cache, places, update, axis, MIAI_REDUCTION_NONE);
}

const onnx_op onnx_scatter_ops[] = {
    {"Scatter", 9, 3, 3, convert_scatter_elements, 0, false},
    {"ScatterElements", 11, 3, 3, convert_scatter_elements, 0, false},
    {"ScatterND", 11, 3, 3, convert_scatter_nd, 0, false},
    {"TensorScatter", 24, 2, 3, convert_tensor_scatter, 0, false},
    {0},
};
