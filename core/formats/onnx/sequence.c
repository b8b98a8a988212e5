#include "core/formats/onnx/sequence.h"

#include "core/formats/onnx/axes.h"
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/places.h"

int sequence_common_rank(int rank, int other) {
    if (rank == RANK_OF_NO_ITEMS || other == RANK_OF_NO_ITEMS) {
        return rank == RANK_OF_NO_ITEMS ? other : rank;
    }
    return rank == other ? rank : RANK_UNKNOWN;
}

static const onnx_sequence *kept(onnx_call *call, onnx_sequence sequence) {
    onnx_sequence *copy = onnx_scratch(call, 1, sizeof *copy);
    if (!copy || onnx_failed(call)) {
        return NULL;
    }
    *copy = sequence;
    return copy;
}

/* `head` gives the type and the packed items. */
static const onnx_sequence *with_listed(onnx_call *call, onnx_sequence head, const miai_node *const *items,
                                        size_t count) {
    head.listed = items;
    head.listed_count = count;
    head.rank = head.elements ? head.rank : RANK_OF_NO_ITEMS;
    call->site->scope->reader->visits += count / 64;
    for (size_t i = 0; i < count && !onnx_failed(call); i++) {
        if (items[i]->dtype != head.dtype) {
            onnx_refuse(call, "a sequence of %s cannot hold a tensor of %s", miai_dtype_name(head.dtype),
                        miai_dtype_name(items[i]->dtype));
        }
        head.rank = sequence_common_rank(head.rank, items[i]->rank);
    }
    const onnx_sequence *sequence = kept(call, head);
    return count > LONGEST_LIST ? sequence_pack(call, sequence) : sequence;
}

const onnx_sequence *sequence_of_list(onnx_call *call, miai_dtype dtype, const miai_node *const *items, size_t count) {
    return with_listed(call, (onnx_sequence){.dtype = dtype}, items, count);
}

const onnx_sequence *sequence_of_packed(onnx_call *call, const miai_node *elements, const miai_node *shapes, int rank) {
    return elements && shapes ? kept(call, (onnx_sequence){elements->dtype, rank, elements, shapes, NULL, 0}) : NULL;
}

const miai_node *sequence_shape_row(graph *g, const miai_node *sizes) {
    const miai_node *no_axes = build_expand(g, size_number(g, -1), INTS(MIAI_MAX_RANK));
    const miai_node *row = build_slice(g, shape_join(g, NODES(sizes, no_axes)), 0, 0, MIAI_MAX_RANK, 1);
    return build_reshape(g, row, INTS(1, MIAI_MAX_RANK));
}

const onnx_sequence *sequence_pack(onnx_call *call, const onnx_sequence *sequence) {
    if (!sequence || (sequence->elements && sequence->listed_count == 0)) {
        return sequence;
    }
    graph *g = call->g;
    size_t count = 1 + sequence->listed_count;
    const miai_node **elements = onnx_scratch(call, 2 * count, sizeof(miai_node *));
    if (!elements) {
        return NULL;
    }
    const miai_node **shapes = elements + count;
    elements[0] =
        sequence->elements ? sequence->elements : build_expand(g, build_scalar(g, sequence->dtype, 0), INTS(0));
    shapes[0] = sequence->elements ? sequence->shapes : build_expand(g, size_number(g, 0), INTS(0, MIAI_MAX_RANK));
    for (size_t i = 1; i < count; i++) {
        elements[i] = build_reshape(g, sequence->listed[i - 1], INTS(-1));
        shapes[i] = sequence_shape_row(g, shape_of(g, sequence->listed[i - 1]));
    }
    const miai_node *all = build_concat(g, elements, count, 0);
    return sequence_of_packed(call, all, build_concat(g, shapes, count, 0), sequence->rank);
}

const miai_node *sequence_length(graph *g, const onnx_sequence *sequence) {
    const miai_node *listed = size_number(g, (int64_t)sequence->listed_count);
    return sequence->elements ? plus(g, size_of(g, sequence->shapes, 0), listed) : listed;
}

/* Counts a position from the start. `past_end` is how many positions past the last item are allowed. */
static const miai_node *checked_position(onnx_call *call, const onnx_sequence *sequence, const miai_node *position,
                                         int past_end) {
    graph *g = call->g;
    if (!miai_dtype_is_signed(position->dtype)) {
        return onnx_refuse(call, "the position must be a signed integer");
    }
    const miai_node *length = sequence_length(g, sequence);
    position = single_integer(g, position);
    position = build_where(g, build_with_scalar(g, MIAI_OP_LESS, position, 0), plus(g, position, length), position);
    const miai_node *last = build_with_scalar(g, MIAI_OP_ADD, length, past_end - 1);
    require_up_to(call, position, last, "the position is outside the sequence");
    /* The run must reach its end to report that, so the sizes that follow have to fit. */
    return build_with_scalar(g, MIAI_OP_MAX, build_binary(g, MIAI_OP_MIN, position, last), 0);
}

/* Whether the sequence is only a list, and the position is a constant below `end`. */
static bool is_in_list(const onnx_sequence *sequence, const miai_node *position, size_t end, size_t *index) {
    int64_t value = -1;
    bool is_fixed = !sequence->elements && size_is_fixed(position, &value);
    *index = (size_t)value;
    return is_fixed && value >= 0 && *index < end;
}

/* How many elements the items before a position have. */
static const miai_node *elements_before(graph *g, const onnx_sequence *packed, const miai_node *position) {
    const miai_node *sizes = build_unary(g, MIAI_OP_ABS, packed->shapes);
    sizes = build_reduce(g, MIAI_OP_REDUCE_PROD, sizes, INTS(1), false);
    const miai_node *is_before = build_binary(g, MIAI_OP_LESS, count_up(g, size_of(g, packed->shapes, 0)), position);
    return build_reduce(g, MIAI_OP_REDUCE_SUM, build_where(g, is_before, sizes, size_number(g, 0)), INTS(0), false);
}

/* A Gather and not a Slice, so that items of one shape share a plan. */
const miai_node *sequence_at(onnx_call *call, const onnx_sequence *sequence, const miai_node *position) {
    graph *g = call->g;
    position = checked_position(call, sequence, position, 0);
    size_t index = 0;
    if (is_in_list(sequence, position, sequence->listed_count, &index)) {
        return sequence->listed[index];
    }
    const onnx_sequence *packed = sequence_pack(call, sequence);
    if (!packed) {
        return NULL;
    }
    const miai_node *row = build_gather(g, packed->shapes, position, 0);
    const miai_node *count = build_reduce(g, MIAI_OP_REDUCE_PROD, build_unary(g, MIAI_OP_ABS, row), INTS(0), false);
    const miai_node *is_axis = build_cast(g, build_with_scalar(g, MIAI_OP_GREATER_OR_EQUAL, row, 0), MIAI_I64);
    const miai_node *rank =
        packed->rank >= 0 ? size_number(g, packed->rank) : build_reduce(g, MIAI_OP_REDUCE_SUM, is_axis, INTS(0), false);
    const miai_node *places = plus(g, count_up(g, count), elements_before(g, packed, position));
    const miai_node *shape = slice_between(g, row, 0, size_number(g, 0), rank);
    return reshape_to(g, build_gather(g, packed->elements, places, 0), &shape, 1);
}

/* The rows of x before `start`, then `middle` unless it is NULL, then the rows from `end` on. */
static const miai_node *spliced(graph *g, const miai_node *x, const miai_node *start, const miai_node *middle,
                                const miai_node *end) {
    const miai_node *before = slice_between(g, x, 0, size_number(g, 0), start);
    const miai_node *after = slice_between(g, x, 0, end, size_number(g, INT64_MAX));
    return middle ? build_concat(g, NODES(before, middle, after), 0) : build_concat(g, NODES(before, after), 0);
}

/* Puts `item` before a position, or without one takes away the item that is there. */
static const onnx_sequence *splice_packed(onnx_call *call, const onnx_sequence *sequence, const miai_node *position,
                                          const miai_node *item) {
    graph *g = call->g;
    const onnx_sequence *packed = sequence_pack(call, sequence);
    const onnx_sequence *added = item ? sequence_pack(call, sequence_of_list(call, sequence->dtype, &item, 1)) : NULL;
    if (!packed || onnx_failed(call)) {
        return NULL;
    }
    const miai_node *next = added ? position : build_with_scalar(g, MIAI_OP_ADD, position, 1);
    const miai_node *start = elements_before(g, packed, position);
    const miai_node *end = added ? start : elements_before(g, packed, next);
    const miai_node *elements = spliced(g, packed->elements, start, added ? added->elements : NULL, end);
    const miai_node *shapes = spliced(g, packed->shapes, position, added ? added->shapes : NULL, next);
    return sequence_of_packed(call, elements, shapes,
                              sequence_common_rank(packed->rank, added ? added->rank : RANK_OF_NO_ITEMS));
}

/* The same among the listed items. */
static const onnx_sequence *splice_list(onnx_call *call, const onnx_sequence *sequence, size_t index,
                                        const miai_node *item) {
    const miai_node **items = onnx_scratch(call, sequence->listed_count + 1, sizeof(miai_node *));
    size_t count = 0;
    for (size_t i = 0; items && i <= sequence->listed_count; i++) {
        if (i == index && item) {
            items[count++] = item;
        }
        if (i < sequence->listed_count && (i != index || item)) {
            items[count++] = sequence->listed[i];
        }
    }
    return items ? with_listed(call, *sequence, items, count) : NULL;
}

const onnx_sequence *sequence_insert(onnx_call *call, const onnx_sequence *sequence, const miai_node *item,
                                     const miai_node *position) {
    size_t index = sequence->listed_count;
    const miai_node *place = position ? checked_position(call, sequence, position, 1) : NULL;
    return !position || is_in_list(sequence, place, sequence->listed_count + 1, &index)
               ? splice_list(call, sequence, index, item)
               : splice_packed(call, sequence, place, item);
}

const onnx_sequence *sequence_erase(onnx_call *call, const onnx_sequence *sequence, const miai_node *position) {
    position = position ? position : size_number(call->g, -1);
    position = position ? checked_position(call, sequence, position, 0) : NULL;
    size_t index = 0;
    return is_in_list(sequence, position, sequence->listed_count, &index)
               ? splice_list(call, sequence, index, NULL)
               : splice_packed(call, sequence, position, NULL);
}
