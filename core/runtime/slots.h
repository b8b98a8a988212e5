/* What a context keeps for a graph in stages: the tensors that pass between them, and the plan that each last had. */
#ifndef MIAI_RUNTIME_SLOTS_H
#define MIAI_RUNTIME_SLOTS_H

#include "core/runtime/twin.h"

typedef struct tensor_slot {
    miai_tensor tensor; /* its data may be anywhere: in `own`, in another slot, in a constant, or with the caller */
    twin *own;      /* its twins are NULL until they are needed, and only grow, so that a warm run allocates nothing */
    twin *lent;     /* set aside, while it holds an input */
    int64_t number; /* the data of a loop's index or count */
    uint64_t iteration_start; /* for a Loop: when its current iteration began */
    bool is_needed;           /* for the results that are wanted */

    /* For a value that a loop carries: what it is about to become, and the memory of that. */
    miai_tensor incoming;
    twin *spare;
} tensor_slot;

typedef struct stage_state {
    cached_plan *held;
    miai_tensor *inputs;
    miai_tensor *shapes;
    bool *wanted; /* for each of its results */
} stage_state;

typedef struct slot_table slot_table;
struct slot_table {
    slot_table *next; /* a context has one for each of the session's graphs that it has run in stages */
    miai_session *session;
    const staging *cut;
    tensor_slot *slots;
    stage_state *stages;
    bool *is_action_needed;
    uint64_t *action_times; /* when each last ran */
    uint64_t time;          /* advances at the start of each run and each iteration */
    uint64_t run_start;
    bool *wanted;    /* the results for which the needs were found */
    twin_list twins; /* of all slots */
    arena memory;
};

/* Finds the table for `cut` in a list, or adds it. `run_seed` is where the context keeps the value of RunSeed. */
slot_table *slot_table_for(slot_table **list, miai_session *session, const staging *cut, const uint64_t *run_seed,
                           miai_error *error);
void slot_tables_free(slot_table *list);

/* Whether `data` points into the memory of a slot. */
bool slot_tables_own(const slot_table *list, const void *data);

/* Gives the slot whose own memory holds `data` other memory. */
void slot_tables_set_aside(slot_table *list, const void *data);

/* Fills the slots of the inputs, and marks the slots, stages' results and actions that the wanted results need. */
void slot_table_bind(slot_table *table, const miai_tensor *inputs, const bool *wanted);

static inline tensor_slot *slot_of(const slot_table *table, const miai_node *node) {
    return &table->slots[table->cut->slot_of[node->index]];
}

static inline tensor_slot *slot_of_result(const slot_table *table, const miai_node *loop, size_t position) {
    return slot_of(table, loop) + 1 + position;
}

/* Makes room in the slot's own memory for its tensor, whose data that becomes. The content is not kept. */
miai_status slot_reserve(slot_table *table, tensor_slot *target, miai_error *error);

/* The rest read their sources on the host, so the caller must have fetched them. */

/* Copies the elements into the slot's own memory, unless they lie in that of some slot already. */
miai_status slot_keep(slot_table *table, tensor_slot *target, miai_error *error);

/* Joins `part` to the slot's tensor along axis 0. Their other sizes must agree. */
miai_status slot_append(slot_table *table, tensor_slot *target, const tensor_slot *part, miai_error *error);

/* Whether slots_carry reads the next value at this position. Otherwise that only changes hands. */
bool slots_carry_copies(const slot_table *table, const miai_node *loop, size_t position);

/* Gives each value that the loop carries its next one, all at once. */
miai_status slots_carry(slot_table *table, const miai_node *loop, miai_error *error);

#endif
