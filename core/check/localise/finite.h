/* Tracing a NaN or an infinity to the node where it starts. */
#ifndef MIAI_CHECK_LOCALISE_FINITE_H
#define MIAI_CHECK_LOCALISE_FINITE_H

#include "core/check/localise/shrink.h"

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

#endif
