/* A suspect is a set of nodes that fail together. These functions make it smaller. */
#ifndef MIAI_CHECK_LOCALISE_SHRINK_H
#define MIAI_CHECK_LOCALISE_SHRINK_H

#include "core/check/fragment.h"

/* A suspect owns the list, and the expected values of what the nodes read. Zero is none. */
typedef struct suspect {
    node_list members;
    value_store values;
} suspect;

miai_status suspect_open(suspect *held, node_list list, const value_store *values, miai_error *error);
void suspect_close(suspect *held);

/* Narrows the suspect to the first node that fails alone, if there is one. */
miai_status suspect_single_out(suspect *held, const harness_pair *sides, miai_error *error);

/* Drops nodes for as long as the rest still fails. */
miai_status suspect_shrink(suspect *held, const harness_pair *sides, miai_error *error);

#endif
