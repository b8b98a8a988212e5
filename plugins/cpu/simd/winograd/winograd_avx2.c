/* Winograd's 2-D transforms in AVX2. */
#include "cpu/simd/kernels/avx2.h"

#define TILE_KERNELS winograd_avx2

#include "cpu/simd/winograd/tiles.h"
