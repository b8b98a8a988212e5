/* A norm whose rows lie across memory, such as an instance norm of an NHWC image. */
#ifndef MIAI_CPU_SIMD_OPS_COLUMN_NORM_H
#define MIAI_CPU_SIMD_OPS_COLUMN_NORM_H

#include "cpu/simd/builder.h"

/* Plans LayerNormalization or RMSNormalization without a transposition. False if the input is not laid out so. */
bool plan_column_norm(builder *b, const miai_node *node);

#endif
