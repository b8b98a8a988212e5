/* What a kernel can do of a step's epilogue by itself, while its sums are in registers. */
#ifndef MIAI_CPU_SIMD_OPS_REGISTER_EPILOGUE_H
#define MIAI_CPU_SIMD_OPS_REGISTER_EPILOGUE_H

#include "cpu/simd/program.h"

/* The operands of an epilogue that have a row for each point, through all samples. */
typedef struct register_epilogue {
    bool is_simple; /* only factors, addends, bounds and one store */
    gemm_extras extras;
    float *result;
    size_t result_stride;
} register_epilogue;

/* A kernel stores whole vectors, so no ending is simple unless the columns fill them. */
register_epilogue register_epilogue_of(const job *run, bool fills_vectors);

#endif
