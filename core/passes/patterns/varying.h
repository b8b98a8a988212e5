/*
 * A value that follows from the inputs' sizes, such as 1 / length or a weight that is expanded to the batch, is a
 * constant to the patterns of one plan, and not to those of another. Reproducible fusion may rely on it in neither.
 */
#ifndef MIAI_PASSES_PATTERNS_VARYING_H
#define MIAI_PASSES_PATTERNS_VARYING_H

#include "core/graph/graph.h"

/* Sets `has_varying_operand` on each node that reads floats of that kind. The graph's sizes must still be open. */
miai_status note_varying_operands(graph *g, miai_error *error);

#endif
