/* The geometry of convolutions and pools. */
#ifndef MIAI_CPU_SIMD_OPS_CONV_SHAPE_H
#define MIAI_CPU_SIMD_OPS_CONV_SHAPE_H

#include <miai/backend.h>

/* A convolution over channels-last images. Arrays hold the vertical value, then the horizontal one. */
typedef struct conv_shape {
    size_t samples;
    size_t in_channels, out_channels, groups;
    size_t in_size[2], out_size[2];
    size_t taps[2], strides[2], dilations[2], pads[2];
} conv_shape;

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

#endif
