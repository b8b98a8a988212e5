/* Runs graphs on backends that are opened once, with outputs poisoned and memory guarded. */
#ifndef MIAI_CHECK_HARNESS_H
#define MIAI_CHECK_HARNESS_H

#include "core/runtime/context.h"

#include <miai/tools.h>

typedef struct harness harness;

/* The config's backends, precision and lowering apply to every run. A harness serves one thread. */
harness *harness_open(const miai_config *config, miai_error *error);
/* The same on the backends of a session, which it keeps alive. */
harness *harness_on_session(miai_session *session, miai_error *error);
/* The same on a new session, which has `g` as its model and is otherwise like the harness's own. */
harness *harness_for_graph(const harness *like, const graph *g, miai_error *error);
void harness_close(harness *tester);

/* A copy of `tested` with backend `reference`, at full precision. */
miai_config *harness_reference_config(const miai_config *tested, miai_error *error);

/* A session that harness_open made has backends, but no model. */
const miai_session *harness_session(const harness *tester);

/* A callback that is told before a backend is given work. `call` may be NULL. */
typedef struct work_watch {
    miai_watch_fn call;
    void *user;
    miai_check_work work;
} work_watch;

void watch_announce(const work_watch *watch, const char *task, double operations);
void harness_set_watch(harness *tester, const work_watch *watch);
void harness_set_piece(harness *tester, size_t piece);

/* Has `after` called when a plan has run; NULL for none. */
void harness_set_observer(harness *tester, void (*after)(void *user, miai_context *context), void *user);

/* A wrong value can keep a loop going. This cancels later runs once they are far longer than one of `plan_count`. */
void harness_expect_plans(harness *tester, size_t plan_count);

/* Zero is an empty run. */
typedef struct harness_run {
    const plan *plan;     /* what ran last: its graph is folded and lowered, and program_step describes its stages */
    miai_tensor *results; /* in the graph's order; an element that was never written is NaN, or 0xa5 and 0xff bytes */
    double operations;    /* a rough measure of its work */
    char trespass[192];   /* empty, or where the backend wrote that it may not: "past the end of 'y'" */

    size_t plan_count; /* one for each slice, stage and iteration */
    bool used_a_backend;
    bool used_first_backend;

    miai_context *context;
    arena memory;
} harness_run;

/*
 * Plans and runs `g`, which is simplified but not otherwise optimised, on inputs in its order. `g` is only read.
 * MIAI_ERROR_UNSUPPORTED means that the backends decline it even when lowered, or refuse to compile it. Call
 * harness_run_end in any case, after this and after each function below that starts a run.
 */
miai_status harness_run_graph(harness *tester, const graph *g, const miai_tensor *inputs, harness_run *result,
                              miai_error *error);

/* Repeats a run that succeeded, on other inputs. */
miai_status harness_repeat(const harness *tester, const miai_tensor *inputs, harness_run *result, miai_error *error);

/* Repeats a run that succeeded, as a caller may: with each input and output aligned only to its element size. */
miai_status harness_repeat_unaligned(const harness *tester, const miai_tensor *inputs, harness_run *result,
                                     miai_error *error);

/* Plans `g` without running it. */
miai_status harness_compile(harness *tester, const graph *g, const miai_tensor *inputs, harness_run *result,
                            miai_error *error);

/* Runs `g` as a session would, with batch norms folded and patterns fused. */
miai_status harness_run_fused(harness *tester, const graph *g, const miai_tensor *inputs, harness_run *result,
                              miai_error *error);

/* Runs the model of the harness's session, which must have `guards`, through miai_run itself. */
miai_status harness_run_model(harness *tester, const miai_tensor *inputs, harness_run *result, miai_error *error);

void harness_run_end(harness_run *result);

/* The graph that a plan of the session's model has for these inputs, before it is lowered. The model must have no
 * stages. */
graph *harness_sized_graph(const harness *tester, const miai_tensor *inputs, miai_error *error);

#endif
