/* Turns any elementwise function from one 8-bit tensor to another into a table. */
#ifndef MIAI_PASSES_PATTERNS_LOOKUP_H
#define MIAI_PASSES_PATTERNS_LOOKUP_H

#include "core/graph/graph.h"

/*
 * Bytes that are cast to f32, go through ops with no other operands than single constants, and are cast to bytes again
 * become a Gather from 256 entries. Folding computes the entries, so they are what `reference` gives.
 */
graph *pass_tabulate(const graph *from, miai_error *error);

#endif
