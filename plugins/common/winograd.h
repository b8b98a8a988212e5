/*
 * The tiles of Winograd's method, and the rule that finds those with a NaN, an infinity or an outlier.
 *
 * The transforms mix all points of a tile, so each output's error grows with the tile's energy, which is its sum of
 * squares. In direct convolution, the error grows only with the energy of the output's own window. A core is a part of
 * the tile that lies in the windows of some outputs, so its energy is a lower bound on theirs. In two dimensions it is
 * the 2x2 points that the windows of 2x2 outputs share. Along one axis it is a whole window.
 *
 * A tile is convolved directly if its energy reaches WINOGRAD_ENERGY_RATIO times that of a core. An outlier below that
 * limit raises the error about 20 times at most.
 */
#ifndef MIAI_COMMON_WINOGRAD_H
#define MIAI_COMMON_WINOGRAD_H

#include <miai/backend.h>

#include "common/sizes.h"

#define WINOGRAD_ENERGY_RATIO 0x1p12F
#define WINOGRAD_LEAST_ENERGY 0x1p-90F /* a core with less gives no scale to compare with, and counts as all ones */
#define WINOGRAD_MOST_REACH 49         /* the points that a tile depends on */

/* Each array holds the vertical value, then the horizontal one. A filter along one axis counts as horizontal. */
typedef struct winograd_tiling {
    bool is_line;
    size_t tile[2]; /* outputs */
    size_t span[2]; /* frequencies */
    size_t taps[2];
    size_t pieces, piece_taps; /* into which a row of the filter is cut */
    size_t reach[2];           /* the inputs of all pieces */
    size_t channels;
} winograd_tiling;

/* `line_taps` is 0 for a 3x3 filter. */
static inline winograd_tiling winograd_tiling_of(size_t tile, size_t line_taps, size_t channels) {
    if (line_taps == 0) {
        return (winograd_tiling){false,   {tile, tile}, {tile + 2, tile + 2}, {3, 3}, 1, 3, {tile + 2, tile + 2},
                                 channels};
    }
    size_t piece_taps = 8 - tile;
    size_t pieces = divide_up(line_taps, piece_taps);
    return (winograd_tiling){
        true, {1, tile}, {1, 7}, {1, line_taps}, pieces, piece_taps, {1, pieces * piece_taps + tile - 1}, channels};
}

static inline float winograd_energy_of_point(const float *channels, size_t stride, size_t count) {
    float energy = 0;
    for (size_t i = 0; i < count; i++) {
        energy += channels[i * stride] * channels[i * stride];
    }
    return energy;
}

/* `energies` has each point of the reach, row by row. Of the tile's outputs, `down` by `across` lie in the result. */
static inline bool winograd_needs_direct(const winograd_tiling *tiling, const float *energies, size_t down,
                                         size_t across) {
    const size_t height = tiling->is_line ? 1 : 2;
    const size_t width = tiling->is_line ? tiling->taps[1] : 2;
    const size_t margin = height - 1;
    float total = 0;
    for (size_t i = 0; i < tiling->reach[0] * tiling->reach[1]; i++) {
        total += energies[i];
    }
    for (size_t y = 0; y < down; y += height) {
        for (size_t x = 0; x < across; x += height) {
            float core = 0;
            for (size_t i = 0; i < height * width; i++) {
                core += energies[(margin + y + i / width) * tiling->reach[1] + margin + x + i % width];
            }
            core = core < WINOGRAD_LEAST_ENERGY ? (float)(height * width * tiling->channels) : core;
            if (!(total < core * WINOGRAD_ENERGY_RATIO)) {
                return true;
            }
        }
    }
    return false;
}

/*
 * A quicker test may sum the energies in any order. With this factor on the total, and winograd_least_core for each
 * core, it clears only tiles that winograd_needs_direct would clear.
 */
#define WINOGRAD_MARGIN 1.0625F

static inline float winograd_least_core(float estimate, size_t values) {
    return estimate < WINOGRAD_LEAST_ENERGY / 2 ? (float)values : estimate < WINOGRAD_LEAST_ENERGY * 2 ? 0 : estimate;
}

#endif
