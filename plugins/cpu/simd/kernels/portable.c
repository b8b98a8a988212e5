/* The f32 kernels for any processor. */
#include "cpu/simd/kernels/portable.h"

#define KERNELS kernels_portable
#define KERNELS_NAME "portable"
#define TILE_KERNELS winograd_portable

#include "cpu/simd/kernels/table.h"
