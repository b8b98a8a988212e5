/*
 * Sequences, which graphs do not have. The importer keeps one as a list of nodes while it knows the length. Otherwise
 * it is packed into two tensors: a vector of all elements, and an i64 matrix with a row of sizes for each item. That
 * has MIAI_MAX_RANK columns, and -1 past an item's rank. Failure is sticky, and gives NULL.
 */
#ifndef MIAI_FORMATS_ONNX_SEQUENCE_H
#define MIAI_FORMATS_ONNX_SEQUENCE_H

#include "core/formats/onnx/convert.h"
#include "core/formats/onnx/reader.h"

/* The rank of a sequence that has no items. */
#define RANK_OF_NO_ITEMS (-2)

/* A longer list is packed. */
#define LONGEST_LIST 1024

/* The items that are packed, followed by those that are listed. It never changes. */
struct onnx_sequence {
    miai_dtype dtype;
    int rank;                  /* of every item, or RANK_UNKNOWN or RANK_OF_NO_ITEMS */
    const miai_node *elements; /* NULL if no item is packed */
    const miai_node *shapes;
    const miai_node *const *listed;
    size_t listed_count;
};

/* The rank of a sequence that may hold the items of two others. */
int sequence_common_rank(int rank, int other);

/* Borrows `items`. */
const onnx_sequence *sequence_of_list(onnx_call *call, miai_dtype dtype, const miai_node *const *items, size_t count);
const onnx_sequence *sequence_of_packed(onnx_call *call, const miai_node *elements, const miai_node *shapes, int rank);

/* The same items, with none listed. */
const onnx_sequence *sequence_pack(onnx_call *call, const onnx_sequence *sequence);

/* A row of `shapes`, as a matrix, for an i64 vector of sizes. */
const miai_node *sequence_shape_row(graph *g, const miai_node *sizes);

/* An i64 scalar. */
const miai_node *sequence_length(graph *g, const onnx_sequence *sequence);

/* A position is an integer, which counts from the end if it is negative. For the last two, NULL means the end. */
const miai_node *sequence_at(onnx_call *call, const onnx_sequence *sequence, const miai_node *position);
const onnx_sequence *sequence_insert(onnx_call *call, const onnx_sequence *sequence, const miai_node *item,
                                     const miai_node *position);
const onnx_sequence *sequence_erase(onnx_call *call, const onnx_sequence *sequence, const miai_node *position);

#endif
