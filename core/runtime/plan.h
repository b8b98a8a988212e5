/* A plan: a session's graph made ready for inputs of one set of sizes. It never changes once it is built. */
#ifndef MIAI_RUNTIME_PLAN_H
#define MIAI_RUNTIME_PLAN_H

#include "core/passes/place.h"
#include "core/passes/simplify.h"
#include "core/runtime/program.h"

/* A tensor that crosses a segment's border: one of the caller's inputs, or a place in the context's arena. */
typedef struct tensor_place {
    bool is_input;
    size_t at;
} tensor_place;

typedef struct plan_stage {
    const segment *part;
    program program;
    size_t workspace_offset;
} plan_stage;

typedef struct plan {
    graph *graph; /* sized and lowered */
    partition parts;
    plan_stage *stages;     /* one for each segment */
    tensor_place *places;   /* by node index */
    size_t *output_offsets; /* in the arena; an output that no segment computes is copied there */
    size_t arena_bytes;
    size_t widest_stage; /* the most inputs plus outputs that a segment has */
    size_t step_count;
    region memory;
} plan;

/* Both may only be called with the session's compile lock held. */
plan *plan_build(miai_session *session, const specialisation *target, miai_error *error);
void plan_free(plan *built);

#endif
