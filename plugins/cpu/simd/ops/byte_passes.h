/* Steps that go once through all of a tensor, in whatever order it lies in memory. */
#ifndef MIAI_CPU_SIMD_OPS_BYTE_PASSES_H
#define MIAI_CPU_SIMD_OPS_BYTE_PASSES_H

#include "cpu/simd/builder.h"

#define BYTE_TABLE_ENTRIES 256

/* For a Gather of 8-bit indices from a vector of BYTE_TABLE_ENTRIES bytes. */
void emit_lookup(builder *b, const miai_node *node);

/* For a ReduceMin and a ReduceMax over all of one f32 tensor, which is not empty. */
void emit_range(builder *b, const miai_node *smallest, const miai_node *largest);

#endif
