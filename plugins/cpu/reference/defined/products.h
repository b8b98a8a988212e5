/* MatMul, MatMulCompressed and Conv on f32, as docs/arithmetic.md defines them. Each is false if memory runs out. */
#ifndef MIAI_CPU_REFERENCE_DEFINED_PRODUCTS_H
#define MIAI_CPU_REFERENCE_DEFINED_PRODUCTS_H

#include "cpu/reference/kernels.h"

#include <stdlib.h>

bool defined_matmul(const reference_job *job);
bool defined_matmul_compressed(const reference_job *job);
bool defined_conv(const reference_job *job);
bool defined_winograd(const reference_job *job); /* without the bias */

/* Room for `floats` for each worker of reference_for. The caller frees it. */
static inline float *defined_scratch(const reference_job *job, size_t floats) {
    return calloc((job->host ? job->host->thread_count : 1) * floats + 1, sizeof(float));
}

#endif
