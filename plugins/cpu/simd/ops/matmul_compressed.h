/* The GEMM on weights of 4, 8 or 16 bits. */
#ifndef MIAI_CPU_SIMD_OPS_MATMUL_COMPRESSED_H
#define MIAI_CPU_SIMD_OPS_MATMUL_COMPRESSED_H

#include "cpu/simd/builder.h"

/* Whether plan_matmul_compressed can take this MatMulCompressed, and is better for it than the lowering. */
bool takes_matmul_compressed(const cpu_device *device, const miai_node *node);
void plan_matmul_compressed(builder *b, const miai_node *node);

/* Plans a MatMul whose f32 weights lose nothing in 16 bits, as those of a model trained so. False for any other. */
bool plan_matmul_in_16_bits(builder *b, const miai_node *node);

#endif
