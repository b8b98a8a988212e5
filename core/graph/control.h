/*
 * Loops, and sizes that depend on data. Failure is sticky, as in graph.h.
 *
 * A loop lies flat in its graph. Its body is whatever depends on its index, and only build_loop_result takes a value
 * out of it. Two LoopIndex or LoopValue nodes are never the same tensor, even if their inputs are.
 */
#ifndef MIAI_GRAPH_CONTROL_H
#define MIAI_GRAPH_CONTROL_H

#include "core/graph/graph.h"

/* The iteration's number, as an i64 scalar. The loop runs at most `trips` times (an i64 scalar), and not at all unless
 * `start` holds (a bool scalar). Either may be NULL. */
const miai_node *build_loop_index(graph *g, const miai_node *trips, const miai_node *start);

/* A carried value, as an iteration sees it. */
const miai_node *build_loop_value(graph *g, const miai_node *index, const miai_node *initial, loop_varies varies);

typedef struct loop_parts {
    const miai_node *index;
    const miai_node *go_on;         /* a bool scalar: whether another iteration may follow. NULL is true */
    const miai_node *const *values; /* from build_loop_value */
    const miai_node *const *nexts;  /* what each is in the next iteration */
    size_t carried_count;
    const miai_node *const *scanned; /* each iteration's are joined along axis 0 */
    size_t scanned_count;
} loop_parts;

/* Closes a loop. The node is the number of iterations that ran, as an i64 scalar. */
const miai_node *build_loop(graph *g, const loop_parts *parts);

/* The last value of a carried tensor, or from position `carried_count` on, a scanned one. */
const miai_node *build_loop_result(graph *g, const miai_node *loop, size_t position);

/* The ascending positions of the true elements of a bool vector, as an i64 vector. */
const miai_node *build_true_positions(graph *g, const miai_node *mask);

#endif
