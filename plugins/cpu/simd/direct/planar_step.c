/* Direct convolution for layers with few output channels, such as audio filters and the last layer of a decoder. */
#include "cpu/simd/copy.h"
#include "cpu/simd/direct/band.h"
#include "cpu/simd/direct/layer.h"
#include "cpu/simd/direct/steps.h"

#include <stdlib.h>

#define LONGEST_SUM (16 * SUM_BLOCK)
#define PIECE_VECTORS 8
#define RESULT_FLOATS 16384
#define TRANSPOSE_CYCLES 7 /* for each vector that goes in or out */

typedef struct planar_plan {
    const direct_kernels *direct;
    band_plan band;
    block_plan blocks;
    size_t result_stride;
    int32_t offsets[];
} planar_plan;

static void run_planar(const job *run, size_t task, void *scratch) {
    const planar_plan *plan = run->plan;
    const conv_shape *conv = &plan->band.conv.shape;
    planar_work work = {.filters = run->inputs[1], .groups = conv->groups, .result_stride = plan->result_stride};
    work.columns = conv->out_channels / conv->groups;
    work.result = (float *)scratch + plan->band.floats;
    band_source source = {.kernels = run->kernels};
    block_cursor cursor = blocks_of_task(&plan->blocks, task, run->step->task_count);
    for (image_block block; next_block(&plan->blocks, &cursor, &block);) {
        source.image = (const float *)run->inputs[0] + (ptrdiff_t)block.sample * plan->band.conv.strides.sample;
        work.windows = band_windows(&plan->band, &source, &block, scratch);
        work.windows.offsets = plan->offsets;
        plan->direct->planar(&work);
        job_run_epilogue(run, (patch){.values = work.result,
                                      .stride = plan->result_stride,
                                      .point = block.sample * conv->out_channels,
                                      .point_count = conv->out_channels,
                                      .column = block.y * plan->blocks.width + block.x,
                                      .column_count = block.lines * block.width});
    }
}

/* The cycles for one line. A lone output channel needs an unaligned load for each multiplication. */
static size_t planar_cycles(const conv_shape *conv, size_t k_size, size_t lanes) {
    size_t products = k_size * conv->groups * larger(conv->out_channels / conv->groups, 2);
    return divide_up(conv->out_size[1], lanes) *
           (products + TRANSPOSE_CYCLES * (conv->in_channels + conv->out_channels));
}

/* The same with channels in the lanes. Shorter vectors are faster on some processors. */
static size_t dense_cycles(const builder *b, const conv_shape *conv, size_t k_size) {
    size_t cycles = conv->out_size[1] * conv->groups * k_size;
    return direct_kernels_for(b, conv->out_channels / conv->groups) == b->device->direct ? cycles : cycles * 2 / 3;
}

step *open_planar_conv(builder *b, const conv_shape *conv, const miai_node *node) {
    size_t lanes = b->device->direct->lanes;
    size_t k_size = conv->in_channels / conv->groups * conv->taps[0] * conv->taps[1];
    if (conv->out_channels / conv->groups >= lanes || k_size == 0 || k_size > LONGEST_SUM) {
        return NULL;
    }
    view image = view_of_shape(node->inputs[0]);
    conv_shape lines = image_conv_of(conv, &image).shape;
    if (planar_cycles(&lines, k_size, lanes) >= dense_cycles(b, &lines, k_size)) {
        return NULL;
    }
    image = value_view(b, node->inputs[0]);
    image_conv whole = image_conv_of(conv, &image);
    planar_plan head = {.direct = b->device->direct, .blocks = block_plan_of(&whole.shape, PIECE_VECTORS * lanes)};
    limit_block_points(&head.blocks, RESULT_FLOATS / smaller(conv->out_channels, 8));
    if (!plan_band(&head.band, BAND_PHASED, &whole, lanes, &head.blocks)) {
        return NULL;
    }
    head.result_stride = odd_cache_lines(head.blocks.most_lines * head.blocks.most_width + lanes);
    size_t bytes = sizeof head + k_size * sizeof(int32_t);
    planar_plan *plan = malloc(bytes);
    if (!plan) {
        b->failed = true;
        return NULL;
    }
    *plan = head;
    bool channels_last = b->device->host->reproducible; /* the other order stays longer in each plane */
    list_window_offsets(&plan->band, channels_last, plan->offsets);
    size_t cycles = conv->samples * lines.out_size[0] * planar_cycles(&lines, k_size, lanes);
    size_t tasks = limit_band_tasks(b, &head.band, block_task_count(b, &head.blocks, cycles));
    step *made = step_new(b, "conv_planar", run_planar, tasks, plan, bytes);
    free(plan);
    made->scratch_floats = head.band.floats + conv->out_channels * head.result_stride;
    made->inputs[0] = image.at;
    made->inputs[1] = value_packed(b, node->inputs[1], channels_last ? NHWC : ROW_MAJOR).at;
    step_open(b, made, node, (frame){ROW_MAJOR, 1, 2});
    return made;
}
