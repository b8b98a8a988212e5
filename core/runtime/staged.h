/* Running a graph in stages. The context must have bound the inputs. */
#ifndef MIAI_RUNTIME_STAGED_H
#define MIAI_RUNTIME_STAGED_H

#include "core/runtime/context.h"

/* Runs all that the wanted results need, waits for it, and fills `results`. */
miai_status staged_run(miai_context *context, miai_error *error);

/* Makes the plan of a stage the current one, for the tensors that are in its slots. */
miai_status staged_choose_plan(miai_context *context, size_t number, miai_error *error);

#endif
