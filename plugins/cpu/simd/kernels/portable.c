/* The f32 kernels for any processor. */
#include "cpu/simd/kernels/portable.h"

#define KERNELS PORTABLE(kernels)
#define KERNELS_NAME "portable"
#define TILE_KERNELS PORTABLE(winograd)

#include "cpu/simd/kernels/table.h"
