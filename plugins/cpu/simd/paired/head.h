/* Decides whether a head of attention is paired, from the sizes of its queries, keys and values. */
#ifndef MIAI_CPU_SIMD_PAIRED_HEAD_H
#define MIAI_CPU_SIMD_PAIRED_HEAD_H

#include "cpu/simd/builder.h"

/* NULL unless the processor, the node and its shape allow pairing. The batch size does not count. */
const paired_kernels *paired_kernels_for_attention(const builder *b, const miai_node *node);

/* The scratch for the crosses of each block of keys. */
static inline size_t paired_block_floats(size_t padded_value_size) {
    return ATTEND_KEYS + round_up(padded_value_size, MIAI_ALIGNMENT / sizeof(float));
}

/*
 * Chooses the head's scales, or returns false if pairing would be inaccurate. `query_energy` is the largest of any
 * query, with the op's scale.
 */
bool choose_head_scales(const paired_kernels *with, float query_energy, const block_of_rows *keys,
                        const block_of_rows *values, paired_head *head);

#endif
