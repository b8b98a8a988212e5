/* The unary and binary ops on floats in reproducible mode. */
#ifndef MIAI_CPU_REFERENCE_DEFINED_ELEMENTWISE_H
#define MIAI_CPU_REFERENCE_DEFINED_ELEMENTWISE_H

#include "cpu/reference/kernels.h"

/* False for the nodes whose ordinary scalar kernel is exact, and so serves this mode too. */
bool has_defined_elementwise(const miai_node *node);
void defined_elementwise(const reference_job *job);

#endif
