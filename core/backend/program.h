/* A graph compiled by one backend, whether that backend takes whole graphs or single nodes. */
#ifndef MIAI_BACKEND_PROGRAM_H
#define MIAI_BACKEND_PROGRAM_H

#include "core/backend/backend.h"

typedef struct node_slot node_slot;

typedef struct program {
    backend *owner; /* NULL until compiled */
    void *device;   /* the device that compiled it; the owner may open another after a fork */
    const miai_graph *graph;
    size_t workspace_bytes;
    size_t step_count;
    bool reports_steps;
    size_t tuned_count; /* nodes whose knobs came from the store */
    void *handle;       /* the backend's own */

    /* A driver may put off compiling until a program first runs, so signals are guarded for the whole of that run. */
    atomic_bool has_run;
    _Atomic(const miai_run_args *) first_run; /* the arguments of that run, while it is in flight */
    system_signal_guard first_run_guard;

    const miai_node **computed; /* the nodes that are neither input nor constant */
    size_t computed_count;
    node_slot *slots; /* for `run_node`: where each node's data is */
} program;

/* `g` and `memory` must outlive the program. Call program_release after a failure too. */
miai_status program_compile(program *compiled, backend *owner, const miai_graph *g, arena *memory, miai_error *error);
void program_release(program *compiled);

miai_status program_submit(const program *compiled, const miai_run_args *args, miai_error *error);
miai_status program_wait(const program *compiled, const miai_run_args *args, miai_error *error);

/* Fails with MIAI_ERROR_CANCELLED, in the same words wherever a run stops. */
miai_status program_report_cancelled(miai_error *error);

miai_step program_step(const program *compiled, size_t index);

#endif
