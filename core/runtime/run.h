/* Running a context's plan, in slices if the batch is large. These are the steps that checks and reports also need. */
#ifndef MIAI_RUNTIME_RUN_H
#define MIAI_RUNTIME_RUN_H

#include "core/runtime/context.h"

/* Refuses data that is missing, misaligned or in the arena. Call this before planning, which may move the arena. */
miai_status context_check_data(const miai_context *context, const miai_tensor *inputs, size_t count, miai_error *error);

/* As context_bind, but a batch that would be sliced gets the plan of its first slice, which is the largest. */
miai_status context_bind_first_slice(miai_context *context, const miai_tensor *inputs, size_t count, miai_error *error);

/* Fills `sliced` with the inputs of the slice that computed `row` in the last run. Returns that slice's first row. */
int64_t context_find_slice(miai_context *context, int64_t row);

#endif
