/* Builds the kernels of direct convolution on the vector layer of the file that includes this one. */
#include "cpu/simd/direct/direct.h"
#include "cpu/simd/kernels/vector_math.h"

#if !defined(__clang__) /* a tile has more columns than template.h unrolls */
#undef UNROLL
#define UNROLL _Pragma("GCC unroll 24")
#endif

#include "cpu/simd/direct/tile.h"

#include "cpu/simd/direct/blend.h"
#include "cpu/simd/direct/dense.h"
#include "cpu/simd/direct/depthwise.h"
#include "cpu/simd/direct/planar.h"

const direct_kernels DIRECT_KERNELS = {LANES, NARROWER_KERNELS, dense, planar, depthwise, blend, scale_columns};
