/*
 * In a template, each size that varies between plans is a prime that divides no fixed size. Rules only multiply, divide
 * and compare sizes, and such primes are as independent as symbols. So what a rule finds for them holds for all sizes.
 */
#ifndef MIAI_PASSES_PATTERNS_PRIMES_H
#define MIAI_PASSES_PATTERNS_PRIMES_H

#include "core/graph/graph.h"

#define MOST_PRIMES 128

typedef struct size_primes {
    size_t count;
    int64_t items[MOST_PRIMES]; /* ascending */
} size_primes;

/* Whether one of the primes divides the size, or any of the node's sizes. */
bool size_varies(const size_primes *primes, int64_t size);
bool shape_varies(const size_primes *primes, const miai_node *node);

/* The size with each prime factor replaced by the item of `real` at its position. DIM_UNKNOWN on overflow. */
int64_t size_with(const size_primes *primes, int64_t size, const int64_t *real);

/* For a Slice that takes the whole of each axis that varies: a copy whose bounds hold at any size. Accepts NULL. */
const miai_node *slice_with_open_ends(graph *g, const size_primes *primes, const miai_node *slice);

#endif
