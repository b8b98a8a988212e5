/* The f32 kernels for AVX2 with FMA. */
#include "cpu/simd/kernels/avx2.h"

#define KERNELS kernels_avx2
#define KERNELS_NAME "avx2"
#define TILE_KERNELS winograd_avx2

#include "cpu/simd/kernels/table.h"
