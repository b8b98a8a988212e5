/* Backend `reference` is linked into the library, because constant folding and checking need it. */
#ifndef MIAI_CPU_REFERENCE_REFERENCE_H
#define MIAI_CPU_REFERENCE_REFERENCE_H

#include <miai/backend.h>

#include "compressed.h" /* the core expands weights with it */

/* `run_node` takes every op and type, and also works on a NULL device, without `open`. */
extern const miai_backend reference_backend;

/* Computes a node that is not empty, on the calling thread. False if memory runs out. */
bool reference_evaluate(const miai_node *node, const void *const *inputs, void *output, bool reproducible);

#endif
