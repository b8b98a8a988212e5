/* The f32 kernels for 64-bit Arm. */
#include "cpu/simd/kernels/neon.h"

#define KERNELS kernels_neon
#define KERNELS_NAME "neon"
#define TILE_KERNELS winograd_neon

#include "cpu/simd/kernels/table.h"
