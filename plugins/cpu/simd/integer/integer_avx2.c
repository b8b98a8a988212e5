/* The integer kernels for AVX2. */
#define KERNEL_TABLES integer_avx2
#define VECTOR_BYTES 32

#include "cpu/simd/integer/table.h"
