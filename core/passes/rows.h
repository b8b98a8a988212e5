/* Finds out whether the rows of a batch affect each other, before batches are joined or split. */
#ifndef MIAI_PASSES_ROWS_H
#define MIAI_PASSES_ROWS_H

#include "core/graph/graph.h"

/*
 * Fails with MIAI_ERROR_USAGE, naming the node, if the graph shows that a row of a wanted result depends on another row
 * of the inputs, on its own place in the batch, or on the batch's size. It also fails if such a result does not
 * have the batch as its first axis, as the inputs must. NULL `wanted` is all results.
 *
 * `inputs` gives the sizes of the other axes; with NULL some usual ones are tried. `is_decided` becomes false if the
 * graph takes none of them, or is too large to follow.
 */
miai_status rows_check(const graph *g, const bool *wanted, const miai_tensor *inputs, bool *is_decided,
                       miai_error *error);

#endif
