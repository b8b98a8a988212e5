/* The integer kernels for 64-bit Arm. */
#define KERNEL_TABLES integer_neon
#define VECTOR_BYTES 32 /* two vectors: a loop of only two 64-bit lanes is left scalar */

#include "cpu/simd/integer/table.h"
