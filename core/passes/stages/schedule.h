/* When each node of a graph runs: on which conditions, in which loop, and how early. */
#ifndef MIAI_PASSES_STAGES_SCHEDULE_H
#define MIAI_PASSES_STAGES_SCHEDULE_H

#include "core/passes/stages/origin.h"
#include "core/passes/stages/sets.h"

/* A guard is the set of tests that must all pass for a node to be needed. A test says that a condition is true, or that
 * it is false. A trip count is true if it is positive. Each test comes after those on which its own condition is
 * computed. */
static inline size_t test_of(const miai_node *condition, bool holds) {
    return 2 * condition->index + holds;
}

static inline size_t test_condition(size_t test) {
    return test / 2;
}

static inline bool test_holds(size_t test) {
    return test % 2;
}

/* Nodes with one place form a stage. */
typedef struct node_place {
    const number_set *guard;
    const miai_node *loop; /* the Loop whose body has the node, or NULL */
    /* The innermost Loop whose iterations change the node's value. That is an outer one, or NULL, if the node is in
     * `loop` only because of its guard. It then need not run again in each iteration. */
    const miai_node *changes_with;
    size_t lead; /* within one body, a place with a greater lead runs earlier */
} node_place;

typedef enum action_kind {
    ACTION_STAGE,
    ACTION_IF,
    ACTION_LOOP_START,
    ACTION_LOOP_END
} action_kind;

typedef struct run_action {
    action_kind kind;
    node_place place;
    const miai_node *node; /* the If or the Loop */
    size_t stage;
    size_t partner; /* the action at the other end of a loop */
} run_action;

/* The lists are by node index. */
typedef struct node_schedule {
    const graph *g;
    set_store *sets;
    const bool *is_tested; /* the run tests this condition, though it may come from sizes */
    value_origin *origins;
    node_place *places;
} node_schedule;

/* Whether the core gives the node its value, so that it is in no stage: an input, a constant, a part of a loop, or an
 * If whose condition the run tests. */
bool is_outside_stages(const node_schedule *order, const miai_node *node);

/* Whether the node is the Shape of a tensor that a stage computes. It has that tensor's place. */
bool is_shape_in_stage(const node_schedule *order, const miai_node *node);

/* Fills a guard for each node, as if the run tested the condition of every If. */
void find_all_guards(const graph *g, set_store *sets, const number_set **guards);

/* Fills `origins` and `places`. Nodes run as late as they can, but for those that can run before their loop. */
miai_status schedule_nodes(const node_schedule *order, miai_error *error);

#endif
