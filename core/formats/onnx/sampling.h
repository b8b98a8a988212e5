/* Reading images between their pixels, as Gathers and weighted sums. Failure is sticky, as in graph.h. */
#ifndef MIAI_FORMATS_ONNX_SAMPLING_H
#define MIAI_FORMATS_ONNX_SAMPLING_H

#include "core/graph/build.h"

#define MOST_SAMPLED_SIDES 3

typedef enum sample_mode {
    SAMPLE_LINEAR,
    SAMPLE_NEAREST,
    SAMPLE_CUBIC
} sample_mode;

/* What lies outside the image. A mirror stands on the image's edge, or on the centre of its last pixel. */
typedef enum sample_padding {
    SAMPLE_ZEROS,
    SAMPLE_BORDER,
    SAMPLE_MIRROR_AT_EDGE,
    SAMPLE_MIRROR_AT_CENTRE
} sample_padding;

/* `images` is [N, C, sides...], and has a [N, points] tensor of `coordinates` in pixels for each side. The result is
 * [N, C, points]. Unless the mode is SAMPLE_NEAREST, all have one float type. */
const miai_node *sample_images(graph *g, const miai_node *images, const miai_node *const *coordinates, sample_mode mode,
                               sample_padding padding);

#endif
