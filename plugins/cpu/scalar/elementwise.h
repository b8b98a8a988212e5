/* Kernels that compute each element from its operands' elements. The node is not empty. */
#ifndef MIAI_PLAIN_ELEMENTWISE_H
#define MIAI_PLAIN_ELEMENTWISE_H

#include <miai/backend.h>

void plain_arithmetic(const miai_node *node, const void *const *inputs, void *output);
void plain_cast(const miai_node *node, const void *const *inputs, void *output);

#endif
