#include "cpu/simd/view.h"

#include <stdlib.h>

view view_of_shape(const miai_node *node) {
    view result = {.element_size = miai_dtype_size(node->dtype), .rank = node->rank};
    for (int axis = 0; axis < node->rank; axis++) {
        result.shape[axis] = (size_t)node->shape[axis];
    }
    return view_packed(result, ROW_MAJOR);
}

view view_packed(view shape, layout order) {
    size_t stride = 1;
    for (int position = shape.rank - 1; position >= 0; position--) {
        shape.strides[order.axes[position]] = (ptrdiff_t)stride;
        stride *= shape.shape[order.axes[position]];
    }
    return shape;
}

view view_broadcast(view source, int rank, const int64_t *shape) {
    view result = source;
    result.rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        int from = axis - (rank - source.rank);
        result.shape[axis] = (size_t)shape[axis];
        result.strides[axis] = from >= 0 && source.shape[from] != 1 ? source.strides[from] : 0;
    }
    return result;
}

view view_transposed(view source, const int64_t *perm) {
    view result = source;
    for (int axis = 0; axis < source.rank; axis++) {
        result.shape[axis] = source.shape[perm[axis]];
        result.strides[axis] = source.strides[perm[axis]];
    }
    return result;
}

view view_sliced(view source, const miai_node *slice) {
    for (int axis = 0; axis < source.rank; axis++) {
        source.at.offset += slice->attrs->starts.items[axis] * source.strides[axis] * (ptrdiff_t)source.element_size;
        source.shape[axis] = (size_t)slice->shape[axis];
        source.strides[axis] *= source.shape[axis] > 1 ? slice->attrs->steps.items[axis] : 0;
    }
    return source;
}

/* From the back, each group of old axes with the same size as a group of new ones must have one stride. */
bool view_reshape(const view *source, const miai_node *reshape, view *result) {
    *result = view_of_shape(reshape);
    result->at = source->at;
    int old_end = source->rank;
    int new_end = result->rank;
    while (new_end > 0) {
        int old_first = old_end;
        int new_first = new_end - 1;
        size_t old_size = 1;
        size_t new_size = result->shape[new_first];
        while (old_size != new_size) {
            if (old_size < new_size) {
                old_size *= source->shape[--old_first];
            } else {
                new_size *= result->shape[--new_first];
            }
        }
        ptrdiff_t stride;
        if (!view_merge(source, ROW_MAJOR, old_first, old_end, &stride)) {
            return false;
        }
        for (; new_end > new_first; new_end--) {
            result->strides[new_end - 1] = stride;
            stride *= (ptrdiff_t)result->shape[new_end - 1];
        }
        old_end = old_first;
    }
    return true;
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

bool view_merge(const view *source, layout order, int from, int to, ptrdiff_t *stride) {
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
    ptrdiff_t stride;
    return view_count(source) <= 1 || (view_merge(source, order, 0, source->rank, &stride) && stride == 1);
}

bool view_fits(const view *source, const frame *cut, frame_strides *strides) {
    return view_merge(source, cut->order, 0, cut->first_point, &strides->sample) &&
           view_merge(source, cut->order, cut->first_point, cut->first_column, &strides->point) &&
           view_merge(source, cut->order, cut->first_column, source->rank, &strides->column) &&
           (strides->column == 0 || strides->column == 1);
}

/* Sorts by stride. Axes of one element go first, and broadcast ones stay where they are. */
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
                labs(source->strides[outer]) < labs(source->strides[inner])) {
                order.axes[i] = inner;
                order.axes[j] = outer;
            }
        }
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
