/* MatMul, MatMulCompressed and Conv on f32, as docs/arithmetic.md defines them. Each is false if memory runs out. */
#ifndef MIAI_CPU_REFERENCE_DEFINED_PRODUCTS_H
#define MIAI_CPU_REFERENCE_DEFINED_PRODUCTS_H

#include "cpu/reference/kernels.h"

bool defined_matmul(const reference_job *job);
bool defined_matmul_compressed(const reference_job *job);
bool defined_conv(const reference_job *job);

#endif
