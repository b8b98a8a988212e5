/* What shape inference and the passes must know about the weights of a MatMulCompressed. */
#ifndef MIAI_GRAPH_COMPRESSED_H
#define MIAI_GRAPH_COMPRESSED_H

#include <miai/backend.h>

#define BLOCK_SIZE_UNIT 8 /* block_size is a multiple of this */

static inline int64_t compressed_k_size(const miai_node *weights, const miai_attrs *attrs) {
    return weights->shape[attrs->transposed] * (attrs->bits ? 8 / attrs->bits : 1);
}

#endif
