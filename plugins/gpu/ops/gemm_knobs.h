/* The GEMM's algorithms and tuning knobs. */
#ifndef MIAI_GPU_OPS_GEMM_KNOBS_H
#define MIAI_GPU_OPS_GEMM_KNOBS_H

#include <miai/backend.h>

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

#endif
