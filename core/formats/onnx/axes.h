/* Helpers for converters that treat a tensor one axis at a time. Sizes are nodes, as in sizes.h. */
#ifndef MIAI_FORMATS_ONNX_AXES_H
#define MIAI_FORMATS_ONNX_AXES_H

#include "core/formats/onnx/convert.h"
#include "core/formats/onnx/sizes.h"

/* Whether an integer or bool scalar is a constant. */
bool size_is_fixed(const miai_node *size, int64_t *value);
bool size_is(const miai_node *size, int64_t value);

/* Fills one entry for each axis of x. */
void sizes_of(graph *g, const miai_node *x, const miai_node *sizes[MIAI_MAX_RANK]);

/* Returns `list` as a vector of `dtype`, which must have `length` elements. Its type must be of the same kind. */
const miai_node *list_of_length(onnx_call *call, const miai_node *list, miai_dtype dtype, int64_t length,
                                const char *name);

/* Makes the listed axes non-negative. Returns false after refusing one that is out of range or repeated. */
bool distinct_axes(onnx_call *call, miai_ints listed, int rank, int axes[MIAI_MAX_RANK]);

/* For axes that only a plan knows: an i64 matrix with a row for each, that holds 1 in the axis's column. */
const miai_node *mark_axes(onnx_call *call, const miai_node *axes, int rank);

/* Puts `before` and `after` elements of the scalar `fill` around x. A negative count takes elements away. */
const miai_node *pad_axis(onnx_call *call, const miai_node *x, int axis, const miai_node *before,
                          const miai_node *after, const miai_node *fill);

/* Moves the channel axis from position 1 to the last, or back. */
const miai_node *channels_to(graph *g, const miai_node *x, bool last);

#endif
