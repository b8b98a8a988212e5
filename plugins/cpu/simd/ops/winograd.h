/*
 * Winograd convolution has three phases: the input transform, one GEMM for each frequency, and the output transform.
 *
 * A task takes a run of tiles through all three, so that its buffer stays in the core's own cache. The buffer has one
 * slot for each frequency and a spare: the GEMM of slot f + 1 writes to slot f. With few tiles, as at batch size 1, all
 * threads work on one run together instead. They divide the tiles in the transforms and the frequencies in the GEMMs,
 * so that each weight is read once. On many threads, they also divide each frequency's columns and rows.
 *
 * A tile that reaches past the image needs one frequency fewer along that side, which saves 7% of the products on
 * 19x19.
 *
 * The first phase marks each tile that holds a NaN, an infinity or an outlier, and the last phase convolves such tiles
 * directly.
 */
#ifndef MIAI_CPU_SIMD_OPS_WINOGRAD_H
#define MIAI_CPU_SIMD_OPS_WINOGRAD_H

#include "cpu/simd/knobs.h"
#include "cpu/simd/ops/conv_shape.h"

/* The filters must also be constant. */
bool winograd_applies(const conv_shape *conv);

/* Returns 0 if im2col is faster. The choice never depends on the batch size or on the thread count. */
size_t winograd_default_tile(const builder *b, const conv_shape *conv);

step *winograd_step(builder *b, const conv_shape *conv, cpu_knobs knobs, place image, const miai_node *node);

#endif
