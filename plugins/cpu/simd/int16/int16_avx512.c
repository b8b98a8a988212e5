/* The int16 kernels for AVX-512 BW, compiled a second time for VNNI. */
#include "cpu/simd/int16/avx512.h"

#if defined(WITH_VNNI)
#define KERNELS int16_avx512vnni
#define KERNELS_NAME "avx512vnni"
#define LEAST_WEIGHTS 1024
#define LEAST_WINOGRAD_WEIGHTS 1024
#define LEAST_CONV_SIZE 32
#define QUANTISES_ATTENTION 1
#else
#define KERNELS int16_avx512
#define KERNELS_NAME "avx512"
/* Without VNNI, int16 needs as many instructions as f32, so it gains only where the weights do not fit the cache. */
#define LEAST_WEIGHTS 65536
#define LEAST_WINOGRAD_WEIGHTS 16384
#define LEAST_CONV_SIZE 64
#define QUANTISES_ATTENTION 0
#endif

#include "cpu/simd/int16/x86.h"
