/* The methods of convolution. Each makes a step that is not open yet. */
#ifndef MIAI_CPU_CONV_H
#define MIAI_CPU_CONV_H

#include "cpu/simd/gemm.h"

/* A window's first tap. Coordinates in the padding before the image wrap around, and so lie past its end too. */
typedef struct window_origin {
    size_t sample, y, x;
} window_origin;

static inline window_origin conv_window(const conv_shape *conv, size_t output_point) {
    size_t line = output_point / conv->out_size[1];
    return (window_origin){line / conv->out_size[0], line % conv->out_size[0] * conv->strides[0] - conv->pads[0],
                           output_point % conv->out_size[1] * conv->strides[1] - conv->pads[1]};
}

static inline size_t conv_point(const conv_shape *conv, size_t sample, size_t y, size_t x) {
    return (sample * conv->in_size[0] + y) * conv->in_size[1] + x;
}

step *depthwise_step(builder *b, const conv_shape *conv, place image, const miai_node *filters);

/* Winograd's method, for constant 3x3 filters: all that there is to tune. Only `tile` changes the bits of a result. */
typedef struct winograd_choice {
    size_t tile;          /* outputs along a side of a tile; 0 where the method does not apply or does not pay */
    size_t passes;        /* the batch's tiles are split into this many runs, each of which reads all weights once */
    size_t column_blocks; /* tasks that share a run of tiles, each with its own output channels */
} winograd_choice;

/* The tile never depends on the batch size or on the thread count. */
winograd_choice winograd_choose(const builder *b, const conv_shape *conv);

step *winograd_step(builder *b, const conv_shape *conv, winograd_choice choice, place image, const miai_node *filters);

#endif
