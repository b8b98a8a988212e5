/* Softmax and the three norms of f32, as docs/arithmetic.md defines them. */
#ifndef MIAI_CPU_REFERENCE_DEFINED_NORMALIZE_H
#define MIAI_CPU_REFERENCE_DEFINED_NORMALIZE_H

#include "cpu/reference/kernels.h"

/* These two compute the line whose first element is `first`. */
void defined_softmax(const reference_job *job, size_t first, size_t step, size_t count);
void defined_row_normalization(const reference_job *job, size_t first, size_t count);

void defined_batch_normalization(const reference_job *job);

#endif
