/*
 * The fixed part of a template: the nodes that are the same in all of its plans, as segments. When a decoder meets a
 * new length, that is all but its attention. Plans share those segments, and compile only what lies between them.
 */
#ifndef MIAI_PASSES_TEMPLATES_FIXED_H
#define MIAI_PASSES_TEMPLATES_FIXED_H

#include "core/passes/partition.h"

/* Counting references is not thread-safe. */
typedef struct fixed_part {
    size_t references;
    partition parts;
    size_t read_count; /* of all segments */
    size_t write_count;
    void *compiled; /* for the runtime: the segments' programs, while a plan has them */
} fixed_part;

/* Returns the rest of `whole`, and sets `*fixed`. What the fixed segments write comes after the rest's own inputs, and
 * what they read after its own results. Both borrow from `whole`. */
graph *fixed_part_cut(graph *whole, const bool *is_fixed, fixed_part **fixed, miai_error *error);

/* pass_partition for a sized copy of that rest, on one backend. The fixed segments come in between, with no graph of
 * their own. `rest` is left with the whole's inputs and results. */
miai_status fixed_part_join(const fixed_part *fixed, graph *rest, const backend_list *backends, partition *result,
                            miai_error *error);

/* Both accept NULL. */
fixed_part *fixed_part_retain(fixed_part *fixed);
void fixed_part_release(fixed_part *fixed);

#endif
