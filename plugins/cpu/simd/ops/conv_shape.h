/* The geometry of convolutions and pools. */
#ifndef MIAI_CPU_SIMD_OPS_CONV_SHAPE_H
#define MIAI_CPU_SIMD_OPS_CONV_SHAPE_H

#include <miai/backend.h>

#include "common/sizes.h"

/* A convolution over NHWC images. Each array holds the vertical value, then the horizontal one. */
typedef struct conv_shape {
    size_t samples;
    size_t in_channels, out_channels, groups;
    size_t in_size[2], out_size[2];
    size_t taps[2], strides[2], dilations[2], pads[2];
} conv_shape;

/* The position of a window's first tap. Negative coordinates wrap around, so one unsigned comparison finds padding. */
typedef struct window_origin {
    size_t sample, y, x;
    size_t alike; /* consecutive windows, from this one, whose taps overlap the image in the same way */
} window_origin;

conv_shape conv_shape_of(const miai_node *node); /* also of a pool */
/* Swaps the axes of an image that is one column, so that it is one line. False for any other image. */
bool conv_lay_flat(conv_shape *conv);
bool conv_is_pointwise(const conv_shape *conv);
bool conv_is_depthwise(const conv_shape *conv);
window_origin conv_window(const conv_shape *conv, size_t output_point);

/* How many taps lie before `limit`, of a window that begins at `start`. Both count from the start of the padding. */
static inline size_t conv_taps_before(const conv_shape *conv, int side, size_t start, size_t limit) {
    size_t room = larger(limit, start) - start;
    return smaller(conv->taps[side], conv->dilations[side] == 1 ? room : divide_up(room, conv->dilations[side]));
}

static inline size_t conv_point(const conv_shape *conv, size_t sample, size_t y, size_t x) {
    return (sample * conv->in_size[0] + y) * conv->in_size[1] + x;
}

#endif
