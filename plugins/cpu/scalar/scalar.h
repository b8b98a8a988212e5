/*
 * Scalar kernels for every elementwise and movement op on every type, which `reference` and `cpu` share. Floats are
 * computed in double and rounded once. The kernels allocate nothing and cannot fail.
 */
#ifndef MIAI_CPU_SCALAR_SCALAR_H
#define MIAI_CPU_SCALAR_SCALAR_H

#include <miai/backend.h>

bool scalar_supports(const miai_node *node);

/* Computes a supported node. `output` overlaps no input. */
void scalar_run(const miai_node *node, const void *const *inputs, void *output);

#endif
