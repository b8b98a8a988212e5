/* Where a run's results go: to the context's memory, or straight to the caller's. */
#ifndef MIAI_RUNTIME_OUTPUTS_H
#define MIAI_RUNTIME_OUTPUTS_H

#include "core/runtime/context.h"

/* Refuses a binding to the context's own memory. Call this before planning, which may move that memory. */
miai_status outputs_check_bindings(const miai_context *context, miai_error *error);

/* Forgets the last run's results and their memory. */
void outputs_forget(miai_context *context);

/* Describes one result and asks for the caller's memory, unless this run has done so. The result's data stays NULL if
 * kernels cannot write there. */
miai_status outputs_place(miai_context *context, size_t position, const miai_tensor *like, miai_error *error);

/* Once in a run without stages, when its first plan is current: describes `results`, and chooses the memory of each. */
miai_status outputs_choose_memory(miai_context *context, miai_error *error);

/* Before a plan runs: fills `redirected`, so that its kernels write to the caller's memory. */
void outputs_redirect(miai_context *context);

/* Where the current plan keeps a node that leaves its segment, or is an output. */
uint8_t *outputs_address(const miai_context *context, const miai_node *node);

/* After a plan has run: copies the results that it did not write in their place. */
miai_status outputs_gather(const miai_context *context, miai_error *error);

/* After a good run in reproducible mode. A result that is still on a device is rewritten when it is fetched. */
void outputs_make_canonical(miai_context *context);

/* After a good run: copies the results whose memory the run still needed as an input. */
void outputs_deliver(miai_context *context);

#endif
