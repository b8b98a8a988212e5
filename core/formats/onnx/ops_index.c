/* Ops that pick elements by their indices. */
#include "core/formats/onnx/places.h"
#include "core/formats/onnx/sizes.h"

/* The lowest and the highest of some constant indices, which are all that a check needs. */
static const miai_node *extreme_indices(graph *g, const miai_node *indices) {
    int64_t lowest = INT64_MAX;
    int64_t highest = INT64_MIN;
    for (size_t i = 0; i < miai_node_count(indices); i++) {
        int64_t index = (int64_t)element_get_bits(indices->data, indices->dtype, i);
        lowest = index < lowest ? index : lowest;
        highest = index > highest ? index : highest;
    }
    return build_ints(g, INTS(lowest, highest));
}

static void convert_gather(onnx_call *call) {
    graph *g = call->g;
    const miai_node *data = call->inputs[0];
    const miai_node *indices = call->inputs[1];
    int64_t axis = onnx_int(call, "axis", 0);
    const miai_node *size = data->rank == RANK_UNKNOWN ? build_gather(g, shape_of(g, data), size_number(g, axis), 0)
                                                       : size_of(g, data, onnx_axis(call, axis, data->rank));
    bool is_constant = indices->data && miai_dtype_is_signed(indices->dtype) && miai_node_count(indices) > 0;
    checked_indices(call, is_constant ? extreme_indices(g, indices) : indices, size);
    call->outputs[0] = build_gather(g, data, indices, axis);
}

static const miai_node *gather_elements(onnx_call *call, const miai_node *data, const miai_node *indices, int axis) {
    const miai_node *places = places_of_elements(call, data, indices, axis);
    return build_gather(call->g, build_reshape(call->g, data, INTS(-1)), places, 0);
}

static void convert_gather_elements(onnx_call *call) {
    int axis = onnx_axis(call, onnx_int(call, "axis", 0), call->inputs[0]->rank);
    call->outputs[0] = gather_elements(call, call->inputs[0], call->inputs[1], axis);
}

static void convert_gather_nd(onnx_call *call) {
    graph *g = call->g;
    const miai_node *data = call->inputs[0];
    const miai_node *indices = call->inputs[1];
    int64_t batch_dims = call->opset >= 12 ? onnx_int(call, "batch_dims", 0) : 0;
    if (batch_dims < 0 || batch_dims >= data->rank || batch_dims >= indices->rank) {
        onnx_refuse(call, "batch_dims is %lld, but must be at least 0 and below both ranks", (long long)batch_dims);
        return;
    }
    int first = (int)batch_dims;
    int end = first + tuple_length(call, indices, 1, data->rank - first);
    const miai_node *places = places_of_tuples(call, data, indices, first, end - first);
    if (first > 0) {
        const miai_node *batch = shape_between(g, data, 0, first);
        require_equal(call, batch, shape_between(g, indices, 0, first), "the batch sizes of data and indices differ");
        const miai_node *starts = count_up(g, size_product(g, data, 0, first));
        starts = build_binary(g, MIAI_OP_MUL, starts, size_product(g, data, first, end));
        starts = insert_axes(g, reshape_to(g, starts, &batch, 1), first, indices->rank - 1 - first);
        places = build_binary(g, MIAI_OP_ADD, places, starts);
    }
    const miai_node *rows = size_product(g, data, 0, end);
    rows = reshape_to(g, data, NODES(rows, shape_between(g, data, end, data->rank)));
    call->outputs[0] = build_gather(g, rows, places, 0);
}

static void convert_top_k(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    int axis = onnx_axis(call, onnx_int(call, "axis", -1), x->rank);
    if (call->opset < 10 && !onnx_has_attr(call, "k")) {
        onnx_refuse(call, "attribute 'k' is missing");
    }
    const miai_node *k = call->opset < 10 ? size_number(g, onnx_int(call, "k", 0)) : single_integer(g, call->inputs[1]);
    require_up_to(call, k, size_of(g, x, axis), "k must be from 0 to the size of the axis");
    onnx_ignore_attr(call, "sorted");
    miai_attrs attrs = {.axis = axis, .descending = call->opset < 11 || onnx_flag(call, "largest", true)};
    const miai_node *order = graph_add(g, MIAI_OP_ARG_SORT, &x, 1, &attrs);
    const miai_node *indices = build_cast(g, slice_between(g, order, axis, size_number(g, 0), k), MIAI_I64);
    call->outputs[0] = onnx_wants_output(call, 0) ? gather_elements(call, x, indices, axis) : NULL;
    if (call->output_count > 1) {
        call->outputs[1] = indices;
    }
}

static void convert_reverse_sequence(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    int64_t time_axis = onnx_int(call, "time_axis", 0);
    int64_t batch_axis = onnx_int(call, "batch_axis", 1);
    if ((time_axis != 0 && time_axis != 1) || batch_axis != 1 - time_axis || x->rank < 2) {
        onnx_refuse(call, "time_axis and batch_axis must be the input's axes 0 and 1, in either order");
        return;
    }
    const miai_node *steps = size_of(g, x, (int)time_axis);
    const miai_node *batch = size_of(g, x, (int)batch_axis);
    const miai_node *lengths = along_axis(g, reshape_to(g, call->inputs[1], &batch, 1), (int)batch_axis, 2);
    require_up_to(call, lengths, steps, "a sequence length is out of range");
    const miai_node *time = along_axis(g, count_up(g, steps), (int)time_axis, 2);
    const miai_node *mirrored = build_binary(g, MIAI_OP_SUB, build_with_scalar(g, MIAI_OP_SUB, lengths, 1), time);
    const miai_node *place[2];
    place[time_axis] = build_where(g, build_binary(g, MIAI_OP_LESS, time, lengths), mirrored, time);
    place[batch_axis] = along_axis(g, count_up(g, batch), (int)batch_axis, 2);
    const miai_node *rows = build_binary(g, MIAI_OP_MUL, place[0], size_of(g, x, 1));
    rows = build_binary(g, MIAI_OP_ADD, rows, place[1]);
    const miai_node *picked = build_gather(g, as_rows(g, x, 2), rows, 0);
    call->outputs[0] = reshape_to(g, picked, NODES(shape_of(g, x)));
}

const onnx_op onnx_index_ops[] = {
    {"Gather", 1, 2, 2, convert_gather, 0, true},
    {"GatherElements", 11, 2, 2, convert_gather_elements, 0, false},
    {"GatherND", 11, 2, 2, convert_gather_nd, 0, false},
    {"TopK", 1, 1, 1, convert_top_k, 0, false},
    {"TopK", 10, 2, 2, convert_top_k, 0, false},
    {"ReverseSequence", 10, 2, 2, convert_reverse_sequence, 0, false},
    {0},
};
