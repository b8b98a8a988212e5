/* The int16 kernels for AVX-512 VNNI on AMD's Zen, which has two vector pipes that add beside the two that multiply. */
#include "cpu/simd/int16/avx512.h"

#define KERNELS int16_avx512paired
#define KERNELS_NAME "avx512vnni"
#define LEAST_WEIGHTS 1024
#define LEAST_WINOGRAD_WEIGHTS 1024
#define LEAST_CONV_SIZE 25
#define QUANTISES_ATTENTION 1

/* Pairing two vectors of three keeps all four pipes busy. */
#define PAIRED_VECTORS(vectors) ((vectors) > 2 ? (vectors)-1 : (vectors))

/* A quad's operands and their sums take more registers than a step of the f32 kernel. */
#undef STRIP_ROWS
#define STRIP_ROWS 7
#undef WIDE_ROWS
#define WIDE_ROWS 5

#include "cpu/simd/int16/x86.h"
