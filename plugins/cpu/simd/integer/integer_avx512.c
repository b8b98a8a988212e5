/* The exact kernels for AVX-512 with its BW, DQ and VL parts. */
#define EXACT exact_avx512
#define VECTOR_BYTES 64

#include "cpu/simd/integer/table.h"
