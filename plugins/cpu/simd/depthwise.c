/* Convolution in which each channel has one filter of its own. Its vectors run across channels, not along a product. */
#include "cpu/simd/conv.h"

#define RUN_POINTS 8 /* finished together */

static void convolve_point(const job *run, size_t point, float *sums) {
    const conv_shape *conv = run->plan;
    size_t channels = conv->in_channels;
    window_origin at = conv_window(conv, point);
    memset(sums, 0, round_up(channels, run->kernels->lanes) * sizeof *sums);
    for (size_t i = 0, y = at.y; i < conv->taps[0]; i++, y += conv->dilations[0]) {
        for (size_t j = 0, x = at.x; j < conv->taps[1] && y < conv->in_size[0]; j++, x += conv->dilations[1]) {
            if (x < conv->in_size[1]) {
                const float *from = (const float *)run->inputs[0] + conv_point(conv, at.sample, y, x) * channels;
                const float *weights = (const float *)run->inputs[1] + (i * conv->taps[1] + j) * channels;
                run->kernels->add_products(from, weights, channels, sums);
            }
        }
    }
}

static void run_depthwise(const job *run, size_t task, void *scratch) {
    const epilogue *finish = &run->step->finish;
    size_t total = finish->samples * finish->points;
    size_t end = share(total, task + 1, run->step->task_count);
    patch rows = {.values = scratch, .column_count = finish->columns};
    rows.stride = round_up(finish->columns, run->kernels->lanes);
    for (rows.point = share(total, task, run->step->task_count); rows.point < end; rows.point += RUN_POINTS) {
        rows.point_count = smaller(RUN_POINTS, end - rows.point);
        for (size_t i = 0; i < rows.point_count; i++) {
            convolve_point(run, rows.point + i, (float *)scratch + i * rows.stride);
        }
        job_finish_rows(run, rows);
    }
}

/* The filters are so few that each run puts them in order anew. */
step *depthwise_step(builder *b, const conv_shape *conv, place image, const miai_node *filters) {
    size_t points = conv->samples * conv->out_size[0] * conv->out_size[1];
    size_t tasks = task_count_for(b, points, conv->taps[0] * conv->taps[1] * (conv->in_channels / 8 + 16));
    step *made = step_new(b, "conv_depthwise", run_depthwise, tasks, conv, sizeof *conv);
    made->scratch_floats = RUN_POINTS * round_up(conv->in_channels, b->kernels->lanes);
    made->inputs[0] = image;
    made->inputs[1] = value_packed(b, filters, (layout){{2, 3, 1, 0}}).at;
    return made;
}
