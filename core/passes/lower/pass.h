/* The pass that applies lowerings. */
#ifndef MIAI_PASSES_LOWER_PASS_H
#define MIAI_PASSES_LOWER_PASS_H

#include "core/passes/fold.h"
#include "core/passes/lower/lower.h"
#include "core/passes/partition.h"

/* Lowers until the first backend takes every node that has a lowering. Takes over `g`, also on failure. */
graph *pass_lower(graph *g, lowering_mode mode, const backend_list *backends, fold_cache *cache, miai_error *error);

#endif
