/* Strided views of host memory: where a tensor is while a program runs, and how kernels can iterate over it. */
#ifndef MIAI_CPU_SIMD_VIEW_H
#define MIAI_CPU_SIMD_VIEW_H

#include <miai/backend.h>

typedef enum place_kind {
    PLACE_NONE,
    PLACE_CONSTANT,
    PLACE_INPUT,
    PLACE_OUTPUT,
    PLACE_WORKSPACE
} place_kind;

typedef struct place {
    place_kind kind;
    size_t index;     /* of the input, output or workspace buffer */
    const void *data; /* of a constant */
    ptrdiff_t offset; /* in bytes */
} place;

typedef struct view {
    place at;
    size_t element_size;
    int rank;
    size_t shape[MIAI_MAX_RANK];
    int64_t strides[MIAI_MAX_RANK]; /* in elements; 0 where an axis is broadcast */
} view;

/* A tensor's axes, from the outermost in memory to the innermost. */
typedef struct layout {
    int axes[MIAI_MAX_RANK];
} layout;

#define ROW_MAJOR ((layout){{0, 1, 2, 3, 4, 5, 6, 7}})
#define NHWC ((layout){{0, 2, 3, 1}})

/*
 * A tensor seen as samples x points x columns, such as N x HW x C for an image. The axes of `order` are split into
 * those three groups at positions `first_point` and `first_column`.
 */
typedef struct frame {
    layout order;
    int first_point;
    int first_column;
} frame;

typedef struct frame_strides {
    int64_t sample, point, column;
} frame_strides;

/* A row-major view with the node's shape, and no place yet. */
view view_of_shape(const miai_node *node);
view view_packed(view source, layout order);
view view_broadcast(view source, int rank, const int64_t *shape);
/* The result of a Reshape, Transpose, Expand or Slice as a view of its input. False if a Reshape needs a copy. */
bool view_through(const view *source, const miai_node *node, view *result);

/* The number of elements in the axes at positions `from` to `to` - 1 of a layout. */
size_t view_extent(const view *source, layout order, int from, int to);
size_t view_count(const view *source);
/* Whether those axes can be merged into one with a single stride. The stride is 0 if they hold one element. */
bool view_merge(const view *source, layout order, int from, int to, int64_t *stride);
bool view_is_packed(const view *source, layout order);
/* Whether each of the frame's three groups has a single stride, and the columns are contiguous or broadcast. */
bool view_fits(const view *source, const frame *cut, frame_strides *strides);
/* The order that the view's axes have in memory. */
layout view_layout(const view *source);
/* Whether axis 1 is the innermost in memory, as in an NHWC image, though it is not the last axis. */
bool view_has_channels_last(const view *source);
layout layout_channels_last(int rank);
/* The offset, in elements, of item `index` of the first `axes` axes. */
ptrdiff_t view_offset(const view *source, int axes, size_t index);

#endif
