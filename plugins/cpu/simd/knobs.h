/* What the tuner may vary. No value depends on the batch, as a tuning also serves smaller ones. */
#ifndef MIAI_CPU_SIMD_KNOBS_H
#define MIAI_CPU_SIMD_KNOBS_H

#include "cpu/simd/builder.h"

/* Changes with the backend's sources; the build writes it. */
extern const char cpu_build[];

typedef enum pass_sharing {
    SHARING_AUTO,
    SHARING_ONE,
    SHARING_ALL
} pass_sharing;

/* Apart from the tile, 0 leaves the choice to the planner. Only the tile changes the bits of a result. */
typedef struct cpu_knobs {
    size_t column_blocks;    /* tasks that share some rows, each with its own columns or output channels */
    size_t tasks_per_thread; /* of a matrix product */
    size_t winograd_tile;    /* 0 for a matrix product instead */
    size_t tiles_per_pass;
    pass_sharing threads_per_pass;
} cpu_knobs;

cpu_knobs choose_gemm_knobs(const builder *b, const miai_node *node);
cpu_knobs choose_winograd_knobs(const builder *b, const miai_node *node, size_t default_tile);

#endif
