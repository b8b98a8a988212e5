/* The f32 kernels for any processor. */
#include "cpu/simd/kernels/portable.h"

#define KERNELS kernels_portable
#define KERNELS_NAME "portable"

#include "cpu/simd/kernels/table.h"
