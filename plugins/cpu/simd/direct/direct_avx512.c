/* Direct convolution for AVX-512. */
#include "cpu/simd/kernels/avx512.h"

#define DIRECT_KERNELS direct_avx512
#define NARROWER_KERNELS (&direct_avx2)
#define VECTOR_REGISTERS 32

#include "cpu/simd/direct/table.h"
