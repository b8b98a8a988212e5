/* If nodes whose condition the network itself computes. */
#ifndef MIAI_PASSES_BRANCHES_H
#define MIAI_PASSES_BRANCHES_H

#include "core/graph/graph.h"

/*
 * In a graph of fixed sizes, turns an If into a Where if its condition follows from a float input and both branches
 * have one shape. The backend then computes the condition. Otherwise planning would, on `reference`, for each input.
 */
graph *pass_select_branches(const graph *from, miai_error *error);

#endif
