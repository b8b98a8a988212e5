/*
 * Cutting a graph into stages, wherever a computed value decides a size or a branch. A stage is a graph without such
 * values, so it gets plans like any other. Actions say when each stage runs, and tensors pass between them in slots.
 */
#ifndef MIAI_PASSES_STAGES_STAGES_H
#define MIAI_PASSES_STAGES_STAGES_H

#include "core/passes/stages/schedule.h"

#define NO_SLOT SIZE_MAX
#define NO_RESULT SIZE_MAX

typedef struct graph_stage {
    graph *graph;
    const miai_node *loop;     /* the Loop whose body has it, or NULL */
    const size_t *reads;       /* for each of its inputs, a slot */
    const bool *decides_shape; /* and whether planning needs its values */
    const size_t *writes;      /* for each of its results, a slot */
} graph_stage;

typedef struct slot_info {
    size_t result;   /* if a stage writes the slot at all, it is this result of the graph; or NO_RESULT */
    size_t moves_to; /* a stage in a loop writes the slot anew each time, for this carried one; or NO_SLOT */
} slot_info;

/* Immutable. The slots of a Loop's results follow its own, and a LoopValue shares that of its result. */
typedef struct staging {
    const graph *source;
    const size_t *slot_of; /* by node index in `source`; NO_SLOT for a node that stays within stages */
    slot_info *slots;
    size_t slot_count;
    graph_stage *stages;
    size_t stage_count;
    run_action *actions;
    size_t action_count;
    arena memory;
} staging;

/* Leaves `*result` NULL for a graph that needs no stages. `g` must have no unused nodes, and outlive the result. */
miai_status pass_stage(const graph *g, staging **result, miai_error *error);
void staging_free(staging *cut); /* accepts NULL */

/* Whether a stage has only one plan, which can be made without a run. */
bool stage_has_fixed_sizes(const graph_stage *part);

#endif
