/* A constant's data may be away once backends have packed it (core/base/reload.h), so its readers hold it. */
#ifndef MIAI_GRAPH_CONSTANTS_H
#define MIAI_GRAPH_CONSTANTS_H

#include "core/graph/graph.h"

/* Makes the constants among `nodes` readable until constants_unhold, which a failure does not need. */
miai_status constants_hold(const miai_node *const *nodes, size_t count, miai_error *error);

/* This also drops the pages of those that lie in a mapped file, which stay readable. */
void constants_unhold(const miai_node *const *nodes, size_t count);

#endif
