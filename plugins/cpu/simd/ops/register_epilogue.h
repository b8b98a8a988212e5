/*
 * Finds out whether a kernel can apply a step's whole epilogue while the sums are still in registers. That takes an
 * epilogue of at most one multiplication, MAX_ADDENDS additions and a clamp, in that order, and one store. Any other
 * epilogue runs afterwards, on sums that the kernel has stored to scratch.
 */
#ifndef MIAI_CPU_SIMD_OPS_REGISTER_EPILOGUE_H
#define MIAI_CPU_SIMD_OPS_REGISTER_EPILOGUE_H

#include "cpu/simd/program.h"

/* The epilogue's operands as matrices, with a row for each point of each sample. */
typedef struct register_epilogue {
    bool is_simple; /* the kernel can apply the whole epilogue */
    gemm_extras extras;
    float *result;
    size_t result_stride;
} register_epilogue;

/* A kernel stores whole vectors, so an epilogue is simple only if the columns fill them. */
register_epilogue register_epilogue_of(const job *run, bool fills_vectors);
/* Its operands, offset to this point and column. */
gemm_extras register_epilogue_at(const register_epilogue *fused, size_t point, size_t column, size_t columns);

#endif
