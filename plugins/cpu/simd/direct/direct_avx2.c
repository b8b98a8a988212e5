/* Direct convolution for AVX2. */
#include "cpu/simd/kernels/avx2.h"

#define DIRECT_KERNELS direct_avx2
#define NARROWER_KERNELS NULL
#define VECTOR_REGISTERS 16

#include "cpu/simd/direct/table.h"
