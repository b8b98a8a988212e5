#include "cpu/simd/direct/blocks.h"

/* Even a short step is shared, since one thread would have to fetch the others' rows from their caches. */
#define LEAST_CYCLES_A_THREAD 2500

image_conv image_conv_of(const conv_shape *conv, const view *image) {
    image_conv made = {*conv, {image->strides[0], image->strides[1], image->strides[2], image->strides[3]}};
    conv_shape *shape = &made.shape;
    image_strides *strides = &made.strides;
    if (conv_lay_flat(shape)) {
        strides->point = strides->line;
    } else if (conv_is_pointwise(shape) && strides->line == strides->point * (ptrdiff_t)shape->in_size[1]) {
        shape->in_size[1] = shape->out_size[1] = shape->in_size[0] * shape->in_size[1];
        shape->in_size[0] = shape->out_size[0] = 1;
    }
    strides->channel = shape->in_channels == 1 ? 1 : strides->channel;
    return made;
}

block_plan block_plan_of(const conv_shape *conv, size_t piece_width) {
    block_plan plan = {.lines = conv->out_size[0], .width = conv->out_size[1], .piece_width = piece_width};
    plan.line_pieces = divide_up(plan.width, piece_width);
    plan.pieces = conv->samples * plan.lines * plan.line_pieces;
    plan.most_lines = plan.lines;
    plan.most_width = plan.width;
    return plan;
}

bool shrink_blocks(block_plan *plan) {
    if (plan->most_lines > 1) {
        plan->most_lines = divide_up(plan->most_lines, 2);
        return true;
    }
    if (plan->most_width <= plan->piece_width) {
        return false;
    }
    plan->most_width = round_up(divide_up(plan->most_width, 2), plan->piece_width);
    return true;
}

void limit_block_points(block_plan *plan, size_t points) {
    while (plan->most_lines * plan->most_width > points && shrink_blocks(plan)) {
    }
}

size_t block_task_count(const builder *b, const block_plan *plan, size_t cycles) {
    size_t tasks = task_count_for(b, plan->pieces, divide_up(cycles, plan->pieces));
    size_t least = smaller(b->threads, cycles / LEAST_CYCLES_A_THREAD);
    return smaller(larger(tasks, least), plan->pieces);
}

block_cursor blocks_of_task(const block_plan *plan, size_t task, size_t task_count) {
    return (block_cursor){plan->pieces * task / task_count, plan->pieces * (task + 1) / task_count};
}

bool next_block(const block_plan *plan, block_cursor *cursor, image_block *block) {
    size_t left = cursor->end - cursor->piece;
    if (left == 0) {
        return false;
    }
    size_t line = cursor->piece / plan->line_pieces;
    *block = (image_block){.sample = line / plan->lines, .y = line % plan->lines, .lines = 1};
    block->x = cursor->piece % plan->line_pieces * plan->piece_width;
    block->width = smaller(smaller(plan->most_width, plan->width - block->x), left * plan->piece_width);
    if (block->width == plan->width) {
        block->lines = smaller(smaller(plan->most_lines, plan->lines - block->y), left / plan->line_pieces);
    }
    cursor->piece += block->lines * divide_up(block->width, plan->piece_width);
    return true;
}
