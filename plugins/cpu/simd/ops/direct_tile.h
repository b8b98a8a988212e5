/*
 * Direct convolution of one tile, where Winograd's method would spread a bad value. The filters are the GEMM's left
 * side, which is read where it lies, so they need no second packed form. The tile's windows are the panel.
 */
#ifndef MIAI_CPU_SIMD_OPS_DIRECT_TILE_H
#define MIAI_CPU_SIMD_OPS_DIRECT_TILE_H

#include "cpu/simd/kernels/kernels.h"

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
