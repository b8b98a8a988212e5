/* The layers to which miai_winograd_tile gives a tile, and their transforms on single floats. */
#ifndef MIAI_COMMON_WINOGRAD_SCALAR_H
#define MIAI_COMMON_WINOGRAD_SCALAR_H

#include "common/math/scalar.h"
#include "common/winograd.h"

#include "common/winograd_transforms.h"

#define WINOGRAD_MOST_SPAN 7

/*
 * An image of one column counts as one line. With dilation d, its points that are equal modulo d form d separate
 * lines, which take the place of the bands of tiles.
 */
typedef struct winograd_layer {
    winograd_tiling tiling;
    size_t in_size[2], out_size[2], pads[2];
    size_t dilation;
    size_t bands, tiles_across; /* of one sample */
    size_t filters;
} winograd_layer;

static inline winograd_layer winograd_layer_of(const miai_node *conv) {
    const int64_t *filter = conv->inputs[1]->shape;
    bool is_line = filter[2] == 1 || filter[3] == 1;
    size_t across = filter[3] == 1 ? 0 : 1;
    winograd_layer layer = {.dilation = (size_t)conv->attrs->dilations.items[across], .filters = (size_t)filter[0]};
    layer.tiling = winograd_tiling_of(larger((size_t)miai_winograd_tile(conv), 1),
                                      is_line ? (size_t)filter[2 + across] : 0, (size_t)filter[1]);
    for (size_t side = 0; side < 2; side++) {
        size_t axis = side ? across : 1 - across;
        layer.in_size[side] = (size_t)conv->inputs[0]->shape[2 + axis];
        layer.out_size[side] = (size_t)conv->shape[2 + axis];
        layer.pads[side] = (size_t)conv->attrs->pads.items[axis];
    }
    layer.bands = is_line ? layer.dilation : divide_up(layer.out_size[0], layer.tiling.tile[0]);
    layer.tiles_across = divide_up(layer.out_size[1], layer.tiling.tile[1] * layer.dilation);
    return layer;
}

/* One frequency of one piece of the filter of one pair of channels. */
static inline float winograd_weight(const winograd_tiling *tiling, const float *filter, size_t piece,
                                    size_t frequency) {
    float taps[SAME_POINTS] = {0};
    if (tiling->is_line) {
        size_t first = piece * tiling->piece_taps;
        for (size_t i = 0; i < smaller(tiling->piece_taps, tiling->taps[1] - first); i++) {
            taps[i] = filter[first + i];
        }
        return filter_frequency(SAME_POINTS, taps, tiling->piece_taps, frequency);
    }
    for (size_t y = 0; y < 3; y++) {
        taps[y] = filter_frequency(tiling->tile[1], filter + 3 * y, 3, frequency % tiling->span[1]);
    }
    return filter_frequency(tiling->tile[0], taps, 3, frequency / tiling->span[1]);
}

#endif
