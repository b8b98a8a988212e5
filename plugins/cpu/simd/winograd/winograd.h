/* The transforms of Winograd's F(tile x tile, 3 x 3). */
#ifndef MIAI_CPU_SIMD_WINOGRAD_WINOGRAD_H
#define MIAI_CPU_SIMD_WINOGRAD_WINOGRAD_H

#include "cpu/simd/kernels/kernels.h"

/* A core is the 2x2 input points that the windows of 2x2 outputs have in common. common/winograd.h explains their use.
 */
#define WINOGRAD_MAX_CORES 3 /* along one side of a tile */

/* One tile's frequencies, row by row. Each has whole vectors of channels. */
typedef struct winograd_tile {
    float *frequencies;
    const float *next; /* those of the next tile, to prefetch */
    size_t stride;
    size_t channels;
    bool is_cut[2]; /* the last row, or column, of outputs is not wanted, and so has no frequencies */
} winograd_tile;

typedef struct tile_kernels {
    /* Transforms the nine taps of one vector of filters into one vector for each frequency. */
    void (*filters)(const float *taps, float *frequencies, size_t frequency_stride);
    /*
     * Transforms one tile, and prefetches the next. `points` points to the channels of each input point. Returns a bit
     * for each core, row by row, whose outputs may be inaccurate.
     */
    unsigned (*input)(const winograd_tile *to, const float *const *points, const float *const *next_points);
    /* Writes the tile's points, row by row. */
    void (*output)(const winograd_tile *from, float *points, size_t stride);
} tile_kernels;

/* By tile. */
extern const tile_kernels winograd_portable[WINOGRAD_MAX_TILE + 1];
extern const tile_kernels winograd_portable_fma[WINOGRAD_MAX_TILE + 1];
extern const tile_kernels winograd_neon[WINOGRAD_MAX_TILE + 1];
extern const tile_kernels winograd_avx2[WINOGRAD_MAX_TILE + 1];
extern const tile_kernels winograd_avx512[WINOGRAD_MAX_TILE + 1];

#endif
