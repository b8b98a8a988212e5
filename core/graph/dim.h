/*
 * Sizes that may be symbolic. A dim is an int64_t: an ordinary number, DIM_UNKNOWN, or a handle for a product of a
 * number and named symbols. Shape rules use these functions alone, so one rule serves both loading and planning.
 *
 * In an ONNX model a name is only a label, and two axes that share one may differ. Each such axis then has a symbol of
 * its own, so that nothing is concluded from the label. Every dim also knows its value as labelled, which is what it
 * comes to if the labels do agree. That value describes a model and sizes its inputs, and must never change a graph.
 */
#ifndef MIAI_GRAPH_DIM_H
#define MIAI_GRAPH_DIM_H

#include "core/base/arena.h"
#include "core/base/map.h"

#define DIM_UNKNOWN (-((int64_t)1 << 62))
#define RANK_UNKNOWN (-1)

typedef struct dim_term dim_term;

/* A zeroed struct is an empty table. */
typedef struct dim_table {
    dim_term **terms;
    size_t count;
    size_t capacity;
    map by_factors;
    map by_name;
    arena memory;
    bool repeats_labels; /* dim_labelled_symbol has met a name twice */
    bool out_of_memory;
} dim_table;

bool dim_is_number(int64_t dim);

/* Whether the dim is surely not negative. */
bool dim_is_size(const dim_table *table, int64_t dim);

/* The index of a symbolic dim in its table. */
size_t dim_position(int64_t dim);

/* The symbol of this name, made if it is new. */
int64_t dim_symbol(dim_table *table, const char *name);

/* The symbol of this name if the name is new, and otherwise another symbol with that name as its label. */
int64_t dim_labelled_symbol(dim_table *table, const char *label);

/* What the dim is if all axes of one label have one size. This may be a number. */
int64_t dim_as_labelled(const dim_table *table, int64_t dim);

/* The size `exact`. If that is DIM_UNKNOWN, a new symbol whose value as labelled is `labelled`, if that is known. */
int64_t dim_or_labelled(dim_table *table, int64_t exact, int64_t labelled);

/* The symbol of this name, or DIM_UNKNOWN. */
int64_t dim_find(const dim_table *table, const char *name);

/* The text of a symbolic dim: "batch", "2*height*width" or "?". */
const char *dim_name(const dim_table *table, int64_t dim);

/* The size to assume for a symbol when nothing gives one; 0 if there is none, and for any other dim. */
int64_t dim_default(const dim_table *table, int64_t symbol);
void dim_set_default(dim_table *table, int64_t symbol, int64_t size);

/* Each gives DIM_UNKNOWN for a result that overflows, is not exact, or is no such product. */
int64_t dim_add(dim_table *table, int64_t left, int64_t right);
int64_t dim_multiply(dim_table *table, int64_t left, int64_t right);
int64_t dim_divide(dim_table *table, int64_t left, int64_t right);

/* The smaller of a symbolic size and `limit`, as a symbol of its own, such as "min(length, 512)"; or DIM_UNKNOWN. */
int64_t dim_clip(dim_table *table, int64_t dim, int64_t limit);

/* What two symbolic dims broadcast to. Either of them may turn out to be 1. */
int64_t dim_broadcast(dim_table *table, int64_t left, int64_t right);

/* False only if the two are known to differ. Otherwise `*dim` becomes the better known one. */
bool dim_unify(int64_t *dim, int64_t other);

/* The number that a dim comes to, given the size of each symbol at its dim_position. DIM_UNKNOWN if a size is that, or
 * on overflow. */
int64_t dim_evaluate(const dim_table *table, int64_t dim, const int64_t *sizes);

/* Whether the dim is one symbol, with no other factor. */
bool dim_is_symbol(const dim_table *table, int64_t dim);

/* Fills an empty table with the first `count` dims of `source`, whose handles keep their meaning. */
void dim_table_copy(dim_table *table, const dim_table *source, size_t count);
void dim_table_free(dim_table *table);

#endif
