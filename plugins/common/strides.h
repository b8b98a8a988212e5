/*
 * Strided views. A view is an offset and a stride for each axis, both counted in elements; a broadcast axis has
 * stride 0. Each backend pairs these with its own kind of memory.
 */
#ifndef MIAI_COMMON_STRIDES_H
#define MIAI_COMMON_STRIDES_H

#include <miai/backend.h>

/* The strides of a tensor without gaps. `order` lists the axes from outermost to innermost; NULL is row-major. */
void strides_dense(int rank, const int64_t *shape, const int *order, int64_t *strides);

/* Broadcasts a view to `to_rank` axes: missing axes and axes of size 1 get stride 0. `result` may be `strides`. */
void strides_broadcast(int rank, const int64_t *shape, const int64_t *strides, int to_rank, int64_t *result);

/*
 * Expresses a non-empty Reshape, Transpose, Expand or Slice as a view of its input, whose strides are `source`. Writes
 * `strides`, which must not overlap `source`, and adds to `*offset`. Returns false for a Reshape that needs a copy.
 */
bool strides_of_view_op(const miai_node *node, const int64_t *source, int64_t *strides, int64_t *offset);

/* The first of the inputs with the most elements. A Concat copies least by keeping this input's layout. */
const miai_node *largest_input(const miai_node *node);

#endif
