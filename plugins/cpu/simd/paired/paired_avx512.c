/* The paired kernels. Only AVX-512 has them: with 16 registers, the tile is so small that its loads cancel the gain. */
#include <float.h>

#include "cpu/simd/kernels/avx512.h"
#include "cpu/simd/paired/paired.h"

/* A pair needs two rows of the panel, two factors and two sums in registers, which leaves fewer for the tile. */
#undef STRIP_ROWS
#undef WIDE_ROWS
#define STRIP_ROWS 7
#define WIDE_ROWS 5

#include "cpu/simd/kernels/vector_math.h"

#include "cpu/simd/kernels/online_softmax.h"
#include "cpu/simd/kernels/strip.h"
#include "cpu/simd/paired/steps.h"

#include "cpu/simd/paired/attention.h"
#include "cpu/simd/paired/gemm.h"
#include "cpu/simd/paired/measure.h"

const paired_kernels paired_avx512 = {
    .measure_columns = measure_columns,
    .measure_shares = measure_shares,
    .prepare_rows = prepare_rows,
    .gemm = gemm,
    .measure_rows = measure_rows,
    .measure_peaks = measure_peaks,
    .prepare_keys = prepare_keys,
    .attend = attend,
};
