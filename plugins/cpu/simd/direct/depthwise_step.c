/*
 * Direct convolution with one filter for each channel, and small max pools. The tiles of a pool or a dilated filter
 * share no loads between their windows, so these beat ops/window.c only where they may join a chain.
 */
#include "cpu/simd/copy.h"
#include "cpu/simd/direct/layer.h"
#include "cpu/simd/direct/steps.h"
#include "cpu/simd/ops/window.h"

#define EPILOGUE_CYCLES 8 /* for each vector */

static void run_depthwise_block(const block_work *part) {
    const layer_plan *plan = part->run->plan;
    size_t channels = plan->conv.shape.in_channels;
    depthwise_work work = {.conv = &plan->conv.shape,
                           .image = part->image,
                           .strides = plan->conv.strides,
                           .ring_lines = plan->ring_lines,
                           .weights = part->run->inputs[1],
                           .weight_stride = round_up(channels, part->run->kernels->lanes),
                           .sums_in_order = plan->sums_in_order,
                           .block = part->block,
                           .output = part->output};
    plan->direct->depthwise(&work);
    finish_epilogue_of(part->epilogue, &work.output, work.block.lines * work.block.width, 0, channels);
}

/* Whether the kernel takes a whole row of the filter at once. */
static bool is_one_piece(const conv_shape *conv) {
    size_t taps = conv->taps[1];
    return taps == 1 || (conv->dilations[1] == 1 && conv->strides[1] <= 2 && (taps <= 3 || taps == 5));
}

static step *channelwise_step(builder *b, const char *kernel, const conv_shape *conv, const miai_node *node) {
    size_t taps = conv->taps[0] * conv->taps[1];
    view image = value_view(b, node->inputs[0]);
    image = image.strides[1] == 1 ? image : ensure_packed(b, image, NHWC);
    layer_plan plan = {.run_block = run_depthwise_block, .conv = image_conv_of(conv, &image), .column_blocks = 1};
    plan.direct = direct_kernels_for(b, conv->in_channels);
    plan.sums_in_order = b->device->host->reproducible && !is_one_piece(&plan.conv.shape);
    plan.weight_floats = taps * conv->in_channels;
    plan.blocks = block_plan_of(&plan.conv.shape, TILE_POINTS);
    limit_block_points(&plan.blocks, tile_scratch_points(conv->in_channels));
    size_t vectors = plan.blocks.pieces * TILE_POINTS * divide_up(conv->in_channels, plan.direct->lanes);
    size_t tasks = block_task_count(b, &plan.blocks, vectors * (taps + EPILOGUE_CYCLES));
    step *made = layer_step(b, kernel, tasks, &plan, sizeof plan);
    made->inputs[0] = image.at;
    return made;
}

step *open_depthwise_conv(builder *b, const conv_shape *conv, const miai_node *node) {
    if (conv->taps[0] * conv->taps[1] > (size_t)2 * SUM_BLOCK ||
        (conv->dilations[1] > 1 && !follows_light_layer(b, node->inputs[0]))) {
        return NULL;
    }
    step *made = channelwise_step(b, "conv_depthwise", conv, node);
    made->inputs[1] = pack_depthwise_filters(b, made, conv, node->inputs[1]);
    open_layer(b, made, node, true);
    return made;
}

step *open_max_pool(builder *b, const conv_shape *window, const miai_node *node) {
    if (window->out_size[1] < TILE_POINTS || !follows_light_layer(b, node->inputs[0])) {
        return NULL;
    }
    step *made = channelwise_step(b, "pool", window, node);
    open_layer(b, made, node, true);
    return made;
}
