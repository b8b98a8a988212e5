/* Ops on sequences and optionals. SequenceMap is with the loops. */
#include "core/formats/onnx/attributes.h"
#include "core/formats/onnx/axes.h"
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/places.h"
#include "core/formats/onnx/sequence.h"
#include "core/formats/onnx/values.h"

static void convert_empty(onnx_call *call) {
    call->results[0].sequence = sequence_of_list(call, onnx_dtype_attr(call, "dtype", MIAI_F32), NULL, 0);
}

static void convert_construct(onnx_call *call) {
    for (size_t i = 0; i < call->input_count; i++) {
        tensor_input(call, i);
    }
    if (!onnx_failed(call)) {
        call->results[0].sequence = sequence_of_list(call, call->inputs[0]->dtype, call->inputs, call->input_count);
    }
}

static void convert_length(onnx_call *call) {
    const onnx_sequence *sequence = sequence_input(call, 0);
    call->results[0].node = sequence ? sequence_length(call->g, sequence) : NULL;
}

static void convert_at(onnx_call *call) {
    const onnx_sequence *sequence = sequence_input(call, 0);
    const miai_node *position = tensor_input(call, 1);
    call->results[0].node = onnx_failed(call) ? NULL : sequence_at(call, sequence, position);
}

static void convert_insert(onnx_call *call) {
    const onnx_sequence *sequence = sequence_input(call, 0);
    const miai_node *item = tensor_input(call, 1);
    const miai_node *position = tensor_input(call, 2);
    call->results[0].sequence = onnx_failed(call) ? NULL : sequence_insert(call, sequence, item, position);
}

static void convert_erase(onnx_call *call) {
    const onnx_sequence *sequence = sequence_input(call, 0);
    const miai_node *position = tensor_input(call, 1);
    call->results[0].sequence = onnx_failed(call) ? NULL : sequence_erase(call, sequence, position);
}

/* ---- Splitting and joining ---- */

static const miai_node *total_of(graph *g, const miai_node *lengths) {
    return build_reduce(g, MIAI_OP_REDUCE_SUM, lengths, INTS(0), false);
}

static const miai_node *running_sum(graph *g, const miai_node *vector) {
    return graph_add(g, MIAI_OP_CUM_SUM, &vector, 1, NULL);
}

/*
 * Items of [outer, lengths[i], inner] join to a tensor of [outer, total, inner]. This gives an i64 matrix of
 * [outer, total], which says where each run of `inner` elements is among those of the packed items.
 */
static const miai_node *packed_places(graph *g, const miai_node *outer, const miai_node *lengths,
                                      const miai_node *total) {
    const miai_node *ends = running_sum(g, lengths);
    const miai_node *zeros = expand_to(g, size_number(g, 0), &total, 1);
    const miai_node *ones = expand_to(g, size_number(g, 1), NODES(shape_of(g, lengths)));
    const miai_node *ending_here = graph_add(g, MIAI_OP_SCATTER_ELEMENTS, NODES(zeros, ends, ones),
                                             &(miai_attrs){.reduction = MIAI_REDUCTION_ADD});
    const miai_node *item = running_sum(g, ending_here);
    const miai_node *length = build_gather(g, lengths, item, 0);
    const miai_node *start = minus(g, build_gather(g, ends, item, 0), length);
    const miai_node *within = minus(g, count_up(g, total), start);
    const miai_node *in_first_line = plus(g, times(g, start, outer), within);
    return plus(g, times(g, insert_axes(g, count_up(g, outer), 1, 1), length), in_first_line);
}

/* The elements of x in the order in which its parts are packed. */
static const miai_node *packed_parts(graph *g, const miai_node *x, int axis, const miai_node *lengths) {
    if (axis > 0) {
        const miai_node *places = packed_places(g, size_product(g, x, 0, axis), lengths, size_of(g, x, axis));
        places = build_reshape(g, places, INTS(-1));
        const miai_node *runs = count_up(g, size_product(g, x, 0, axis + 1));
        const miai_node *sources = graph_add(g, MIAI_OP_SCATTER_ELEMENTS, NODES(runs, places, runs), NULL);
        x = build_gather(g, as_rows(g, x, axis + 1), sources, 0);
    }
    return build_reshape(g, x, INTS(-1));
}

static const onnx_sequence *split_packed(onnx_call *call, const miai_node *x, int axis, const miai_node *lengths,
                                         bool keeps_axis) {
    graph *g = call->g;
    const miai_node *before = shape_between(g, x, 0, axis);
    const miai_node *other_sizes = shape_join(g, NODES(before, shape_between(g, x, axis + 1, x->rank)));
    const miai_node *row = sequence_shape_row(g, keeps_axis ? shape_of(g, x) : other_sizes);
    const miai_node *columns = count_up(g, size_number(g, MIAI_MAX_RANK));
    const miai_node *is_split = build_with_scalar(g, MIAI_OP_EQUAL, columns, keeps_axis ? axis : -1);
    const miai_node *shapes = build_where(g, is_split, insert_axes(g, lengths, 1, 1), row);
    return sequence_of_packed(call, packed_parts(g, x, axis, lengths), shapes, x->rank - !keeps_axis);
}

static const onnx_sequence *split_listed(onnx_call *call, const miai_node *x, int axis, const miai_node *lengths,
                                         bool keeps_axis) {
    graph *g = call->g;
    size_t count = miai_node_count(lengths);
    const miai_node **items = onnx_scratch(call, count, sizeof(miai_node *));
    const miai_node *start = size_number(g, 0);
    for (size_t i = 0; items && i < count; i++) {
        const miai_node *end = plus(g, start, size_at(g, lengths, (int64_t)i));
        items[i] = slice_between(g, x, axis, start, end);
        items[i] = keeps_axis ? items[i] : remove_axis(g, items[i], axis);
        start = end;
    }
    return sequence_of_list(call, x->dtype, items, count);
}

/* The length of each part, for a list of them or for one length that all but the last have. */
static const miai_node *part_lengths(onnx_call *call, const miai_node *split, const miai_node *size) {
    graph *g = call->g;
    if (!split || !miai_dtype_is_signed(split->dtype) || (split->rank != 0 && split->rank != 1)) {
        return onnx_refuse(call, "split must be a scalar or a vector of integers");
    }
    split = as_type(g, split, MIAI_I64);
    if (split && split->rank == 1) {
        require_up_to(call, split, size, "a part's size is negative, or larger than the axis");
        require_equal(call, total_of(g, split), size, "the parts do not add up to the size of the axis");
        return split;
    }
    onnx_require(call, build_with_scalar(g, MIAI_OP_GREATER, split, 0), "split must be 1 or more");
    const miai_node *step = build_with_scalar(g, MIAI_OP_MAX, split, 1);
    const miai_node *starts = graph_add(g, MIAI_OP_RANGE, NODES(size_number(g, 0), size, step), NULL);
    return build_binary(g, MIAI_OP_MIN, minus(g, size, starts), step);
}

static void convert_split(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = tensor_input(call, 0);
    const miai_node *split = tensor_input(call, 1);
    if (!x || x->rank == RANK_UNKNOWN) {
        onnx_refuse(call, "the rank of its input is not known before the model runs");
        return;
    }
    int axis = onnx_axis(call, onnx_int(call, "axis", 0), x->rank);
    /* The spec ignores keepdims if there is a split. But PyTorch's unbind gives a 1, and ONNX Runtime heeds both. */
    bool gives_single_rows = !split || (split->rank == 0 && size_is(split, 1));
    bool keeps_axis = onnx_flag(call, "keepdims", true) || !gives_single_rows;
    const miai_node *lengths = part_lengths(call, split ? split : size_number(g, 1), size_of(g, x, axis));
    if (!onnx_failed(call)) {
        bool is_short = node_is_sized(lengths) && miai_node_count(lengths) <= LONGEST_LIST;
        call->results[0].sequence = (is_short ? split_listed : split_packed)(call, x, axis, lengths, keeps_axis);
    }
}

static const miai_node *join_listed(onnx_call *call, const onnx_sequence *sequence, int axis, bool stacks) {
    const miai_node **parts = onnx_scratch(call, sequence->listed_count, sizeof(miai_node *));
    for (size_t i = 0; parts && i < sequence->listed_count; i++) {
        parts[i] = insert_axes(call->g, sequence->listed[i], axis, stacks);
    }
    return parts ? build_concat(call->g, parts, sequence->listed_count, axis) : NULL;
}

static const miai_node *product_of(graph *g, const miai_node *sizes) {
    return build_reduce(g, MIAI_OP_REDUCE_PROD, sizes, INTS(0), false);
}

/* `axis` is an i64 scalar, and `rank` the items' own. */
static const miai_node *join_packed(onnx_call *call, const onnx_sequence *packed, const miai_node *axis,
                                    const miai_node *rank, bool stacks) {
    graph *g = call->g;
    const miai_node *count = size_of(g, packed->shapes, 0);
    const miai_node *first = build_gather(g, packed->shapes, size_number(g, 0), 0);
    const miai_node *columns = count_up(g, size_number(g, MIAI_MAX_RANK));
    const miai_node *is_free = build_binary(g, MIAI_OP_EQUAL, columns, stacks ? size_number(g, -1) : axis);
    const miai_node *agrees = build_binary(g, MIAI_OP_EQUAL, packed->shapes, first);
    onnx_require(call, build_with_scalar(g, MIAI_OP_GREATER, count, 0), "the sequence is empty");
    onnx_require(call, build_binary(g, MIAI_OP_BITWISE_OR, agrees, is_free), "the shapes of the items do not agree");

    const miai_node *lengths =
        stacks ? expand_to(g, size_number(g, 1), &count, 1) : build_gather(g, packed->shapes, axis, 1);
    const miai_node *total = stacks ? count : total_of(g, lengths);
    const miai_node *before = slice_between(g, first, 0, size_number(g, 0), axis);
    const miai_node *after = slice_between(g, first, 0, build_with_scalar(g, MIAI_OP_ADD, axis, !stacks), rank);
    const miai_node *joined = packed->elements;
    if (!size_is(axis, 0)) {
        const miai_node *outer = product_of(g, before);
        joined = reshape_to(g, joined, NODES(times(g, outer, total), product_of(g, after)));
        joined = build_gather(g, joined, packed_places(g, outer, lengths, total), 0);
    }
    return reshape_to(g, joined, NODES(before, total, after));
}

/* For items whose rank only a run knows. */
static const miai_node *join_any_rank(onnx_call *call, const onnx_sequence *packed, int64_t given, bool stacks) {
    graph *g = call->g;
    const miai_node *first = build_gather(g, packed->shapes, size_number(g, 0), 0);
    const miai_node *rank = total_of(g, build_cast(g, build_with_scalar(g, MIAI_OP_GREATER, first, -1), MIAI_I64));
    const miai_node *last = build_with_scalar(g, MIAI_OP_SUB, rank, !stacks);
    const miai_node *axis = given < 0 ? plus(g, last, size_number(g, given + 1)) : size_number(g, given);
    require_up_to(call, axis, last, "the axis is out of range");
    return join_packed(call, packed, axis, rank, stacks);
}

static void convert_concat(onnx_call *call) {
    graph *g = call->g;
    const onnx_sequence *sequence = sequence_input(call, 0);
    if (!sequence || !onnx_has_attr(call, "axis")) {
        onnx_refuse(call, "axis is required");
        return;
    }
    bool stacks = onnx_flag(call, "new_axis", false);
    int64_t given = onnx_int(call, "axis", 0);
    int axis = onnx_axis(call, given, sequence->rank < 0 ? MIAI_MAX_RANK : sequence->rank + stacks);
    if (sequence->rank >= 0 && !sequence->elements) {
        call->results[0].node = join_listed(call, sequence, axis, stacks);
        return;
    }
    const onnx_sequence *packed = sequence_pack(call, sequence);
    if (packed && packed->rank >= 0) {
        call->results[0].node = join_packed(call, packed, size_number(g, axis), size_number(g, packed->rank), stacks);
    } else if (packed) {
        call->results[0].node = join_any_rank(call, packed, given, stacks);
    }
}

/* ---- Optionals ---- */

static void convert_optional(onnx_call *call) {
    const Pb__Attribute *attribute = site_attribute(call->site, "type", ATTRIBUTE_TYPE);
    if (call->input_count > 0) {
        call->results[0] = call->values[0];
        call->results[0].present = build_scalar(call->g, MIAI_BOOL, 1);
    } else if (attribute) {
        call->results[0] = value_absent(call, attribute->type.data, attribute->type.len);
    } else {
        onnx_refuse(call, "it needs an input or a type");
    }
}

static void convert_has_element(onnx_call *call) {
    call->results[0].node =
        call->input_count > 0 ? value_presence(call->g, call->values[0]) : build_scalar(call->g, MIAI_BOOL, 0);
}

static void convert_get_element(onnx_call *call) {
    onnx_require(call, value_presence(call->g, call->values[0]), "the optional is empty");
    call->results[0] = (onnx_value){.node = call->values[0].node, .sequence = call->values[0].sequence};
}

static void convert_identity(onnx_call *call) {
    call->results[0] = call->values[0];
}

const onnx_op onnx_sequence_ops[] = {
    {"ConcatFromSequence", 11, 1, 1, convert_concat, ONNX_ONE_RESULT, true},
    {"Identity", 1, 1, 1, convert_identity, ONNX_ONE_RESULT, true},
    {"Optional", 15, 0, 1, convert_optional, ONNX_ONE_RESULT, true},
    {"OptionalGetElement", 15, 1, 1, convert_get_element, ONNX_ONE_RESULT, true},
    {"OptionalHasElement", 15, 0, 1, convert_has_element, ONNX_ONE_RESULT, true},
    {"SequenceAt", 11, 2, 2, convert_at, ONNX_ONE_RESULT, true},
    {"SequenceConstruct", 11, 1, SIZE_MAX, convert_construct, ONNX_ONE_RESULT, true},
    {"SequenceEmpty", 11, 0, 0, convert_empty, ONNX_ONE_RESULT, true},
    {"SequenceErase", 11, 1, 2, convert_erase, ONNX_ONE_RESULT, true},
    {"SequenceInsert", 11, 2, 3, convert_insert, ONNX_ONE_RESULT, true},
    {"SequenceLength", 11, 1, 1, convert_length, ONNX_ONE_RESULT, true},
    {"SplitToSequence", 11, 1, 2, convert_split, ONNX_ONE_RESULT, true},
    {0},
};
