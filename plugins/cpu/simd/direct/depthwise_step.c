/* Direct convolution with one filter for each channel. */
#include "cpu/simd/copy.h"
#include "cpu/simd/direct/blocks.h"
#include "cpu/simd/direct/steps.h"
#include "cpu/simd/direct/tile_epilogue.h"
#include "cpu/simd/ops/window.h"

#define EPILOGUE_CYCLES 8 /* for each vector */

typedef struct depthwise_plan {
    const direct_kernels *direct;
    image_conv conv;
    block_plan blocks;
} depthwise_plan;

static void run_depthwise(const job *run, size_t task, void *scratch) {
    const depthwise_plan *plan = run->plan;
    size_t channels = plan->conv.shape.in_channels;
    depthwise_work work = {.conv = &plan->conv.shape, .strides = plan->conv.strides, .weights = run->inputs[1]};
    work.weight_stride = round_up(channels, run->kernels->lanes);
    tile_epilogue epilogue;
    split_epilogue(run, true, &epilogue);
    block_cursor cursor = blocks_of_task(&plan->blocks, task, run->step->task_count);
    for (const image_block *block = &work.block; next_block(&plan->blocks, &cursor, &work.block);) {
        work.image = (const float *)run->inputs[0] + (ptrdiff_t)block->sample * work.strides.sample;
        work.output = tile_output_at(&epilogue, block->sample, block->y * plan->blocks.width + block->x, scratch);
        plan->direct->depthwise(&work);
        finish_epilogue_of(&epilogue, &work.output, block->lines * block->width, 0, channels);
    }
}

step *open_depthwise_conv(builder *b, const conv_shape *conv, const miai_node *node) {
    size_t taps = conv->taps[0] * conv->taps[1];
    if (taps > (size_t)2 * SUM_BLOCK) {
        return NULL;
    }
    view image = value_view(b, node->inputs[0]);
    image = image.strides[1] == 1 ? image : ensure_packed(b, image, NHWC);
    depthwise_plan plan = {.direct = direct_kernels_for(b, conv->in_channels), .conv = image_conv_of(conv, &image)};
    plan.blocks = block_plan_of(&plan.conv.shape, TILE_POINTS);
    limit_block_points(&plan.blocks, tile_scratch_points(conv->in_channels));
    size_t vectors = plan.blocks.pieces * TILE_POINTS * divide_up(conv->in_channels, plan.direct->lanes);
    size_t tasks = block_task_count(b, &plan.blocks, vectors * (taps + EPILOGUE_CYCLES));
    step *made = step_new(b, "conv_depthwise", run_depthwise, tasks, &plan, sizeof plan);
    made->scratch_floats = tile_scratch_floats(plan.blocks.most_lines * plan.blocks.most_width, conv->in_channels);
    made->inputs[0] = image.at;
    made->inputs[1] = pack_depthwise_filters(b, made, conv, node->inputs[1]);
    step_open(b, made, node, (frame){NHWC, 1, 3});
    return made;
}
