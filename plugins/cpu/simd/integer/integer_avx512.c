/* The integer kernels for AVX-512 with its BW, DQ and VL parts. */
#define KERNEL_TABLES integer_avx512
#define VECTOR_BYTES 64

#include "cpu/simd/integer/table.h"
