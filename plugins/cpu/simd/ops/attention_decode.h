/* Attention with very few queries, as for one new token. It reads the keys and values where they are. */
#ifndef MIAI_CPU_SIMD_OPS_ATTENTION_DECODE_H
#define MIAI_CPU_SIMD_OPS_ATTENTION_DECODE_H

#include "cpu/simd/builder.h"

bool is_decode_attention(const miai_node *node);

/* Whether that Attention reads its input at `position` from the Reshape's own input, so that the Reshape is not run. */
bool decode_attention_skips(const miai_node *node, size_t position);

void plan_decode_attention(builder *b, const miai_node *node);

#endif
