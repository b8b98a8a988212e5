/* The GEMM behind MatMul and Conv: chooses between the plain kernels, the matrix unit and a library. */
#ifndef MIAI_GPU_OPS_GEMM_H
#define MIAI_GPU_OPS_GEMM_H

#include "gpu/ops/gemm_knobs.h"
#include "gpu/ops/gemm_operands.h"

/* A packed right-hand side is padded to a multiple of this many columns, which every vector width divides. */
#define GEMM_COLUMN_MULTIPLE 16

/* The name of the chosen algorithm, as it appears at the end of a step's name in profiles. */
const char *gpu_gemm_algorithm_name(const gpu_builder *b, const int64_t *knobs);

/* Whether the chosen algorithm needs both operands in float16. The plain kernel takes them as they are stored. */
bool gpu_gemm_needs_half(const gpu_builder *b, const int64_t *knobs);

/* Fills the first GEMM_KNOB_COUNT knobs and their defaults. Only the GEMM's sizes must be set. */
void gpu_gemm_knobs(const gpu_builder *b, const gpu_gemm *gemm, gemm_knob_set *set);

/* Adds the GEMM, with its bias and the step's epilogue. */
void gpu_gemm_with_epilogue(gpu_builder *b, const gpu_gemm *gemm, const int64_t *knobs);

/* Adds the GEMM alone. Returns the result, a temporary of [batch, rows, rhs_row_stride]. */
gpu_view gpu_gemm_to_temporary(gpu_builder *b, const gpu_gemm *gemm, const int64_t *knobs);

/* Returns the element [matrix, k, column] of a constant right-hand side. */
typedef float (*rhs_element_fn)(const miai_node *weights, const gpu_gemm *gemm, size_t matrix, size_t k, size_t column);

/*
 * Packs `matrices` constant matrices as the right-hand side. The left-hand side must be set already. `layout` goes into
 * the cache key, to tell apart different packings of the same weights.
 */
void gpu_gemm_pack_rhs(gpu_builder *b, gpu_gemm *gemm, size_t matrices, const miai_node *weights,
                       rhs_element_fn element, const char *layout);

#endif
