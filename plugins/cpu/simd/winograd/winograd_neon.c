/* Winograd's 2-D transforms in NEON. */
#include "cpu/simd/kernels/neon.h"

#define TILE_KERNELS winograd_neon

#include "cpu/simd/winograd/tiles.h"
