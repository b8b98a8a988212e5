/*
 * Marks: a byte of flags for each element of a tensor, stored with size 1 on every axis along which they do not vary.
 * Each function gives new marks in that form. Where elements merge, their flags are ORed.
 */
#ifndef MIAI_PASSES_MARKS_H
#define MIAI_PASSES_MARKS_H

#include "core/graph/graph.h"

#define NO_AXIS (-1)

typedef struct marks {
    int rank;
    int64_t shape[MIAI_MAX_RANK];
    uint8_t *flags; /* NULL if all are 0 */
} marks;

/* A zeroed struct is an empty store. Once memory or the budget has run out, all results are 0. */
typedef struct mark_store {
    arena memory;
    size_t bytes;
    bool is_over_budget;
} mark_store;

/* For each axis of one tensor, its axis in another, or NO_AXIS. */
typedef struct axis_map {
    int to[MIAI_MAX_RANK];
} axis_map;

/* Position p of a new axis merges the old positions start + p / repeats * stride + t * dilation, for t below `taps`.
 * If there are `indices`, it takes the old position that element p of that constant names. */
typedef struct axis_window {
    int64_t size;
    int64_t start;
    int64_t repeats;
    int64_t stride;
    int64_t taps;
    int64_t dilation;
    const miai_node *indices;
} axis_window;

marks marks_none(int rank);

/* Zeroed marks of exactly this shape, for the caller to fill. A NULL shape is all ones. */
marks marks_new(mark_store *store, int rank, const int64_t *shape);

size_t marks_count(marks of);
bool marks_vary(marks of, int axis);

/* The flags of the element at an index in the whole tensor. */
uint8_t *marks_at(marks of, const int64_t *index);

marks marks_compact(mark_store *store, marks from);
marks marks_move_axes(mark_store *store, marks from, int rank, const axis_map *axes);
marks marks_union(mark_store *store, marks left, marks right);
marks marks_through_window(mark_store *store, marks from, int axis, const axis_window *window);

/* `old_shape` is that of the whole tensor. */
marks marks_reshape(mark_store *store, marks from, const int64_t *old_shape, int rank, const int64_t *shape);

/* `parts` has the marks of each of the graph's nodes. */
marks marks_concat(mark_store *store, const miai_node *concat, const marks *parts);

/* The position that a constant index names on an axis of this size, or -1. */
int64_t marks_read_index(const miai_node *indices, size_t element, int64_t size);

/* Advances a row-major index by one element. */
void marks_next_index(int rank, const int64_t *shape, int64_t *index);

#endif
