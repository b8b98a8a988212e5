/* Cuts the result of a convolution into tasks, and each task into blocks that fit the cache. */
#ifndef MIAI_CPU_SIMD_DIRECT_BLOCKS_H
#define MIAI_CPU_SIMD_DIRECT_BLOCKS_H

#include "cpu/simd/builder.h"
#include "cpu/simd/direct/direct.h"

/* A convolution and its input. Axes are swapped or merged where that makes the lines longer. */
typedef struct image_conv {
    conv_shape shape;
    image_strides strides;
} image_conv;

/* A piece is `piece_width` points of a line, or the rest of the line. Tasks get equally many pieces, in order. */
typedef struct block_plan {
    size_t lines, width; /* of a sample */
    size_t piece_width, line_pieces, pieces;
    size_t most_lines, most_width; /* of a block */
} block_plan;

typedef struct block_cursor {
    size_t piece, end;
} block_cursor;

image_conv image_conv_of(const conv_shape *conv, const view *image);

/* Blocks start as large as a sample. */
block_plan block_plan_of(const conv_shape *conv, size_t piece_width);
/* Halves the largest block. False if that is one piece already. */
bool shrink_blocks(block_plan *plan);
void limit_block_points(block_plan *plan, size_t points);
/* `cycles` is the time of the whole step on one thread. */
size_t block_task_count(const builder *b, const block_plan *plan, size_t cycles);

block_cursor blocks_of_task(const block_plan *plan, size_t task, size_t task_count);
/* False after the task's last block. */
bool next_block(const block_plan *plan, block_cursor *cursor, image_block *block);

#endif
