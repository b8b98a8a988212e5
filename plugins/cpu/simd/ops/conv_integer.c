/* ConvInteger on NHWC images: a GEMM for each group, by im2col, or a depthwise kernel. */
#include "cpu/simd/copy.h"
#include "cpu/simd/ops/integer_gemm.h"
#include "cpu/simd/ops/ops.h"

/* ---- As a GEMM ---- */

static const uint8_t *read_pixel(const job *run, size_t group, size_t point, uint8_t *spare) {
    (void)spare;
    const integer_gemm *plan = run->plan;
    return (const uint8_t *)run->inputs[INPUT_LEFT] + point * plan->conv.in_channels + group * plan->k_size;
}

/* Padding is the zero point. */
static const uint8_t *read_window(const job *run, size_t group, size_t point, uint8_t *spare) {
    const conv_shape *conv = &((const integer_gemm *)run->plan)->conv;
    const uint8_t *image = run->inputs[INPUT_LEFT];
    uint8_t zero = *(const uint8_t *)run->inputs[INPUT_LEFT_ZERO];
    size_t channels = conv->in_channels / conv->groups;
    bool is_dense = conv->groups == 1 && conv->dilations[1] == 1;
    window_origin at = conv_window(conv, point);
    uint8_t *to = spare;
    for (size_t down = 0; down < conv->taps[0]; down++) {
        size_t y = at.y + down * conv->dilations[0];
        for (size_t across = 0, taps = 0; across < conv->taps[1]; across += taps, to += taps * channels) {
            size_t x = at.x + across * conv->dilations[1];
            bool inside = y < conv->in_size[0] && x < conv->in_size[1];
            taps = inside && is_dense ? smaller(conv->taps[1] - across, conv->in_size[1] - x) : 1;
            if (inside) {
                memcpy(to, image + conv_point(conv, at.sample, y, x) * conv->in_channels + group * channels,
                       taps * channels);
            } else {
                memset(to, zero, channels);
            }
        }
    }
    return spare;
}

static void plan_as_gemm(builder *b, const miai_node *node, const conv_shape *conv) {
    size_t taps = conv->taps[0] * conv->taps[1];
    int8_matrices right = {.node = node->inputs[1],
                           .stack = value_packed(b, node->inputs[1], ROW_MAJOR),
                           .batch_axes = 1,
                           .k_size = conv->in_channels / conv->groups * taps,
                           .columns = conv->out_channels / conv->groups,
                           .taps = taps,
                           .k_stride = (ptrdiff_t)taps,
                           .tap_stride = 1};
    right.column_stride = (ptrdiff_t)right.k_size;
    right.stack.shape[0] = conv->groups;
    right.stack.strides[0] = (int64_t)(right.columns * right.k_size);

    view zeros = view_broadcast(value_view(b, node->inputs[3]), 1, node->shape + 1);
    bool is_pointwise = conv_is_pointwise(conv);
    integer_gemm plan = {
        .matrices = conv->groups,
        .rows = conv->samples * conv->out_size[0] * conv->out_size[1],
        .read_row = is_pointwise ? read_pixel : read_window,
        .left = value_packed(b, node->inputs[0], NHWC),
        .conv = *conv,
        .left_zero = value_view(b, node->inputs[2]),
        .right_zero = {zeros.at,
                       1,
                       2,
                       {conv->groups, right.columns},
                       {zeros.strides[0] * (int64_t)right.columns, zeros.strides[0]}},
        .right_of = {.rank = 1, .shape = {conv->groups}, .strides = {1}},
        .result_matrix_stride = right.columns,
        .result_row_stride = conv->out_channels,
    };
    integer_gemm_emit(b, node, is_pointwise ? "conv_1x1_i8" : "conv_im2col_i8", plan, &right, NHWC);
}

/* ---- Depthwise ---- */

typedef struct depthwise_plan {
    const int8_kernels *with;
    conv_shape conv;
    miai_dtype image_type, filter_type;
    ptrdiff_t zero_stride;
} depthwise_plan;

/* Writes them tap by tap. */
static void centre_filters(const job *run, int32_t *weights) {
    const depthwise_plan *plan = run->plan;
    const uint8_t *filters = run->inputs[INPUT_RIGHT];
    const uint8_t *zeros = run->inputs[INPUT_RIGHT_ZERO];
    size_t taps = plan->conv.taps[0] * plan->conv.taps[1];
    for (size_t channel = 0; channel < plan->conv.groups; channel++) {
        int32_t zero = int8_as_signed(zeros[(ptrdiff_t)channel * plan->zero_stride], plan->filter_type);
        for (size_t tap = 0; tap < taps; tap++) {
            weights[tap * plan->conv.groups + channel] = int8_as_signed(*filters++, plan->filter_type) - zero;
        }
    }
}

static size_t list_taps(const job *run, size_t point, const int32_t *weights, int8_tap *taps) {
    const conv_shape *conv = &((const depthwise_plan *)run->plan)->conv;
    const uint8_t *image = run->inputs[INPUT_LEFT];
    window_origin at = conv_window(conv, point);
    size_t count = 0;
    for (size_t down = 0; down < conv->taps[0]; down++) {
        size_t y = at.y + down * conv->dilations[0];
        for (size_t across = 0; across < conv->taps[1]; across++, weights += conv->groups) {
            size_t x = at.x + across * conv->dilations[1];
            if (y < conv->in_size[0] && x < conv->in_size[1]) {
                taps[count++] = (int8_tap){image + conv_point(conv, at.sample, y, x) * conv->groups, weights};
            }
        }
    }
    return count;
}

static void run_depthwise(const job *run, size_t task, void *scratch) {
    const depthwise_plan *plan = run->plan;
    const conv_shape *conv = &plan->conv;
    int8_tap *taps = scratch;
    int32_t *weights = (int32_t *)(taps + conv->taps[0] * conv->taps[1]);
    centre_filters(run, weights);
    int8_window window = {.taps = taps, .channels = conv->groups, .flip = int8_flip(plan->image_type, MIAI_U8)};
    window.zero = *(const uint8_t *)run->inputs[INPUT_LEFT_ZERO] ^ window.flip;
    size_t points = conv->samples * conv->out_size[0] * conv->out_size[1];
    size_t end = part_start(points, task + 1, run->step->task_count);
    for (size_t point = part_start(points, task, run->step->task_count); point < end; point++) {
        window.tap_count = list_taps(run, point, weights, taps);
        window.result = (uint32_t *)run->output + point * conv->groups;
        plan->with->depthwise(&window);
    }
}

static void plan_depthwise(builder *b, const miai_node *node, const conv_shape *conv) {
    const size_t least_points = 64; /* of a task, which first prepares all the filters */
    view zeros = view_broadcast(value_view(b, node->inputs[3]), 1, node->shape + 1);
    depthwise_plan plan = {b->device->int8, *conv, node->inputs[0]->dtype, node->inputs[1]->dtype, zeros.strides[0]};
    size_t taps = conv->taps[0] * conv->taps[1];
    size_t points = conv->samples * conv->out_size[0] * conv->out_size[1];
    size_t cycles = least_points * taps * (conv->groups / plan.with->lanes + 2);
    size_t tasks = task_count_for(b, divide_up(points, least_points), cycles);
    step *made = step_new(b, "depthwise_i8", run_depthwise, tasks, &plan, sizeof plan);
    made->inputs[INPUT_LEFT] = value_packed(b, node->inputs[0], NHWC).at;
    made->inputs[INPUT_RIGHT] = value_packed(b, node->inputs[1], ROW_MAJOR).at;
    made->inputs[INPUT_LEFT_ZERO] = value_view(b, node->inputs[2]).at;
    made->inputs[INPUT_RIGHT_ZERO] = zeros.at;
    made->scratch_floats = taps * (sizeof(int8_tap) / sizeof(float) + conv->groups);
    step_emit_node(b, made, node, NHWC);
}

void plan_conv_integer(builder *b, const miai_node *node) {
    conv_shape conv = conv_shape_of(node);
    if (conv_is_depthwise(&conv)) {
        plan_depthwise(b, node, &conv);
    } else {
        plan_as_gemm(b, node, &conv);
    }
}
