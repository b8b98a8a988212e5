/*
 * Sizes as nodes, so that one converter serves fixed and symbolic shapes. A size is an i64 scalar, and the ordinary
 * builders do its arithmetic. Failure is sticky, as in graph.h. A tensor's rank must be known, but for shape_of.
 */
#ifndef MIAI_FORMATS_ONNX_SIZES_H
#define MIAI_FORMATS_ONNX_SIZES_H

#include "core/graph/build.h"

/* Arguments for a list of nodes and its length: reshape_to(g, x, NODES(rows, columns)). */
#define NODES(...)                                                                                                     \
    (const miai_node *const[]){__VA_ARGS__}, sizeof((const miai_node *const[]){__VA_ARGS__}) / sizeof(miai_node *)

const miai_node *size_number(graph *g, int64_t size);
const miai_node *size_of(graph *g, const miai_node *x, int axis);

/* The product of the sizes of x from axis `first` up to, but without, axis `end`. */
const miai_node *size_product(graph *g, const miai_node *x, int first, int end);

/* One element of an integer vector, as a size. */
const miai_node *size_at(graph *g, const miai_node *vector, int64_t index);

/* i64 vectors: all sizes of x; those from `first` up to `end`; and scalars and vectors joined. */
const miai_node *shape_of(graph *g, const miai_node *x);
const miai_node *shape_between(graph *g, const miai_node *x, int first, int end);
const miai_node *shape_join(graph *g, const miai_node *const *parts, size_t count);

/* The parts are joined as by shape_join. 0 is an empty axis. */
const miai_node *reshape_to(graph *g, const miai_node *x, const miai_node *const *parts, size_t count);
const miai_node *expand_to(graph *g, const miai_node *x, const miai_node *const *parts, size_t count);

/* x with `count` new axes of size 1 at `axis`, and x without an axis of size 1. */
const miai_node *insert_axes(graph *g, const miai_node *x, int axis, int count);
const miai_node *remove_axis(graph *g, const miai_node *x, int axis);

/* Bounds are read as by Slice. */
const miai_node *slice_between(graph *g, const miai_node *x, int axis, const miai_node *start, const miai_node *end);

/* The i64 vector 0, 1, ... size - 1. */
const miai_node *count_up(graph *g, const miai_node *size);

/* A vector, shaped to lie along one axis of a tensor of this rank when it is broadcast. */
const miai_node *along_axis(graph *g, const miai_node *vector, int axis, int rank);

/* Copies out a constant integer scalar or vector. False, and no failure, if it is not one or is longer than `room`. */
bool constant_ints(const miai_node *node, int64_t *items, size_t room, size_t *count);

#endif
