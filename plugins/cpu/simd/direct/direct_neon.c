/* Direct convolution for 64-bit Arm. */
#include "cpu/simd/kernels/neon.h"

#define DIRECT_KERNELS direct_neon
#define NARROWER_KERNELS NULL
#define VECTOR_REGISTERS 32

#include "cpu/simd/direct/table.h"
