/* Running a graph group by group, to measure each group's own error and the error that has built up by its end. */
#ifndef MIAI_CHECK_LOCALISE_SWEEP_H
#define MIAI_CHECK_LOCALISE_SWEEP_H

#include "core/check/localise/groups.h"
#include "core/check/localise/shrink.h"

typedef struct sweep {
    const graph *graph;
    const harness_pair *sides;
    const miai_tensor *inputs; /* in the graph's order */
    bool past_first_fault;

    /* After the last group these hold the graph's outputs. Other values go after their last use. */
    value_store expected;
    value_store accumulated;
    suspect first_fault;
    bool has_evidence; /* some group has a result for which zeros would not pass */
} sweep;

miai_status sweep_groups(sweep *pass, grouping *parts, miai_error *error);
void sweep_close(sweep *pass);

/* Opens `store` with the graph's inputs in it, and the seed that the runs of both sides have. */
miai_status store_inputs(value_store *store, const graph *g, const miai_tensor *inputs, const harness_pair *sides,
                         miai_error *error);

#endif
