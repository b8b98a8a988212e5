/* Turns ONNX's ways of indexing into places: flat i64 indices on one axis, which Gather and ScatterElements take. Each
 * function makes a run fail on an index that is out of range. Failure is sticky, and gives NULL. */
#ifndef MIAI_FORMATS_ONNX_PLACES_H
#define MIAI_FORMATS_ONNX_PLACES_H

#include "core/formats/onnx/convert.h"

/* Indices as i64, each of which must lie in [-size, size). `size` is broadcast. */
const miai_node *checked_indices(onnx_call *call, const miai_node *indices, const miai_node *size);

/* For GatherElements and the like: flat indices into the whole data, in the shape of `indices`. */
const miai_node *places_of_elements(onnx_call *call, const miai_node *data, const miai_node *indices, int axis);

/* The length of the tuples along the last axis of `indices`, if it is from `least` to `most`; else a failure, and 0. */
int tuple_length(onnx_call *call, const miai_node *indices, int least, int most);

/* For GatherND and the like: one flat index for each tuple, into the `length` axes of the data from `first` on. */
const miai_node *places_of_tuples(onnx_call *call, const miai_node *data, const miai_node *indices, int first,
                                  int length);

/* The data as a matrix, whose rows are all axes before `axis`. */
const miai_node *as_rows(graph *g, const miai_node *data, int axis);

/* Two sizes, or two vectors of them that are equally long. */
void require_equal(onnx_call *call, const miai_node *left, const miai_node *right, const char *message);

/* Each of `counts` must be from 0 to `most`. */
void require_up_to(onnx_call *call, const miai_node *counts, const miai_node *most, const char *message);

/* The one element of a tensor, as an i64 scalar. */
const miai_node *single_integer(graph *g, const miai_node *x);

#endif
