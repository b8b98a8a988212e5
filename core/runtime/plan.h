/* A plan: a graph that is placed, compiled and laid out in memory for one set of input sizes. It is immutable. */
#ifndef MIAI_RUNTIME_PLAN_H
#define MIAI_RUNTIME_PLAN_H

#include "core/backend/program.h"
#include "core/passes/lower/pass.h"
#include "core/passes/partition.h"
#include "core/passes/templates/cache.h"
#include "core/runtime/shared_programs.h"

/* The bytes on each side of a buffer in a guarded plan, by which the test harness finds stray writes. */
#define GUARD_BYTES ((size_t)4096)

typedef struct plan_segment {
    const segment *part;
    program program;
    bool borrows_program; /* from the fixed part, or from an earlier segment that differs only in its names */
} plan_segment;

typedef struct plan {
    const graph *source;
    bool is_from_template;   /* a fused one, and so is quick to make again */
    graph *graph;            /* sized and lowered */
    fixed_part *fixed;       /* NULL, or the nodes that `graph` lacks because other plans share them */
    shared_programs *shared; /* of those */
    partition parts;
    plan_segment *segments;  /* one for each segment */
    size_t *input_positions; /* by node index, for inputs: the place in the caller's list */

    /* Places in a context's arena: one for each node, then each segment's workspace. A node takes room if it leaves its
     * segment, or is an output; an output that is an input or a constant is copied there. */
    miai_lifetime *buffers;
    size_t arena_bytes;
    size_t widest_segment; /* the most inputs plus outputs that a segment has */
    size_t step_count;
    arena memory;
} plan;

/* What all plans of one session are built with. The config and the backends are borrowed. */
typedef struct planner {
    const miai_config *config;
    backend *const *backends;
    size_t backend_count;
    bool fuses_patterns;
    bool guards; /* put GUARD_BYTES around each buffer */

    bool declined;     /* the latest plan failed because no backend supports one of its nodes */
    fold_cache folded; /* constants that several plans share */
    template_cache templates;
} planner;

backend_list planner_backends(planner *maker);

/* Only one thread at a time may build or free a planner's plans: the plan cache's compile lock sees to that. */
plan *plan_build(planner *maker, const specialisation *target, miai_error *error);
void plan_free(plan *built);

/* Estimates of what freeing the plan would give back, while another plan of the same source is alive. */
size_t plan_structure_bytes(const plan *built);
size_t plan_constant_bytes(const plan *built);

#endif
