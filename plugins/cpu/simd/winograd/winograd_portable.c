/* Winograd's 2-D transforms in plain C. */
#include "cpu/simd/kernels/portable.h"

#define TILE_KERNELS PORTABLE(winograd)

#include "cpu/simd/winograd/tiles.h"
