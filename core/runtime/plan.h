/* A plan: a session's graph made ready for inputs of one set of sizes. It never changes once it is built. */
#ifndef MIAI_RUNTIME_PLAN_H
#define MIAI_RUNTIME_PLAN_H

#include "core/backend/program.h"
#include "core/passes/place.h"
#include "core/passes/simplify.h"

/* On each side of a buffer in a trial's plan. */
#define GUARD_BYTES ((size_t)4096)

typedef struct plan_stage {
    const segment *part;
    program program;
} plan_stage;

typedef struct plan {
    graph *graph; /* sized and lowered */
    partition parts;
    plan_stage *stages;      /* one for each segment */
    size_t *input_positions; /* by node index, for inputs: the place in the caller's list */

    /* Places in a context's arena: one for each node, then each stage's workspace. A node takes room if it leaves its
     * segment, or is an output; an output that is an input or a constant is copied there. */
    miai_lifetime *buffers;
    size_t arena_bytes;
    size_t widest_stage; /* the most inputs plus outputs that a segment has */
    size_t step_count;
    arena memory;
} plan;

/* Both may only be called with the session's compile lock held. */
plan *plan_build(miai_session *session, const specialisation *target, miai_error *error);
void plan_free(plan *built);

#endif
