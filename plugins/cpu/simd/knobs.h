/* The knobs that the tuner may vary. No value depends on the batch size, since a tuning also serves smaller batches. */
#ifndef MIAI_CPU_SIMD_KNOBS_H
#define MIAI_CPU_SIMD_KNOBS_H

#include "cpu/simd/builder.h"

/* A checksum of the backend's sources, which the build generates. */
extern const char cpu_build[];

typedef enum pass_sharing {
    SHARING_AUTO,
    SHARING_ONE,
    SHARING_ALL
} pass_sharing;

/* Apart from the tile, 0 leaves the choice to the planner. Only the tile changes the bits of a result. */
typedef struct cpu_knobs {
    size_t column_blocks;    /* tasks over the same rows, each with its own columns or output channels */
    size_t tasks_per_thread; /* of a GEMM */
    size_t winograd_tile;    /* 0 for im2col instead */
    size_t tiles_per_pass;
    pass_sharing threads_per_pass;
} cpu_knobs;

cpu_knobs choose_gemm_knobs(const builder *b, const miai_node *node);
cpu_knobs choose_winograd_knobs(const builder *b, const miai_node *node, size_t default_tile);
cpu_knobs choose_winograd_line_knobs(const builder *b, const miai_node *node, size_t default_tile);

#endif
