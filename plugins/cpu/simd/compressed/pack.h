/* Packs the constant weights of a MatMulCompressed or a MatMul as compressed.h describes. */
#ifndef MIAI_CPU_SIMD_COMPRESSED_PACK_H
#define MIAI_CPU_SIMD_COMPRESSED_PACK_H

#include "cpu/simd/builder.h"

/* The data of packed weights. The format depends on their values, so it is kept with them. */
typedef struct compressed_matrix {
    weight_format format;
    _Alignas(MIAI_ALIGNMENT) char groups[];
} compressed_matrix;

/*
 * Returns a new reference to a compressed_matrix. NULL if memory runs out, and for f32 weights that neither type of 16
 * bits holds exactly.
 */
packed_weights *compressed_pack(builder *b, const miai_node *node);

#endif
