/* Winograd's method for convolutions along one axis, with any number of taps and any dilation. */
#ifndef MIAI_CPU_SIMD_OPS_WINOGRAD_LINE_H
#define MIAI_CPU_SIMD_OPS_WINOGRAD_LINE_H

#include "cpu/simd/knobs.h"
#include "cpu/simd/ops/conv_shape.h"

bool winograd_line_applies(const conv_shape *conv);

/* LINE_TILE, or 0 if im2col is likely to be better. */
size_t winograd_line_default_tile(const builder *b, const conv_shape *conv);

/* The filters must be constant. Returns a step that is not open yet. */
step *winograd_line_step(builder *b, const conv_shape *conv, cpu_knobs knobs, place image, const miai_node *node);

#endif
