/* The methods of convolution. Each makes a step that is not open yet. */
#ifndef MIAI_CPU_SIMD_OPS_CONV_H
#define MIAI_CPU_SIMD_OPS_CONV_H

#include "cpu/simd/ops/gemm.h"

/* A window's first tap. Coordinates in the padding before the image wrap around, and so lie past its end too. */
typedef struct window_origin {
    size_t sample, y, x;
    size_t alike; /* windows of the line, from this one on, that are sure to have the same taps on the image */
} window_origin;

conv_shape conv_shape_of(const miai_node *node); /* also of a pool */
window_origin conv_window(const conv_shape *conv, size_t output_point);

static inline size_t conv_point(const conv_shape *conv, size_t sample, size_t y, size_t x) {
    return (sample * conv->in_size[0] + y) * conv->in_size[1] + x;
}

step *depthwise_step(builder *b, const conv_shape *conv, place image, const miai_node *filters);

/* Winograd's method, for constant 3x3 filters. */
bool winograd_applies(const conv_shape *conv);

/* 0 where the method does not pay. It never depends on the batch size or on the thread count. */
size_t winograd_default_tile(const builder *b, const conv_shape *conv);

step *winograd_step(builder *b, const conv_shape *conv, cpu_knobs knobs, place image, const miai_node *node);

typedef struct direct_tile {
    size_t side;                /* in outputs */
    const float *const *points; /* as for Winograd's input transform */
    size_t channels;
    const float *filters; /* as the model has them */
    size_t filter_count;
    float *result; /* as from Winograd's output transform */
    size_t result_stride;
} direct_tile;

size_t direct_tile_scratch(const kernels *with, size_t filter_count); /* in floats */
void convolve_tile(const kernels *with, const direct_tile *work, float *scratch);

#endif
