/* Checking a caller's tensors and sizes against what a graph declares. */
#ifndef MIAI_RUNTIME_INPUTS_H
#define MIAI_RUNTIME_INPUTS_H

#include "core/graph/graph.h"

/* As miai_model_input_shapes. */
miai_status inputs_from_dims(const graph *g, const miai_dim *dims, size_t dim_count, miai_tensor *inputs,
                             miai_error *error);

/* The symbol of the first input's first axis, or DIM_UNKNOWN. */
int64_t inputs_batch_symbol(const graph *g);

/* Refuses an input or output (`role`) that lacks that symbol as its first axis, or has it elsewhere too. */
miai_status inputs_check_rows(const graph *g, const char *role, const char *name, const miai_node *node,
                              miai_error *error);

/* The same for every input and output. */
miai_status inputs_check_all_rows(const graph *g, miai_error *error);

/* For a graph whose inputs all have rows: refuses tensors with different numbers of them, which a run accepts if the
 * batch's name is only a label. */
miai_status inputs_check_same_rows(const graph *g, const miai_tensor *ordered, miai_error *error);

/*
 * Puts `given` into `ordered` in the graph's order, and checks types and sizes. `positions` maps a name to its place
 * in g->inputs. `sizes` is scratch with room for each of the graph's dims, so that nothing is allocated.
 */
miai_status inputs_match(const graph *g, const map *positions, const miai_tensor *given, size_t count,
                         miai_tensor *ordered, int64_t *sizes, miai_error *error);

#endif
