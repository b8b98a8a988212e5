/* The f32 kernels for AVX-512. */
#include "cpu/simd/kernels/avx512.h"

#define KERNELS kernels_avx512
#define KERNELS_NAME "avx512"
#define TILE_KERNELS winograd_avx512

#include "cpu/simd/kernels/table.h"
