/* Runs many small graphs on backends that are opened once, with outputs poisoned and memory guarded. */
#ifndef MIAI_CHECK_RIG_H
#define MIAI_CHECK_RIG_H

#include "core/runtime/plan.h"

typedef struct rig rig;

/* The config's backends, precision and lowering apply to every trial. A rig serves one thread. */
rig *rig_open(const miai_config *config, miai_error *error);
/* The same on the backends of a session, which it keeps alive. */
rig *rig_on_session(miai_session *session, miai_error *error);
void rig_close(rig *bench);

/* A copy of `tested` with backend `reference`, at full precision. */
miai_config *rig_reference_config(const miai_config *tested, miai_error *error);

/* A session without a model, for miai_report_session. */
const miai_session *rig_session(const rig *bench);

/* Zero is an empty trial. */
typedef struct trial {
    const plan *plan;     /* what ran: its graph is folded and lowered, and program_step describes its stages */
    miai_tensor *results; /* in the graph's order; an element that was never written is NaN, or 0xa5 and 0xff bytes */
    char trespass[192];   /* empty, or where the backend wrote that it may not: "past the end of 'y'" */

    miai_context *context;
    region memory;
} trial;

/*
 * Plans and runs `g`, which is simplified but not otherwise optimised, on inputs in its order. `g` is only read.
 * MIAI_ERROR_UNSUPPORTED means that the backends decline it even when lowered, or refuse to compile it. Call trial_end
 * in any case.
 */
miai_status rig_run(rig *bench, const graph *g, const miai_tensor *inputs, trial *result, miai_error *error);
void trial_end(trial *result);

#endif
