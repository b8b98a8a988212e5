/* Short lists of numbers without repeats. Each is stored once, so equal lists have one address. */
#ifndef MIAI_PASSES_STAGES_SETS_H
#define MIAI_PASSES_STAGES_SETS_H

#include "core/base/arena.h"
#include "core/base/map.h"

typedef struct number_set {
    size_t number; /* 0 for the empty set, and then in the order in which they were made */
    size_t count;
    const size_t *items;
} number_set;

extern const number_set empty_set;

/* After a failure, which `memory` or `is_too_deep` records, results may be empty. */
typedef struct set_store {
    arena *memory;
    map by_items;
    bool is_too_deep; /* a set would have had more than LIMIT_NESTING items */
} set_store;

bool set_has(const number_set *of, size_t item);
bool set_includes(const number_set *whole, const number_set *part);

const number_set *set_append(set_store *store, const number_set *to, size_t item);
const number_set *set_without_first(set_store *store, const number_set *from);

/* In the order of `left`. */
const number_set *set_intersect(set_store *store, const number_set *left, const number_set *right);

/* Of two ascending sets, and ascending itself. */
const number_set *set_merge(set_store *store, const number_set *left, const number_set *right);

#endif
