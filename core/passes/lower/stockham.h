/* The FFT of docs/arithmetic.md, in elementwise ops. Signals are [count, length, 1 or 2]. */
#ifndef MIAI_PASSES_LOWER_STOCKHAM_H
#define MIAI_PASSES_LOWER_STOCKHAM_H

#include "core/graph/graph.h"

/* Whether all prime factors of the length are small. */
bool stockham_takes(int64_t length);

const miai_node *stockham_transform(graph *g, const miai_node *x);

/* The first `bins` for real signals, from the spectra of their even samples plus i times their odd ones. */
const miai_node *stockham_join_halves(graph *g, const miai_node *mixed, int64_t bins);

#endif
