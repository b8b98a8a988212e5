/*
 * A task takes a run of tiles through all three phases, so that its buffer stays in the core's own cache. The buffer
 * has a slot for each frequency and one more: the product of slot f + 1 overwrites slot f. Where tiles are few,
 * all threads take one run through the phases together instead, and each reads the weights of its own frequencies.
 *
 * A tile that holds a NaN, an infinity or an outlier is marked in the first phase, and convolved directly in the last.
 */
#ifndef MIAI_CPU_SIMD_OPS_WINOGRAD_H
#define MIAI_CPU_SIMD_OPS_WINOGRAD_H

#include "cpu/simd/knobs.h"
#include "cpu/simd/ops/conv_shape.h"

/* Winograd's method, for constant 3x3 filters. */
bool winograd_applies(const conv_shape *conv);

/* 0 where the method does not pay. It never depends on the batch size or on the thread count. */
size_t winograd_default_tile(const builder *b, const conv_shape *conv);

step *winograd_step(builder *b, const conv_shape *conv, cpu_knobs knobs, place image, const miai_node *node);

#endif
