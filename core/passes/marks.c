#include "core/passes/marks.h"

#include <string.h>

#define BUDGET_BYTES ((size_t)256 << 20)

marks marks_none(int rank) {
    marks none = {.rank = rank};
    for (int axis = 0; axis < MIAI_MAX_RANK; axis++) {
        none.shape[axis] = 1;
    }
    return none;
}

size_t marks_count(marks of) {
    return of.flags ? miai_shape_count(of.rank, of.shape) : 0;
}

bool marks_vary(marks of, int axis) {
    return of.flags && of.shape[axis] > 1;
}

marks marks_new(mark_store *store, int rank, const int64_t *shape) {
    marks made = marks_none(rank);
    for (int axis = 0; shape && axis < rank; axis++) {
        made.shape[axis] = shape[axis];
    }
    size_t count = miai_shape_count(rank, made.shape);
    store->is_over_budget |= count > BUDGET_BYTES - store->bytes;
    if (count > 0 && !store->is_over_budget) {
        store->bytes += count;
        made.flags = arena_alloc(&store->memory, count, 1);
    }
    return made.flags ? made : marks_none(rank);
}

uint8_t *marks_at(marks of, const int64_t *index) {
    int64_t position = 0;
    for (int axis = 0; axis < of.rank; axis++) {
        position = of.shape[axis] > 1 ? position * of.shape[axis] + index[axis] : position;
    }
    return of.flags + position;
}

void marks_next_index(int rank, const int64_t *shape, int64_t *index) {
    for (int axis = rank; axis-- > 0 && ++index[axis] == shape[axis];) {
        index[axis] = 0;
    }
}

static bool repeats_along(marks of, int axis) {
    size_t inner = miai_shape_count(of.rank - axis - 1, of.shape + axis + 1);
    size_t block = inner * (size_t)of.shape[axis];
    for (size_t start = 0; start < marks_count(of); start += block) {
        if (memcmp(of.flags + start, of.flags + start + inner, block - inner) != 0) {
            return false;
        }
    }
    return true;
}

/* ORs `from` into `into`, over the larger of their shapes. */
static marks merge_into(marks into, marks from) {
    int64_t shape[MIAI_MAX_RANK] = {0};
    int64_t index[MIAI_MAX_RANK] = {0};
    for (int axis = 0; axis < into.rank; axis++) {
        shape[axis] = into.shape[axis] > from.shape[axis] ? into.shape[axis] : from.shape[axis];
    }
    for (size_t left = into.flags && from.flags ? miai_shape_count(into.rank, shape) : 0; left > 0; left--) {
        *marks_at(into, index) |= *marks_at(from, index);
        marks_next_index(into.rank, shape, index);
    }
    return into;
}

marks marks_compact(mark_store *store, marks from) {
    marks least = from;
    for (int axis = 0; axis < from.rank; axis++) {
        least.shape[axis] = marks_vary(from, axis) && !repeats_along(from, axis) ? from.shape[axis] : 1;
    }
    if (marks_count(least) < marks_count(from)) {
        least = merge_into(marks_new(store, from.rank, least.shape), from);
    }
    return marks_count(least) == 1 && least.flags[0] == 0 ? marks_none(from.rank) : least;
}

marks marks_move_axes(mark_store *store, marks from, int rank, const axis_map *axes) {
    marks moved = marks_none(rank);
    if (!from.flags) {
        return moved;
    }
    for (int axis = 0; axis < from.rank; axis++) {
        if (axes->to[axis] != NO_AXIS) {
            moved.shape[axes->to[axis]] = from.shape[axis];
        }
    }
    moved = marks_new(store, rank, moved.shape);
    int64_t index[MIAI_MAX_RANK] = {0};
    int64_t target[MIAI_MAX_RANK] = {0};
    for (size_t i = 0, count = moved.flags ? marks_count(from) : 0; i < count; i++) {
        for (int axis = 0; axis < from.rank; axis++) {
            if (axes->to[axis] != NO_AXIS) {
                target[axes->to[axis]] = index[axis];
            }
        }
        *marks_at(moved, target) |= from.flags[i];
        marks_next_index(from.rank, from.shape, index);
    }
    return marks_compact(store, moved);
}

static void widen(int64_t *shape, marks other) {
    for (int axis = 0; axis < other.rank; axis++) {
        shape[axis] = other.shape[axis] > shape[axis] ? other.shape[axis] : shape[axis];
    }
}

marks marks_union(mark_store *store, marks left, marks right) {
    if (!left.flags || !right.flags) {
        return left.flags ? left : right;
    }
    marks both = left;
    widen(both.shape, right);
    return marks_compact(store, merge_into(merge_into(marks_new(store, left.rank, both.shape), left), right));
}

int64_t marks_read_index(const miai_node *indices, size_t element, int64_t size) {
    int64_t index = (int64_t)element_get_bits(indices->data, indices->dtype, element);
    index = index < 0 && miai_dtype_is_signed(indices->dtype) ? index + size : index;
    return index >= 0 && index < size ? index : -1;
}

static uint8_t merge_window(marks from, int axis, const axis_window *window, const int64_t *index) {
    int64_t source[MIAI_MAX_RANK];
    memcpy(source, index, sizeof source);
    source[axis] = window->indices ? marks_read_index(window->indices, (size_t)index[axis], from.shape[axis])
                                   : window->start + index[axis] / window->repeats * window->stride;
    uint8_t flags = 0;
    for (int64_t tap = 0; tap < window->taps; tap++, source[axis] += window->dilation) {
        flags |= source[axis] >= 0 && source[axis] < from.shape[axis] ? *marks_at(from, source) : 0;
    }
    return flags;
}

marks marks_through_window(mark_store *store, marks from, int axis, const axis_window *window) {
    if (!marks_vary(from, axis)) {
        return from;
    }
    marks taken = from;
    taken.shape[axis] = window->size;
    taken = marks_new(store, from.rank, taken.shape);
    int64_t index[MIAI_MAX_RANK] = {0};
    for (size_t i = 0, count = marks_count(taken); i < count; i++) {
        taken.flags[i] = merge_window(from, axis, window, index);
        marks_next_index(taken.rank, taken.shape, index);
    }
    return marks_compact(store, taken);
}

/* In row-major order the flags stay the same for `run` elements at a time, and repeat after `period` elements. A new
 * axis that stays inside a run, or steps by whole periods, needs no marks of its own. */
static void find_varying_axes(marks from, const int64_t *old_shape, int rank, const int64_t *shape, int64_t *varying) {
    int64_t run = 0;
    int64_t period = 1;
    int64_t stride = 1;
    for (int axis = from.rank - 1; axis >= 0; stride *= old_shape[axis--]) {
        if (marks_vary(from, axis)) {
            run = run ? run : stride;
            period = stride * old_shape[axis];
        }
    }
    stride = 1;
    for (int axis = rank - 1; axis >= 0; stride *= shape[axis--]) {
        varying[axis] = run % (stride * shape[axis]) == 0 || stride % period == 0 ? 1 : shape[axis];
    }
}

marks marks_reshape(mark_store *store, marks from, const int64_t *old_shape, int rank, const int64_t *shape) {
    if (!from.flags) {
        return marks_none(rank);
    }
    int64_t varying[MIAI_MAX_RANK];
    find_varying_axes(from, old_shape, rank, shape, varying);
    marks reshaped = marks_new(store, rank, varying);
    int64_t index[MIAI_MAX_RANK] = {0};
    for (size_t i = 0, count = marks_count(reshaped); i < count; i++) {
        int64_t position = 0;
        for (int axis = 0; axis < rank; axis++) {
            position = position * shape[axis] + index[axis];
        }
        int64_t source[MIAI_MAX_RANK];
        shape_index_of(from.rank, old_shape, (size_t)position, source);
        reshaped.flags[i] = *marks_at(from, source);
        marks_next_index(rank, varying, index);
    }
    return marks_compact(store, reshaped);
}

marks marks_concat(mark_store *store, const miai_node *concat, const marks *parts) {
    int axis = (int)concat->attrs->axis;
    marks joined = marks_none(concat->rank);
    for (size_t k = 0; k < concat->input_count; k++) {
        widen(joined.shape, parts[concat->inputs[k]->index]);
    }
    joined.shape[axis] = concat->shape[axis];
    joined = marks_new(store, concat->rank, joined.shape);
    int64_t offset = 0;
    for (size_t k = 0; joined.flags && k < concat->input_count; offset += concat->inputs[k++]->shape[axis]) {
        marks part = parts[concat->inputs[k]->index];
        marks span = joined;
        span.shape[axis] = concat->inputs[k]->shape[axis];
        int64_t index[MIAI_MAX_RANK] = {0};
        for (size_t left = part.flags ? marks_count(span) : 0; left > 0; left--) {
            uint8_t flags = *marks_at(part, index);
            index[axis] += offset;
            *marks_at(joined, index) = flags;
            index[axis] -= offset;
            marks_next_index(span.rank, span.shape, index);
        }
    }
    return marks_compact(store, joined);
}
