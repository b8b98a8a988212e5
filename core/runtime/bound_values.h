/* The values that are bound to a context's inputs and outputs. */
#ifndef MIAI_RUNTIME_BOUND_VALUES_H
#define MIAI_RUNTIME_BOUND_VALUES_H

#include "core/runtime/context.h"

/* Before a run: adds the bound inputs to the caller's list, by replacing that with the context's own. */
miai_status bound_values_begin(miai_context *context, const miai_tensor **inputs, size_t *count, miai_error *error);

/* Brings the run's inputs to the host. */
miai_status bound_values_fetch_inputs(const miai_context *context, miai_error *error);

/* Makes the value of this result its memory. */
miai_status bound_values_place(miai_context *context, size_t position, miai_error *error);

/* After a good run: the results become the values' content. */
void bound_values_commit(miai_context *context);

#endif
