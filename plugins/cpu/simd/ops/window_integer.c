#include "cpu/simd/ops/window_integer.h"

#include "cpu/simd/copy.h"
#include "cpu/simd/int8/pack.h"
#include "cpu/simd/ops/integer_step.h"

#define CHUNK_SUMS 4096   /* which stay in the first cache until the epilogue has passed */
#define CHUNK_COLUMNS 192 /* at most */

typedef struct window_plan {
    const int8_kernels *with;
    conv_shape conv;
    miai_dtype image_type, filter_type;
    ptrdiff_t zero_stride; /* of the filters' zero points */
    size_t tap_stride;     /* of the centred filters */
} window_plan;

static size_t count_points(const conv_shape *conv) {
    return conv->samples * conv->out_size[0] * conv->out_size[1];
}

/* Up to `limit` windows from `point` on. `first_tap` gets the number of the first tap that lies on the image. */
static int8_windows windows_from(const job *run, size_t point, size_t limit, size_t *first_tap) {
    const window_plan *plan = run->plan;
    const conv_shape *conv = &plan->conv;
    size_t channels = conv->in_channels;
    window_origin at = conv_window(conv, point);
    int8_windows windows = {
        .first = run->inputs[INPUT_LEFT],
        .points = smaller(at.alike, limit),
        .point_stride = conv->strides[1] * channels,
        .tap_strides = {conv->dilations[0] * conv->in_size[1] * channels, conv->dilations[1] * channels},
        .channels = channels,
        .flip = int8_flip(plan->image_type, MIAI_U8),
    };
    size_t origin[2] = {at.y, at.x};
    size_t skipped[2];
    for (int side = 0; side < 2; side++) {
        size_t start = origin[side] + conv->pads[side];
        size_t end = conv->pads[side] + conv->in_size[side];
        skipped[side] = steps_before(start, conv->dilations[side], conv->pads[side], conv->taps[side]);
        windows.taps[side] = steps_before(start, conv->dilations[side], end, conv->taps[side]) - skipped[side];
        origin[side] += skipped[side] * conv->dilations[side];
    }
    bool is_empty = windows.taps[0] == 0 || windows.taps[1] == 0;
    windows.taps[0] = is_empty ? 0 : windows.taps[0];
    windows.first += is_empty ? 0 : conv_point(conv, at.sample, origin[0], origin[1]) * channels;
    *first_tap = is_empty ? 0 : skipped[0] * conv->taps[1] + skipped[1];
    return windows;
}

/* ---- Depthwise convolution ---- */

/* Writes them tap by tap. */
static void centre_filters(const window_plan *plan, const uint8_t *filters, const uint8_t *zeros, int32_t *weights) {
    size_t taps = plan->conv.taps[0] * plan->conv.taps[1];
    memset(weights, 0, taps * plan->tap_stride * sizeof *weights);
    for (size_t channel = 0; channel < plan->conv.groups; channel++) {
        int32_t zero = int8_value_as(zeros[(ptrdiff_t)channel * plan->zero_stride], plan->filter_type, MIAI_I8);
        for (size_t tap = 0; tap < taps; tap++) {
            weights[tap * plan->tap_stride + channel] = int8_value_as(*filters++, plan->filter_type, MIAI_I8) - zero;
        }
    }
}

static void run_centring(const job *run, size_t task, void *scratch) {
    (void)task;
    (void)scratch;
    centre_filters(run->plan, run->inputs[0], run->inputs[1], run->output);
}

/* Constants are centred now, and `*weights` gets the reference. Anything else is centred by a step of its own. */
static place centred_filters(builder *b, const miai_node *node, window_plan *plan, packed_weights **weights) {
    const miai_node *filters = node->inputs[1];
    const miai_node *zero = node->inputs[3];
    view zeros = view_broadcast(value_view(b, zero), 1, node->shape + 1);
    size_t count = plan->conv.taps[0] * plan->conv.taps[1] * plan->tap_stride;
    plan->zero_stride = zeros.strides[0];
    if (filters->data && zero->data) {
        *weights = int8_acquire(b, int8_key(filters, INT8_DEPTHWISE_TAPS, zero->content_id), count * sizeof(int32_t));
        if (*weights && (*weights)->entry.references == 1) {
            centre_filters(plan, filters->data, zero->data, (void *)(*weights)->data);
        }
        return (place){PLACE_CONSTANT, 0, *weights ? (*weights)->data : NULL, 0};
    }
    step *made = step_new(b, "pack_i8", run_centring, 1, plan, sizeof *plan);
    made->inputs[0] = value_packed(b, filters, ROW_MAJOR).at;
    made->inputs[1] = zeros.at;
    made->output =
        view_in_workspace(b, (view){.element_size = sizeof(int32_t), .rank = 1, .shape = {count}}, ROW_MAJOR).at;
    step_emit(b, made);
    return made->output;
}

static void weigh_windows(const job *run, const int8_sums *sums) {
    const window_plan *plan = run->plan;
    for (size_t done = 0, tap = 0; done < sums->point_count;) {
        int8_windows windows = windows_from(run, sums->point + done, sums->point_count - done, &tap);
        windows.first += windows.taps[0] > 0 ? sums->column : 0;
        windows.channels = sums->column_count;
        windows.zero = *(const uint8_t *)run->inputs[INPUT_LEFT_ZERO] ^ windows.flip;
        windows.weights = (const int32_t *)run->inputs[INPUT_RIGHT] + tap * plan->tap_stride + sums->column;
        windows.weight_strides[0] = plan->conv.taps[1] * plan->tap_stride;
        windows.weight_strides[1] = plan->tap_stride;
        plan->with->depthwise(&windows, sums->first + done * sums->stride, sums->stride);
        done += windows.points;
    }
}

static void run_depthwise(const job *run, size_t task, void *scratch) {
    const window_plan *plan = run->plan;
    integer_epilogue epilogue = integer_epilogue_of(run, plan->with);
    size_t end = part_start(count_points(&plan->conv), task + 1, run->step->task_count);
    int8_sums sums = {.first = scratch, .stride = smaller(plan->tap_stride, CHUNK_COLUMNS)};
    size_t width = plan->conv.out_size[1];
    size_t most_points = CHUNK_SUMS / sums.stride;
    for (sums.point = part_start(count_points(&plan->conv), task, run->step->task_count); sums.point < end;) {
        size_t past_line = (sums.point + most_points) % width; /* a chunk that ends with a line has longer runs */
        sums.point_count = smaller(end - sums.point, most_points - (past_line < most_points ? past_line : 0));
        for (sums.column = 0; sums.column < plan->conv.groups; sums.column += CHUNK_COLUMNS) {
            sums.column_count = smaller(CHUNK_COLUMNS, plan->conv.groups - sums.column);
            weigh_windows(run, &sums);
            integer_epilogue_run(&epilogue, &sums);
        }
        sums.point += sums.point_count;
    }
}

step *depthwise_integer_step(builder *b, const miai_node *node, const conv_shape *conv, place image) {
    window_plan plan = {b->device->int8, *conv, node->inputs[0]->dtype, .filter_type = node->inputs[1]->dtype};
    plan.tap_stride = round_up(conv->groups, plan.with->lanes);
    packed_weights *weights = NULL;
    place filters = centred_filters(b, node, &plan, &weights);
    size_t cycles = (conv->taps[0] * conv->taps[1] + 8) * plan.tap_stride / plan.with->lanes;
    step *made =
        step_new(b, "depthwise_i8", run_depthwise, task_count_for(b, count_points(conv), cycles), &plan, sizeof plan);
    step_keep_weights(b, made, weights);
    made->inputs[INPUT_LEFT] = image;
    made->inputs[INPUT_RIGHT] = filters;
    made->inputs[INPUT_LEFT_ZERO] = value_view(b, node->inputs[2]).at;
    made->scratch_floats = CHUNK_SUMS;
    return made;
}

/* ---- MaxPool. An empty window gives the lowest byte, as the Cast of -inf does. ---- */

static void run_max_pool(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const window_plan *plan = run->plan;
    size_t end = part_start(count_points(&plan->conv), task + 1, run->step->task_count);
    for (size_t point = part_start(count_points(&plan->conv), task, run->step->task_count), tap; point < end;) {
        int8_windows windows = windows_from(run, point, end - point, &tap);
        plan->with->max_pool(&windows, (uint8_t *)run->output + point * windows.channels);
        point += windows.points;
    }
}

void emit_byte_max_pool(builder *b, const miai_node *bytes, const miai_node *result) {
    window_plan plan = {b->device->int8, conv_shape_of(result->inputs[0]), .image_type = bytes->dtype};
    size_t cycles = (plan.conv.taps[0] * plan.conv.taps[1] + 4) * divide_up(plan.conv.in_channels, 16);
    step *made =
        step_new(b, "pool_i8", run_max_pool, task_count_for(b, count_points(&plan.conv), cycles), &plan, sizeof plan);
    made->inputs[INPUT_LEFT] = value_packed(b, bytes, NHWC).at;
    step_emit_node(b, made, result, NHWC);
}
