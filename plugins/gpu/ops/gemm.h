/* The GEMM behind MatMul and Conv, and its tuning knobs. */
#ifndef MIAI_GPU_OPS_GEMM_H
#define MIAI_GPU_OPS_GEMM_H

#include "gpu/call.h"

/* A packed right-hand side is padded to a multiple of this many columns, which every vector width divides. */
#define GEMM_COLUMN_MULTIPLE 16

#define GEMM_MAX_MATRIX_TILES 8

typedef enum gemm_algorithm {
    GEMM_REGISTER_TILED, /* each thread reads its operands from global memory */
    GEMM_LOCAL_TILED,    /* a work-group first copies tiles to local memory */
    GEMM_LIBRARY,
    GEMM_MATRIX_UNIT,
    GEMM_ALGORITHM_COUNT
} gemm_algorithm;

/* Indices into the list of knobs. Conv appends knobs of its own. */
enum {
    KNOB_ALGORITHM,
    KNOB_WIDTH,
    KNOB_ROWS,
    KNOB_VECTORS,
    KNOB_GROUP_X,
    KNOB_GROUP_Y,
    KNOB_TILE_K,
    KNOB_MATRIX_TILE,
    GEMM_KNOB_COUNT
};

typedef struct gemm_knob_set {
    miai_knob knobs[MIAI_MAX_KNOBS];
    int64_t values[MIAI_MAX_KNOBS];
    int64_t algorithms[GEMM_ALGORITHM_COUNT]; /* the choices that this device offers */
    const char *algorithm_labels[GEMM_ALGORITHM_COUNT];
    int64_t matrix_tiles[GEMM_MAX_MATRIX_TILES];
    const char *matrix_tile_labels[GEMM_MAX_MATRIX_TILES];
} gemm_knob_set;

/* The name of the chosen algorithm, as it appears at the end of a step's name in profiles. */
const char *gpu_gemm_algorithm_name(const gpu_builder *b, const int64_t *knobs);

/* Whether the chosen algorithm needs both operands in float16. The plain kernel takes them as they are stored. */
bool gpu_gemm_needs_half(const gpu_builder *b, const int64_t *knobs);

/*
 * A batch of GEMMs, [rows, K] by [K, columns], where K = taps * channels. `taps` is the number of positions in a Conv's
 * window, and 1 for a plain matrix. Strides count elements.
 */
typedef struct gpu_gemm {
    size_t batch;
    size_t rows;
    size_t columns;
    size_t taps;
    size_t channels;

    gpu_view lhs;
    size_t lhs_row_stride;
    size_t lhs_batch_stride;
    const miai_node *im2col_of; /* if not NULL, `lhs` is this Conv's NHWC input, and the kernel does im2col */

    gpu_view rhs;
    size_t rhs_row_stride; /* at least `columns`; the kernel may read the padding */
    size_t rhs_batch_stride;
    gpu_view scales;     /* optional: the factor that undoes the scaling of each column of float16 weights */
    const void *packing; /* for the rhs_element_fn */

    /* The epilogue sees the batch's results as one matrix: stacked as rows, or as columns for a grouped Conv. */
    gpu_order order;
    const miai_node *bias;
    gpu_view result; /* if set, it receives the dense sums, and there is no bias or epilogue */
} gpu_gemm;

static inline size_t gpu_gemm_k(const gpu_gemm *gemm) {
    return gemm->taps * gemm->channels;
}

/* Fills the first GEMM_KNOB_COUNT knobs and their defaults. Only the GEMM's sizes must be set. */
void gpu_gemm_knobs(const gpu_builder *b, const gpu_gemm *gemm, gemm_knob_set *set);

/* For the kernels' host code: passes the operands, their sizes and their strides. */
void gpu_pass_gemm(gpu_call *call, const gpu_gemm *gemm);

/* Likewise: passes `result`, or else the bias and what places a sum for the epilogue, which the caller must pass. */
void gpu_pass_gemm_result(gpu_call *call, const gpu_gemm *gemm);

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
