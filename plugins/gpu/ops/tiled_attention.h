/* Attention on a GPU's ordinary arithmetic, kernels/tiled_attention.cl. */
#ifndef MIAI_GPU_OPS_TILED_ATTENTION_H
#define MIAI_GPU_OPS_TILED_ATTENTION_H

#include "gpu/builder.h"

typedef struct attention_tiling {
    size_t threads; /* in a work-group */
    size_t keys;    /* in local memory at once */
    size_t queries; /* of a thread */
} attention_tiling;

/* Finds a good tiling. Returns false if the device has too few threads or too little local memory for any. */
bool gpu_default_attention_tiling(const gpu_builder *b, const miai_node *node, attention_tiling *tiling);

/* `threads` and `keys` must be multiples of 8. */
void gpu_tiled_attention(gpu_builder *b, const miai_node *node, attention_tiling tiling);

#endif
