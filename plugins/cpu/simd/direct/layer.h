/*
 * What the steps of convolutions and max pools share. Such a step may take in the one that computes its input, and
 * so become a chain of layers. A chain works line by line, and keeps only the lines that its next windows need, so the
 * images between its layers never leave the cache.
 */
#ifndef MIAI_CPU_SIMD_DIRECT_LAYER_H
#define MIAI_CPU_SIMD_DIRECT_LAYER_H

#include "cpu/simd/direct/blocks.h"
#include "cpu/simd/direct/tile_epilogue.h"

/* One block of a layer. */
typedef struct block_work {
    const job *run;
    const float *image; /* the sample */
    image_block block;
    size_t column_block;
    bool is_first; /* of the task */
    const tile_epilogue *epilogue;
    tile_output output;
    float *band;
} block_work;

/* The start of a step's plan. */
typedef struct layer_plan {
    void (*run_block)(const block_work *work);
    const direct_kernels *direct;
    image_conv conv;
    block_plan blocks;
    size_t column_blocks;
    size_t band_floats;
    size_t weight_floats;
    /* open_layer sets the rest. */
    size_t lines, width; /* of the result, even if `conv` has merged its axes */
    const step *feeder;  /* the layer before this one in a chain */
    size_t ring_lines;   /* of the feeder's result; line y is at y modulo this */
    size_t ring_offset;  /* into the scratch */
    bool sums_in_order;  /* see depthwise_work */
} layer_plan;

/* The kernels with the shortest vectors that still hold `channels` in one, or else the device's own. */
const direct_kernels *direct_kernels_for(const builder *b, size_t channels);

/* `plan` is the start of a struct of `plan_bytes`. */
step *layer_step(builder *b, const char *kernel, size_t tasks, const layer_plan *plan, size_t plan_bytes);
/* Whether `image` comes from a layer that is light enough to start a chain. The thread count has no say in this. */
bool follows_light_layer(builder *b, const miai_node *image);
/* Opens the step, whose inputs are set. If it `can_follow`, it may first take in the step that computes its image. */
void open_layer(builder *b, step *made, const miai_node *node, bool can_follow);

#endif
