/* Partitioning: cutting a sized graph into segments that each run on one backend. */
#ifndef MIAI_PASSES_PARTITION_H
#define MIAI_PASSES_PARTITION_H

#include "core/graph/graph.h"

/* The user's list of backends, as passes see it. */
typedef struct backend_list {
    size_t count;
    bool (*supports)(void *user, size_t backend, const miai_node *node);
    void *user;
    miai_precision precision;
    bool reproducible;
} backend_list;

/* A run of nodes on one backend, as a graph of its own. */
typedef struct segment {
    size_t backend;
    size_t turn;  /* rises from one segment to the next */
    size_t kind;  /* segments of one kind differ only in their names, and all have the view of the first */
    graph *graph; /* NULL if the segment is the whole graph, or has the view of another */
    miai_graph view;
    const miai_node **members; /* for each of its nodes, that of the whole graph; NULL if the view has their names */
    const miai_node **reads;   /* the same for each of its inputs */
    const miai_node **writes;  /* and for each of its outputs */
} segment;

/* Segments in the order in which they run. A zeroed struct is empty. */
typedef struct partition {
    segment *segments;
    size_t count;
    arena memory;
} partition;

/* Gives each node to the first backend that takes it. MIAI_ERROR_UNSUPPORTED lists all that none takes. */
miai_status pass_partition(graph *g, const backend_list *backends, partition *result, miai_error *error);

/* The same, for a graph whose inputs arrive one after another. `input_turns` has the first turn that may read each.
 * Only with that list does a segment that repeats another get its kind. */
miai_status pass_partition_in_turns(graph *g, const backend_list *backends, const size_t *input_turns,
                                    partition *result, miai_error *error);

void partition_free(partition *parts);

#endif
