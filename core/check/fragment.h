/* Fragments: some nodes of a sized graph, cut out as a graph of their own, which both sides of a check can run. */
#ifndef MIAI_CHECK_FRAGMENT_H
#define MIAI_CHECK_FRAGMENT_H

#include "core/check/compare.h"
#include "core/check/harness.h"

/* Computed nodes of one graph, in topological order. */
typedef struct node_list {
    const miai_node **nodes;
    size_t count;
} node_list;

/* Copies of tensors, indexed by their node. */
typedef struct value_store {
    miai_tensor **values;
    size_t count;
} value_store;

miai_status store_open(value_store *store, size_t node_count, miai_error *error);
miai_status store_put(value_store *store, const miai_node *node, const miai_tensor *value, miai_error *error);
void store_drop(value_store *store, size_t index);
void store_close(value_store *store);

/* Counts what `members` read, and drops the values that no node is left to read. `second` may be NULL. */
void store_drop_spent(value_store *store, value_store *second, node_list members, size_t *reads_so_far);

/* How to cut a fragment. With all fields zero, the nodes are copied unchanged. */
typedef struct cut_style {
    bool tagged;         /* labels carry the node's index, for fragment_tag_of */
    bool open_constants; /* the constants of Mul and Add become inputs, so that no session folds them into weights */
    int64_t batch;       /* with `row_count`: inputs whose first axis has this size keep only some rows */
    int64_t first_row;
    int64_t row_count;
} cut_style;

/* A fragment's results are the tensors that the rest of the graph reads. The others stay inside, so they still fuse. */
typedef struct fragment {
    graph *graph;             /* inputs have names that are safe for files, and results have distinct ones */
    const miai_node **reads;  /* for each input, the node of the whole graph */
    const miai_node **writes; /* and for each result */
    miai_tensor *inputs;      /* their data is borrowed from the store */
    arena memory;
} fragment;

/* `store` has what the nodes read from outside. Call fragment_free in any case. */
miai_status fragment_cut(fragment *piece, node_list list, const value_store *store, const cut_style *style,
                         miai_error *error);
void fragment_free(fragment *piece);

/* For a node in the plan of a tagged fragment: the index of the node that it is, or is part of. Else SIZE_MAX. */
size_t fragment_tag_of(const miai_node *planned);

miai_status fragment_keep_results(const fragment *piece, const harness_run *run, value_store *store, miai_error *error);

/* Runs the nodes on the values in `from`, and puts what the rest of the graph reads of them `into` a store. */
miai_status fragment_evaluate(harness *tester, node_list list, const value_store *from, value_store *into,
                              miai_error *error);

typedef struct harness_pair {
    harness *tested;
    harness *against;
    double tolerance;
    bool wants_finite; /* NaN or infinity in a result is a failure, even if both sides have it */
    bool tested_fuses; /* as a session would */
    bool against_fuses;
} harness_pair;

/* How a run's results differ from the expected ones. Each is judged by its own scale. */
typedef struct finding {
    bool failed;
    size_t worst_result;
    comparison worst;
} finding;

/* Takes one more result into a finding that starts as zero. `extra` may be NULL. */
miai_status finding_add(finding *found, size_t result, const miai_tensor *actual, const miai_tensor *expected,
                        double tolerance, const leeway *extra, miai_error *error);

/* A fragment that has run on both sides. A write out of bounds counts as failure. */
typedef struct probe {
    fragment piece;
    harness_run actual;
    harness_run expected;
    finding found;
} probe;

/* Cuts and runs; probe_run runs a piece that is cut already. Call probe_end in any case. */
miai_status probe_nodes(probe *test, const harness_pair *sides, node_list list, const value_store *store,
                        miai_error *error);
miai_status probe_run(probe *test, const harness_pair *sides, miai_error *error);
void probe_end(probe *test);

#endif
