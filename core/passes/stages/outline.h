/* The actions of a scheduled graph, and the nodes that each of its stages needs. */
#ifndef MIAI_PASSES_STAGES_OUTLINE_H
#define MIAI_PASSES_STAGES_OUTLINE_H

#include "core/passes/stages/schedule.h"

/* A stage may have a node twice: as a size, which planning folds, and as data for the backend. */
typedef struct member {
    const miai_node *node;
    bool is_size;
    bool is_input; /* it comes from a slot */
} member;

typedef struct stage_outline {
    node_place place;
    member *members; /* each after its inputs */
    size_t member_count;
    const miai_node **writes;
    size_t write_count;
} stage_outline;

/* A zeroed struct is empty. */
typedef struct outline {
    run_action *actions;
    size_t action_count;
    stage_outline *stages;
    size_t stage_count;
    bool *has_slot; /* by node index */
    arena memory;
} outline;

miai_status outline_stages(const node_schedule *order, outline *result, miai_error *error);

/* The member that stands for an input of `reader`, in the stage at `where`. */
member member_operand(const node_schedule *order, const node_place *where, member reader, size_t position);

/* A number below twice the graph's node count, which no other member has. */
static inline size_t member_key(member of) {
    return 2 * of.node->index + of.is_size;
}

#endif
