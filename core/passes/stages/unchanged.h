/* Values that a loop carries without changing them. TensorFlow's exporters pass all weights into a loop that way. */
#ifndef MIAI_PASSES_STAGES_UNCHANGED_H
#define MIAI_PASSES_STAGES_UNCHANGED_H

#include "core/graph/graph.h"

/* Has the body read their initial values instead, so that constants fold and pack. Takes over `from`, which may be
 * NULL. */
graph *pass_drop_unchanged(graph *from, miai_error *error);

#endif
