/* Shorthand over graph_add for importers and passes. Failure is sticky, as in graph.h. */
#ifndef MIAI_GRAPH_BUILD_H
#define MIAI_GRAPH_BUILD_H

#include "core/graph/graph.h"

/* A miai_ints on the stack: INTS(0, 2, 1). */
#define INTS(...)                                                                                                      \
    ((miai_ints){sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t), (const int64_t[]){__VA_ARGS__}})

const miai_node *build_scalar(graph *g, miai_dtype dtype, double value);
const miai_node *build_scalar_bits(graph *g, miai_dtype dtype, uint64_t bits);
const miai_node *build_ints(graph *g, miai_ints values); /* an i64 vector */

const miai_node *build_unary(graph *g, miai_op op, const miai_node *x);
const miai_node *build_binary(graph *g, miai_op op, const miai_node *left, const miai_node *right);

/* `x` OP a scalar of x's type. */
const miai_node *build_with_scalar(graph *g, miai_op op, const miai_node *x, double value);

const miai_node *build_where(graph *g, const miai_node *condition, const miai_node *yes, const miai_node *no);
const miai_node *build_cast(graph *g, const miai_node *x, miai_dtype to);
const miai_node *build_reduce(graph *g, miai_op op, const miai_node *x, miai_ints axes, bool keepdims);

/* As in ONNX, 0 keeps the input's size on that axis, and -1 takes what is left. */
const miai_node *build_reshape(graph *g, const miai_node *x, miai_ints shape);

/* Here 0 is an empty axis. */
const miai_node *build_reshape_exact(graph *g, const miai_node *x, int rank, const int64_t *shape);

const miai_node *build_expand(graph *g, const miai_node *x, miai_ints shape);
const miai_node *build_transpose(graph *g, const miai_node *x, miai_ints perm);
const miai_node *build_slice(graph *g, const miai_node *x, int64_t axis, int64_t start, int64_t end, int64_t step);
const miai_node *build_concat(graph *g, const miai_node *const *parts, size_t count, int64_t axis);
const miai_node *build_gather(graph *g, const miai_node *data, const miai_node *indices, int64_t axis);

/* An inclusive scan along an axis, in a logarithmic number of rounds. `combine` is elementwise and associative. The
 * result has the shape of `x`, though a symbolic size along the axis is lost. */
typedef const miai_node *(*build_combine_fn)(graph *g, const miai_node *earlier, const miai_node *later);
const miai_node *build_scan(graph *g, const miai_node *x, int64_t axis, build_combine_fn combine);

#endif
