#include "cpu/simd/view.h"

#include "common/strides.h"

#include <stdlib.h>

view view_of_shape(const miai_node *node) {
    view result = {.element_size = miai_dtype_size(node->dtype), .rank = node->rank};
    size_t stride = 1;
    for (int axis = node->rank - 1; axis >= 0; axis--) {
        result.shape[axis] = (size_t)node->shape[axis];
        result.strides[axis] = (int64_t)stride;
        stride *= result.shape[axis];
    }
    return result;
}

static void signed_shape(const view *source, int64_t *shape) {
    for (int axis = 0; axis < source->rank; axis++) {
        shape[axis] = (int64_t)source->shape[axis];
    }
}

view view_packed(view source, layout order) {
    int64_t shape[MIAI_MAX_RANK] = {0};
    signed_shape(&source, shape);
    strides_dense(source.rank, shape, order.axes, source.strides);
    return source;
}

view view_broadcast(view source, int rank, const int64_t *shape) {
    int64_t source_shape[MIAI_MAX_RANK] = {0};
    signed_shape(&source, source_shape);
    strides_broadcast(source.rank, source_shape, source.strides, rank, source.strides);
    source.rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        source.shape[axis] = (size_t)shape[axis];
    }
    return source;
}

bool view_through(const view *source, const miai_node *node, view *result) {
    int64_t offset = 0;
    *result = view_of_shape(node);
    bool is_view = strides_of_view_op(node, source->strides, result->strides, &offset);
    result->at = source->at;
    result->at.offset += offset * (ptrdiff_t)source->element_size;
    return is_view;
}

size_t view_extent(const view *source, layout order, int from, int to) {
    size_t count = 1;
    for (int position = from; position < to; position++) {
        count *= source->shape[order.axes[position]];
    }
    return count;
}

size_t view_count(const view *source) {
    return view_extent(source, ROW_MAJOR, 0, source->rank);
}

bool view_merge(const view *source, layout order, int from, int to, int64_t *stride) {
    size_t count = 1;
    *stride = 0;
    for (int position = to - 1; position >= from; position--) {
        int axis = order.axes[position];
        if (source->shape[axis] == 1) {
            continue;
        }
        if (count == 1) {
            *stride = source->strides[axis];
        } else if (source->strides[axis] != *stride * (ptrdiff_t)count) {
            return false;
        }
        count *= source->shape[axis];
    }
    return true;
}

bool view_is_packed(const view *source, layout order) {
    int64_t stride;
    return view_count(source) <= 1 || (view_merge(source, order, 0, source->rank, &stride) && stride == 1);
}

bool view_fits(const view *source, const frame *cut, frame_strides *strides) {
    return view_merge(source, cut->order, 0, cut->first_point, &strides->sample) &&
           view_merge(source, cut->order, cut->first_point, cut->first_column, &strides->point) &&
           view_merge(source, cut->order, cut->first_column, source->rank, &strides->column) &&
           (strides->column == 0 || strides->column == 1);
}

/* Sorts the axes by falling stride. Axes of size 1 go first, and broadcast axes stay where they are. */
layout view_layout(const view *source) {
    layout order = ROW_MAJOR;
    int count = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (int axis = 0; axis < source->rank; axis++) {
            if ((source->shape[axis] == 1) == (pass == 0)) {
                order.axes[count++] = axis;
            }
        }
    }
    for (int i = 0; i < count; i++) {
        for (int j = i + 1; j < count; j++) {
            int outer = order.axes[i];
            int inner = order.axes[j];
            if (source->shape[outer] != 1 && source->strides[outer] != 0 &&
                llabs(source->strides[outer]) < llabs(source->strides[inner])) {
                order.axes[i] = inner;
                order.axes[j] = outer;
            }
        }
    }
    return order;
}

bool view_has_channels_last(const view *source) {
    return source->rank > 2 && source->shape[1] > 1 && source->strides[1] == 1 &&
           view_extent(source, ROW_MAJOR, 2, source->rank) > 1;
}

layout layout_channels_last(int rank) {
    layout order = ROW_MAJOR;
    for (int position = 1; position < rank; position++) {
        order.axes[position] = position + 1 < rank ? position + 1 : 1;
    }
    return order;
}

ptrdiff_t view_offset(const view *source, int axes, size_t index) {
    ptrdiff_t offset = 0;
    for (int axis = axes - 1; axis >= 0; axis--) {
        offset += (ptrdiff_t)(index % source->shape[axis]) * source->strides[axis];
        index /= source->shape[axis];
    }
    return offset;
}
