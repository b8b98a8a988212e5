/* Scalar kernels that copy elements, or generate them from shapes. The node must not be empty. */
#ifndef MIAI_CPU_SCALAR_MOVEMENT_H
#define MIAI_CPU_SCALAR_MOVEMENT_H

#include <miai/backend.h>

void scalar_copy(const miai_node *node, const void *const *inputs, void *output);
void scalar_transpose(const miai_node *node, const void *const *inputs, void *output);
void scalar_expand(const miai_node *node, const void *const *inputs, void *output);
void scalar_slice(const miai_node *node, const void *const *inputs, void *output);
void scalar_concat(const miai_node *node, const void *const *inputs, void *output);
void scalar_gather(const miai_node *node, const void *const *inputs, void *output);
void scalar_where(const miai_node *node, const void *const *inputs, void *output);
void scalar_shape(const miai_node *node, const void *const *inputs, void *output);
void scalar_range(const miai_node *node, const void *const *inputs, void *output);

#endif
