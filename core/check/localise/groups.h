/* Groups: the nodes of the graph that the tested plan computes in one step. */
#ifndef MIAI_CHECK_LOCALISE_GROUPS_H
#define MIAI_CHECK_LOCALISE_GROUPS_H

#include "core/check/fragment.h"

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

#endif
