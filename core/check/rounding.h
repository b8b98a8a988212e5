/*
 * Graphs that round: quantisers, casts to 16 bits, comparisons and sorts. Where an operand lies on a threshold, two
 * right backends may fall on different sides of it, and their results then differ by far more than float32 rounding.
 * So do those of a divisor, a logarithm or a root whose operand is near zero.
 */
#ifndef MIAI_CHECK_ROUNDING_H
#define MIAI_CHECK_ROUNDING_H

#include "core/check/compare.h"
#include "core/check/harness.h"

/* Results of a sized graph, or of one that runs in stages, that do not agree within the tolerance. */
typedef struct disagreement {
    const graph *graph;
    const miai_tensor *inputs;
    const miai_tensor *actual;
    const miai_tensor *expected;
    double tolerance;
    double operand_error;     /* how far off a right backend's operand may be, as a share of its scale */
    bool expected_is_foreign; /* it does not come from the harness that measures the leeway */
} disagreement;

/* Whether the model lets a backend round activations, as `half` does. */
bool allows_rounding(const graph *g);

/* Zero is none. */
typedef struct leeway_list {
    leeway *items; /* for each result; NULL if the graph does not round */
    arena memory;
} leeway_list;

/* Measures how far the results move on `tester` when each operand that is rounded is off by that error. */
miai_status leeway_measure(leeway_list *list, harness *tester, const disagreement *found, miai_error *error);
const leeway *leeway_at(const leeway_list *list, size_t result); /* NULL if there is none */
void leeway_free(leeway_list *list);

#endif
