/* What the core keeps with a node, beyond what backends see. */
#ifndef MIAI_GRAPH_NODE_H
#define MIAI_GRAPH_NODE_H

#include "core/base/blob.h"
#include "core/graph/dim.h"
#include "core/graph/tensor.h"

#include <miai/backend.h>

/* The most elements of an integer tensor that shape arithmetic follows. */
#define KNOWN_MAX 16

typedef struct node_notes {
    const char *label;        /* the node's own name, if it has one besides its tensor's */
    const char *origin;       /* if lowering made the node: the title of the model's node that it is part of */
    miai_op origin_op;        /* and that node's op */
    miai_dtype written;       /* see node_written_type */
    bool is_deferred;         /* runs compute it, though its inputs are constants */
    bool is_size;             /* an input of a stage whose values planning takes as constants */
    bool has_varying_operand; /* see patterns/varying.h */
    blob *storage;            /* holds a constant's data */
    const int64_t *known;     /* the elements of a small integer tensor as dims, if shape arithmetic gives them */
} node_notes;

/* Every miai_node in a graph is the first member of one of these. */
typedef struct graph_node {
    miai_node node;
    node_notes notes;
} graph_node;

static inline const node_notes *notes_of(const miai_node *node) {
    return &((const graph_node *)node)->notes;
}

/* A copy of a node that belongs to no graph, to be changed and then given to graph_add_like or graph_add_copy. */
static inline graph_node node_draft(const miai_node *node) {
    return *(const graph_node *)node;
}

/* The type that the model gave a node. This is a 16-bit float where pass_widen has made the node f32, and the node's
 * constant operands were then rounded to that type. */
miai_dtype node_written_type(const miai_node *node);

/* Lets a large constant leave memory, though it stays readable. Returns NULL, or the reason why it could not. */
const char *node_page_out(const miai_node *node);

/* What to call a node in messages: its label, or else its tensor's name. */
const char *node_title(const miai_node *node);

/* Whether the rank and every size are numbers, not symbols. */
bool node_is_sized(const miai_node *node);

/* The name, type and shape of a sized node, and its data if it is a constant. */
miai_tensor tensor_of_node(const miai_node *node);

/* Text such as "f32[batch, 3]", with the names that `dims` has for symbols. */
shape_text node_describe_with(const dim_table *dims, const miai_node *node);

/* Whether the node is a scalar, or a vector of at most KNOWN_MAX elements, of signed integers or bools. */
bool node_is_short_integer_list(const miai_node *node);

/* Copies out the elements of such a node as dims, if it is a constant or shape arithmetic has found them. */
bool node_known_values(const miai_node *node, int64_t values[KNOWN_MAX], size_t *count);

/* What may change from one iteration to the next, besides the elements of a value that a loop carries. */
typedef enum loop_varies {
    LOOP_VARIES_NOTHING,
    LOOP_VARIES_SIZES,
    LOOP_VARIES_RANK
} loop_varies;

/* A Loop's results are its carried values, and then its scanned ones. */
static inline size_t loop_result_count(const miai_node *loop) {
    return loop->input_count - 2 - (size_t)loop->attrs->carried;
}

static inline bool loop_carries(const miai_node *loop, size_t position) {
    return position < (size_t)loop->attrs->carried;
}

/* The LoopValue of a carried result. */
static inline const miai_node *loop_value(const miai_node *loop, size_t position) {
    return loop->inputs[2 + 2 * position];
}

/* What an iteration gives for a result: the next value if that is carried, and else the part to append. */
static inline const miai_node *loop_next(const miai_node *loop, size_t position) {
    return loop->inputs[loop_carries(loop, position) ? 3 + 2 * position : 2 + (size_t)loop->attrs->carried + position];
}

#endif
