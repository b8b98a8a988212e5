/* The weights that a MatMulCompressed's inputs stand for. */
#ifndef MIAI_CPU_REFERENCE_COMPRESSED_H
#define MIAI_CPU_REFERENCE_COMPRESSED_H

#include <miai/backend.h>

float reference_weight_at(const miai_node *node, const void *const *inputs, int64_t k, int64_t column);

/* Writes constant integer weights as f32[K, N]. */
void reference_expand_weights(const miai_node *node, size_t k_size, size_t columns, float *result);

#endif
