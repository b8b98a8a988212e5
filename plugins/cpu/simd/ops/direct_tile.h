/*
 * Direct convolution of one tile, for when Winograd's method would spread a NaN or an outlier's error over the tile.
 * The filters are the GEMM's left operand, which needs no packing, and the tile's im2col matrix is the panel.
 */
#ifndef MIAI_CPU_SIMD_OPS_DIRECT_TILE_H
#define MIAI_CPU_SIMD_OPS_DIRECT_TILE_H

#include "common/winograd.h"
#include "cpu/simd/kernels/kernels.h"

typedef struct direct_tile {
    size_t outputs[2], taps[2]; /* down, then across */
    const float *const *points; /* as given to Winograd's input transform */
    size_t channels;
    const float *filters; /* in the model's own layout */
    size_t filter_count;
    float *result; /* in the layout of Winograd's output transform */
    size_t result_stride;
} direct_tile;

/* Settles by the defined rule whether a tile needs this. `points` has its whole reach, and the last two numbers count
 * its outputs that lie in the result. */
bool tile_needs_direct(winograd_tiling tiling, const float *const *points, size_t down, size_t across);

size_t direct_tile_scratch(const kernels *with, size_t filter_count); /* in floats */
void convolve_tile(const kernels *with, const direct_tile *work, float *scratch);

#endif
