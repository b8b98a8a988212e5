#include "cpu/simd/ops/window.h"
#include "cpu/simd/copy.h"
#include "cpu/simd/ops/gemm.h"
#include "cpu/simd/ops/register_epilogue.h"

#define RUN_FLOATS 4096 /* of results, which stay in L1 until the epilogue has passed */

typedef struct window_plan {
    conv_shape conv;
    window_kind kind;
    bool counts_padding;  /* in a mean */
    size_t padded_end[2]; /* counted from the start of the padding */
    size_t run_points;
    bool is_long; /* a window is summed in blocks */
} window_plan;

/* A window's taps along one axis: `skipped` taps in the padding, then `count` taps on the image. */
typedef struct span {
    size_t skipped, count;
    size_t divisor;
} span;

static span span_at(const window_plan *plan, int side, size_t origin) {
    const conv_shape *conv = &plan->conv;
    size_t start = origin + conv->pads[side];
    size_t skipped = conv_taps_before(conv, side, start, conv->pads[side]);
    size_t count = conv_taps_before(conv, side, start, conv->pads[side] + conv->in_size[side]) - skipped;
    return (span){skipped, count,
                  plan->counts_padding ? conv_taps_before(conv, side, start, plan->padded_end[side]) : count};
}

/* Up to `limit` windows from `point` on. */
static window_run windows_from(const job *run, size_t point, size_t limit, size_t stride) {
    const window_plan *plan = run->plan;
    const conv_shape *conv = &plan->conv;
    size_t channels = conv->in_channels;
    window_origin at = conv_window(conv, point);
    span down = span_at(plan, 0, at.y);
    span across = span_at(plan, 1, at.x);
    window_run windows = {
        .kind = plan->kind,
        .first = run->inputs[0],
        .points = smaller(at.alike, limit),
        .point_stride = conv->strides[1] * channels,
        .tap_strides = {conv->dilations[0] * conv->in_size[1] * channels, conv->dilations[1] * channels},
        .channels = channels,
        .weight_line_stride = conv->taps[1] * stride,
        .factor = 1 / ((float)down.divisor * (float)across.divisor),
    };
    if (down.count > 0 && across.count > 0) {
        windows.taps[0] = down.count;
        windows.taps[1] = across.count;
        windows.first += conv_point(conv, at.sample, at.y + down.skipped * conv->dilations[0],
                                    at.x + across.skipped * conv->dilations[1]) *
                         channels;
        if (plan->kind == WINDOW_WEIGHTED) {
            windows.weights = (const float *)run->inputs[1] + (down.skipped * conv->taps[1] + across.skipped) * stride;
        }
    }
    return windows;
}

/* Sums a large window in blocks, with compensation. A block is some whole rows of taps, or part of one row. */
static void slide_in_blocks(const kernels *with, const window_run *whole, size_t stride, float *totals) {
    size_t count = whole->points * stride;
    size_t lines = larger(SUM_BLOCK / larger(whole->taps[1], 1), 1);
    window_run block = *whole;
    block.factor = 1;
    memset(totals, 0, 2 * count * sizeof *totals); /* and then their errors */
    for (size_t y = 0; y < whole->taps[0]; y += lines) {
        for (size_t x = 0; x < whole->taps[1]; x += SUM_BLOCK) {
            block.taps[0] = smaller(lines, whole->taps[0] - y);
            block.taps[1] = smaller(SUM_BLOCK, whole->taps[1] - x);
            block.first = whole->first + y * whole->tap_strides[0] + x * whole->tap_strides[1];
            block.weights = whole->weights ? whole->weights + y * whole->weight_line_stride + x * stride : NULL;
            with->slide(&block);
            with->add_to_compensated(block.result, count, totals, totals + count);
        }
    }
    with->scale_row(totals, count, whole->kind == WINDOW_SUM ? whole->factor : 1, whole->result);
}

/* Whether the window kernel, which applies only a bias and a clamp, can do the whole epilogue and store the result. */
static bool kernel_covers_epilogue(const register_epilogue *fused, size_t stride) {
    const gemm_extras *extras = &fused->extras;
    bool adds_only_bias = extras->addend_count == 0 || (extras->addend_count == 1 && extras->addends[0].stride == 0);
    return fused->is_simple && fused->result_stride == stride && !extras->factors.first && adds_only_bias;
}

static void slide_through_scratch(const job *run, size_t point, size_t end, size_t stride, float *scratch) {
    const window_plan *plan = run->plan;
    patch rows = {.values = scratch, .stride = stride, .points_ahead = plan->run_points};
    rows.column_count = run->step->epilogue.columns;
    for (rows.point = point; rows.point < end; rows.point += plan->run_points) {
        rows.point_count = smaller(plan->run_points, end - rows.point);
        for (size_t done = 0; done < rows.point_count;) {
            window_run windows = windows_from(run, rows.point + done, rows.point_count - done, stride);
            windows.result = scratch + done * stride;
            if (plan->is_long) {
                slide_in_blocks(run->kernels, &windows, stride, scratch + plan->run_points * stride);
            } else {
                run->kernels->slide(&windows);
            }
            done += windows.points;
        }
        job_run_epilogue(run, rows);
    }
}

static void run_windows(const job *run, size_t task, void *scratch) {
    const window_plan *plan = run->plan;
    const step_epilogue *epilogue = &run->step->epilogue;
    size_t point = part_start(epilogue->samples * epilogue->points, task, run->step->task_count);
    size_t end = part_start(epilogue->samples * epilogue->points, task + 1, run->step->task_count);
    size_t stride = round_up(epilogue->columns, run->kernels->lanes);
    register_epilogue fused = register_epilogue_of(run, epilogue->columns == stride);
    if (plan->is_long || !kernel_covers_epilogue(&fused, stride)) {
        slide_through_scratch(run, point, end, stride, scratch);
        return;
    }
    while (point < end) {
        window_run windows = windows_from(run, point, end - point, stride);
        windows.bias = fused.extras.addend_count ? fused.extras.addends[0].first : NULL;
        windows.clamp = fused.extras.clamp;
        windows.result = fused.result + point * stride;
        run->kernels->slide(&windows);
        point += windows.points;
    }
}

static step *window_step(builder *b, const char *kernel, window_plan plan, place image) {
    const conv_shape *conv = &plan.conv;
    size_t stride = round_up(conv->in_channels, b->kernels->lanes);
    size_t points = conv->samples * conv->out_size[0] * conv->out_size[1];
    size_t tasks = task_count_for(b, points, (conv->taps[0] * conv->taps[1] + 8) * stride / b->kernels->lanes);
    plan.run_points = larger(RUN_FLOATS / stride, 8);
    plan.is_long = plan.kind != WINDOW_MAX && conv->taps[0] * conv->taps[1] > (size_t)2 * SUM_BLOCK;
    step *made = step_new(b, kernel, run_windows, tasks, &plan, sizeof plan);
    made->scratch_floats = plan.run_points * stride * (plan.is_long ? 3 : 1);
    made->inputs[0] = image;
    return made;
}

place pack_depthwise_filters(builder *b, step *user, const conv_shape *conv, const miai_node *filters) {
    size_t taps = conv->taps[0] * conv->taps[1];
    size_t width = round_up(conv->in_channels, b->kernels->lanes);
    gemm_plan packing = {.conv = *conv, .groups = conv->groups};
    packing.right =
        (panels){.k_size = taps, .columns = conv->in_channels, .padded_columns = width, .count = 1, .width = width};
    right_side right = {
        filters, value_packed(b, filters, ROW_MAJOR), 0, {NULL, (ptrdiff_t)taps, 1, 1, 0}, MIAI_OP_CONV};
    return pack_right(b, user, &packing, &right);
}

step *long_depthwise_step(builder *b, const conv_shape *conv, cpu_knobs knobs, place image, const miai_node *node) {
    (void)knobs;
    step *made = window_step(b, "conv_depthwise", (window_plan){.conv = *conv, .kind = WINDOW_WEIGHTED}, image);
    made->inputs[1] = pack_depthwise_filters(b, made, conv, node->inputs[1]);
    return made;
}

step *pool_step(builder *b, const conv_shape *window, cpu_knobs knobs, place image, const miai_node *node) {
    (void)knobs;
    window_plan plan = {.conv = *window, .kind = node->op == MIAI_OP_MAX_POOL ? WINDOW_MAX : WINDOW_SUM};
    plan.counts_padding = node->attrs->count_include_pad != 0;
    for (int side = 0; side < 2; side++) {
        plan.padded_end[side] =
            plan.conv.pads[side] + plan.conv.in_size[side] + (size_t)node->attrs->pads.items[2 + side];
    }
    return window_step(b, "pool", plan, image);
}
