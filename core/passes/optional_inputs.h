/*
 * Inputs that have a default. A model's own graph holds the defaults as constants, so that they fold and pack like any
 * other weights. A run that gives some of these inputs uses another graph, which is made from what is kept here.
 */
#ifndef MIAI_PASSES_OPTIONAL_INPUTS_H
#define MIAI_PASSES_OPTIONAL_INPUTS_H

#include "core/graph/graph.h"

/* Immutable once an importer has filled it, so any thread may read it. */
typedef struct optional_inputs {
    graph *declared;    /* its inputs are the optional ones, and its results their defaults, in the same order */
    graph *whole;       /* the model with all of them as inputs, after the required ones */
    miai_error refusal; /* why, if `whole` is NULL */
    map positions;      /* by name: the place among the inputs of `declared` */
    atomic_size_t references;
} optional_inputs;

optional_inputs *optional_inputs_new(miai_error *error);

/* These accept NULL, which stands for a model without optional inputs. */
optional_inputs *optional_inputs_retain(optional_inputs *optional);
void optional_inputs_release(optional_inputs *optional);
size_t optional_inputs_count(const optional_inputs *optional);
bool optional_inputs_find(const optional_inputs *optional, const char *name, size_t *position);

/* `input` is the newest input of `declared`, and `value` a constant in that graph. A failure is recorded there too. */
void optional_inputs_add(optional_inputs *optional, const miai_node *input, const miai_node *value);

/* Sets `given[i]` to whether optional input i is among the tensors, and tells whether any is. */
bool optional_inputs_mark(const optional_inputs *optional, const miai_tensor *tensors, size_t count, bool *given);

/* The model with the given ones as inputs, and the defaults of the others as constants. NULL `given` gives none. */
graph *optional_inputs_bind(const optional_inputs *optional, const bool *given, miai_error *error);

#endif
