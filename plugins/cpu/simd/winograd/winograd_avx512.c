/* Winograd's 2-D transforms in AVX-512. */
#include "cpu/simd/kernels/avx512.h"

#define TILE_KERNELS winograd_avx512

#include "cpu/simd/winograd/tiles.h"
