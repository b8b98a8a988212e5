/* Direct convolution for any processor. */
#include "cpu/simd/kernels/portable.h"

#define DIRECT_KERNELS PORTABLE(direct)
#define NARROWER_KERNELS NULL
#define VECTOR_REGISTERS 16

#include "cpu/simd/direct/table.h"
