/* Kernels that copy elements without reading them, or make them from shapes. The node is not empty. */
#ifndef MIAI_PLAIN_MOVEMENT_H
#define MIAI_PLAIN_MOVEMENT_H

#include <miai/backend.h>

void plain_copy(const miai_node *node, const void *const *inputs, void *output);
void plain_transpose(const miai_node *node, const void *const *inputs, void *output);
void plain_expand(const miai_node *node, const void *const *inputs, void *output);
void plain_slice(const miai_node *node, const void *const *inputs, void *output);
void plain_concat(const miai_node *node, const void *const *inputs, void *output);
void plain_gather(const miai_node *node, const void *const *inputs, void *output);
void plain_where(const miai_node *node, const void *const *inputs, void *output);
void plain_shape(const miai_node *node, const void *const *inputs, void *output);
void plain_range(const miai_node *node, const void *const *inputs, void *output);

#endif
