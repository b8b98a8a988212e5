/* The steps of localisation. */
#ifndef MIAI_CHECK_LOCALISE_PARTS_H
#define MIAI_CHECK_LOCALISE_PARTS_H

#include "core/check/localise/localise.h"

/* ---- Groups: the nodes that the tested plan computes in one step ---- */

typedef struct node_group {
    node_list members;
    const char *kernel; /* lives as long as the plan; NULL if the backend does not say */

    /* A sweep fills these in. Errors are relative to each tensor's scale. */
    double local_error; /* on the expected inputs */
    bool local_failed;
    double accumulated_error; /* on what the tested side made of the earlier groups */
    bool accumulated_failed;
} node_group;

typedef struct grouping {
    node_list order; /* every computed node, group after group */
    node_group *groups;
    size_t count;
    size_t measured_count;
} grouping;

/* `tagged` is the plan of a tagged fragment of all of `g`. With NULL, each node is a group. */
miai_status group_nodes(const graph *g, const plan *tagged, arena *memory, grouping *result, miai_error *error);

/* ---- Suspects: nodes that fail together ---- */

/* It owns the list, and the expected values of what the nodes read. Zero is none. */
typedef struct suspect {
    node_list members;
    value_store values;
} suspect;

miai_status suspect_open(suspect *held, node_list list, const value_store *values, miai_error *error);
void suspect_close(suspect *held);

/* Narrows it to the first node that fails alone, if there is one. */
miai_status suspect_single_out(suspect *held, const harness_pair *sides, miai_error *error);

/* Drops nodes for as long as the rest still fails. */
miai_status suspect_shrink(suspect *held, const harness_pair *sides, miai_error *error);

/*
 * Opens `held` on the node at which the NaN or infinity in `output` starts on the expected side, if that side has one.
 * `order` has every computed node of the graph, and `inputs` the graph's inputs.
 */
miai_status suspect_trace_not_finite(suspect *held, const harness_pair *sides, node_list order,
                                     const value_store *inputs, const miai_node *output, miai_error *error);

typedef struct overflow {
    const miai_node *node; /* NULL if there is none */
    double largest;
} overflow;

/* The first tensor between the suspect's nodes that float16 cannot hold, or else the largest that comes near that. */
miai_status suspect_find_overflow(const suspect *held, const harness_pair *sides, overflow *found, miai_error *error);

/* Writes the suspect to the request's folder as a model with its inputs, and adds "reproducer" to `parent`. It is tried
 * on `sides` first, unless that is NULL. */
miai_status reproducer_write(const localise_request *request, const suspect *held, const harness_pair *sides,
                             json_builder *json, cJSON *parent, miai_error *error);

/* ---- Sweeps: running a graph group by group ---- */

typedef struct sweep {
    const graph *graph;
    const harness_pair *sides;
    const miai_tensor *inputs; /* in the graph's order */
    bool past_first_fault;

    /* After the last group these hold the graph's outputs. Other values go after their last use. */
    value_store expected;
    value_store accumulated;
    suspect first_fault;
} sweep;

miai_status sweep_groups(sweep *pass, grouping *parts, miai_error *error);
void sweep_close(sweep *pass);

/* Opens `store` with the graph's inputs in it. */
miai_status store_inputs(value_store *store, const graph *g, const miai_tensor *inputs, miai_error *error);

/* ---- JSON ---- */

void describe_groups(json_builder *json, cJSON *object, const grouping *parts);
void describe_nodes(json_builder *json, cJSON *object, node_list members);
void describe_fault(json_builder *json, cJSON *object, node_list members, const probe *test);

#endif
