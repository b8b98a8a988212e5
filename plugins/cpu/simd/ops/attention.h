/* What the two attention steps share. */
#ifndef MIAI_CPU_SIMD_OPS_ATTENTION_H
#define MIAI_CPU_SIMD_OPS_ATTENTION_H

#include "cpu/simd/kernels/kernels.h"

/*
 * Call this after each block, with the number of keys that are `done`. It keeps long sums from drifting, in `carried`,
 * which has a line of `width` floats for the maxima, the totals and each column of the values. The block's totals and
 * weighted values must be adjacent in memory.
 */
void carry_attention_sums(const key_block *block, size_t width, size_t done, size_t keys, float *carried);

#endif
