/*
 * A graph, and how to build one. Each node is validated and gets its type and shape as it is added, after its inputs,
 * so a graph is always valid and in order.
 *
 * Failure is sticky: the first one is kept in the graph, and from then on each builder returns NULL. So a chain of
 * calls needs no checks until graph_status.
 */
#ifndef MIAI_GRAPH_GRAPH_H
#define MIAI_GRAPH_GRAPH_H

#include "core/graph/node.h"
#include "core/graph/ops.h"

typedef struct graph_output {
    const char *name;
    const miai_node *node;
    /* If set, this output is a requirement: a run fails with this message unless all its bool elements are true. */
    const char *unmet_message;
} graph_output;

typedef struct graph {
    const miai_node **nodes;
    size_t node_count;
    const miai_node **inputs;
    size_t input_count;
    graph_output *outputs; /* results come before requirements */
    size_t output_count;
    size_t result_count;
    dim_table dims;

    /* New nodes inherit these. `scope` is a prefix for generated names, and is borrowed. */
    const char *scope;
    const char *origin;
    miai_op origin_op;

    /* The bytes of all constants made in this graph and those it came from, and the part that folding made. */
    int64_t constant_bytes;
    int64_t folded_bytes;
    map folded; /* folded constants by what they came from, so that a repeat is free */

    bool reproducible; /* folding follows docs/arithmetic.md */

    /* While set, here and in the graphs rewritten from this one, weights that folding replaces leave memory. */
    bool pages_out;

    /* If set, graph_add passes each new node through this, and returns the result. */
    const miai_node *(*after_add)(struct graph *g, const miai_node *node);

    struct graph *lender; /* see graph_borrow_from */
    size_t borrowers;
    const miai_node **holders; /* the constants that have retained their storage */
    size_t holder_count;

    miai_error error;
    arena memory;
    size_t holder_capacity;
    size_t node_capacity;
    size_t input_capacity;
    size_t output_capacity;
} graph;

graph *graph_new(miai_error *error);
void graph_free(graph *g);

/* Carries over how `from` folds, and how much it has folded. */
void graph_inherit_folding(graph *g, const graph *from);

/* Makes the nodes that `g` takes from `lender` share its names, attributes and data, which is much quicker than
 * copying them. `g` may then take nodes and outputs' names from no other graph, and keeps `lender` alive. Not
 * thread-safe. */
void graph_borrow_from(graph *g, graph *lender);

/* Removes the nodes that no output needs, except inputs, and renumbers the rest. */
void graph_prune(graph *g);

/* The bytes that the graph's own tables and nodes take, without the constants' data. */
size_t graph_own_bytes(const graph *g);

/* The bytes of the constants that at most one other holder has, such as a cache. */
size_t graph_unshared_constant_bytes(const graph *g);

/* MIAI_OK, or the first failure, copied to `error`. */
miai_status graph_status(const graph *g, miai_error *error);

/* Records a failure, unless there is one, and returns NULL. */
const miai_node *graph_fail(graph *g, miai_status status, const char *format, ...) MIAI_PRINTF(3, 4);
const miai_node *graph_no_memory(graph *g);

/* `shape` may hold symbols from dim_symbol(&g->dims, name). With RANK_UNKNOWN the input takes any shape. */
const miai_node *graph_input(graph *g, const char *name, miai_dtype dtype, int rank, const int64_t *shape);

/* An input with the name, type and shape of a node of another graph, or of a node_draft. */
const miai_node *graph_input_like(graph *g, const miai_node *like);

/* Copies `data`. */
const miai_node *graph_constant(graph *g, miai_dtype dtype, int rank, const int64_t *shape, const void *data);

/* Uses the bytes at `offset` in `storage`, which must be filled already, and retains it. Misaligned data is copied. A
 * NULL `storage` counts as a failed allocation. */
const miai_node *graph_constant_in(graph *g, miai_dtype dtype, int rank, const int64_t *shape, blob *storage,
                                   size_t offset);

/* A constant with the type, shape, data, content_id and storage of a node_draft. Retains the storage. */
const miai_node *graph_constant_like(graph *g, const miai_node *like);

/* NULL `attrs` means the defaults. Lists are copied. An error says what is wrong, and the caller adds where. */
const miai_node *graph_add(graph *g, miai_op op, const miai_node *const *inputs, size_t input_count,
                           const miai_attrs *attrs);

/* Adds a node of another graph, with its names, on these inputs. A constant shares its data. */
const miai_node *graph_add_like(graph *g, const miai_node *like, const miai_node *const *inputs);

/* As graph_add_like, but the type, shape and attributes are taken on trust. So the inputs must be like the original's.
 * `like` may be a node_draft. */
const miai_node *graph_add_copy(graph *g, const miai_node *like, const miai_node *const *inputs);

/* Sets the tensor's name and the node's label; NULL leaves one as it is. Names need not be unique. Returns `node`. */
const miai_node *graph_name(graph *g, const miai_node *node, const char *name, const char *label);

void graph_add_result(graph *g, const char *name, const miai_node *node);
void graph_add_requirement(graph *g, const miai_node *condition, const char *unmet_message);

/* Takes the last `count` results out of the list, and leaves their nodes. */
void graph_drop_last_results(graph *g, size_t count);

/* Turns the last input into an Identity of `*source`, a node of another graph. No pass can take `g` afterwards. */
void graph_connect_last_input(graph *g, const miai_node *const *source);

/* Sets what node_written_type gives. Accepts NULL, and returns `node`. */
const miai_node *graph_note_written_type(const miai_node *node, miai_dtype written);

/* Keeps the node, and its copies in later graphs, from being folded. Accepts NULL, and returns `node`. */
const miai_node *graph_defer(const miai_node *node);

/* Keeps patterns from taking an operand of the node, or of its copies in later graphs, for a constant. */
void graph_note_varying_operand(const miai_node *node);

/* Whether the graph draws random numbers. */
bool graph_draws(const graph *g);

/* Marks an input as one whose values planning takes as constants. Accepts NULL, and returns `input`. */
const miai_node *graph_note_size(const miai_node *input, bool is_size);

/* Text such as "f32[batch, 3]". */
shape_text node_describe(const graph *g, const miai_node *node);

#endif
