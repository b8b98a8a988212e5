/* A node whose shape is being inferred, and the checks that all shape rules share. */
#ifndef MIAI_GRAPH_SHAPE_JOB_H
#define MIAI_GRAPH_SHAPE_JOB_H

#include "core/graph/node.h"

typedef struct shape_job {
    miai_node *node;
    const char *title; /* the name of the op, for messages */
    miai_attrs *attrs;
    const miai_node *const *inputs;
    size_t input_count;

    /* These three belong to the graph that the node is joining. */
    dim_table *dims;
    arena *memory;
    miai_error *error;
} shape_job;

/* Each of these returns false after recording a failure. */
bool shape_fail(shape_job *job, const char *format, ...) MIAI_PRINTF(2, 3);
bool shape_need_rank(shape_job *job, size_t position, int rank);
bool shape_match(shape_job *job, int64_t *dim, int64_t other, const char *what);
bool shape_normalise_axis(shape_job *job, int64_t *axis, int rank);
bool shape_set_list(shape_job *job, miai_ints *list, const int64_t *items, size_t count);
bool shape_broadcast(shape_job *job, int *rank, int64_t *shape, int other_rank, const int64_t *other);

typedef struct dim_list {
    bool count_known;
    bool all_numbers;
    size_t count;
    int64_t items[KNOWN_MAX];
} dim_list;

/* Reads a list from the input at `position`, or from `attribute` if the node has no such input. */
bool shape_read_list(shape_job *job, const miai_ints *attribute, size_t position, dim_list *list);

#endif
