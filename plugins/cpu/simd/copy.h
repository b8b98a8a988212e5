/* The strided copy behind every change of layout. */
#ifndef MIAI_CPU_SIMD_COPY_H
#define MIAI_CPU_SIMD_COPY_H

#include "cpu/simd/builder.h"

/* Copies `count` elements of `size` bytes. The strides count elements. */
void copy_line(const char *from, ptrdiff_t from_stride, char *to, ptrdiff_t to_stride, size_t count, size_t size);
/* Sorts the axes into the memory order of `to`, and merges neighbours where both views allow. At least two remain. */
void join_axes(view *from, view *to);
step *emit_copy(builder *b, view from, view to);

/* These return a view without gaps in the given order, and emit a copy only if one is needed. */
view ensure_packed(builder *b, view source, layout order);
view value_packed(builder *b, const miai_node *node, layout order);
/* Broadcasts `source` to `shape`, with a copy only if the result would not fit the frame otherwise. */
view ensure_fits(builder *b, view source, int rank, const int64_t *shape, const frame *cut, frame_strides *strides);

#endif
