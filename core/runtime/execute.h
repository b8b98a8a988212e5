/* Running the segments of a context's current plan, once `redirected` says where its outputs go. */
#ifndef MIAI_RUNTIME_EXECUTE_H
#define MIAI_RUNTIME_EXECUTE_H

#include "core/runtime/context.h"

/* Leaves the last segment in flight. */
miai_status execute_start(miai_context *context, miai_error *error);
miai_status execute_finish(miai_context *context, miai_error *error);

/* Fails with MIAI_ERROR_CANCELLED if the caller wants the run stopped. */
miai_status execute_check_cancelled(miai_context *context, miai_error *error);

#endif
