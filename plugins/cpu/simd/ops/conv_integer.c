/*
 * ConvInteger on NHWC images: chooses between depthwise, Winograd and a GEMM for each group.
 *
 * The GEMM needs no im2col. A block packs the band of the image under its windows, with the padding, and each line of a
 * window is a run of K inside that band.
 */
#include "cpu/simd/copy.h"
#include "cpu/simd/ops/integer_gemm.h"
#include "cpu/simd/ops/ops.h"
#include "cpu/simd/ops/window_integer.h"
#include "cpu/simd/ops/winograd_integer.h"

/* Whether neighbouring windows share their pixels in a band. If not, the band has each window's taps in turn. */
static bool shares_pixels(const conv_shape *conv, int side) {
    return conv->dilations[side] == 1 && conv->strides[side] <= conv->taps[side];
}

/* Pixels of a band from one window to the next. */
static size_t window_step(const conv_shape *conv, int side) {
    return shares_pixels(conv, side) ? conv->strides[side] : conv->taps[side];
}

static size_t band_size(const conv_shape *conv, int side, size_t windows) {
    return (windows - 1) * window_step(conv, side) + conv->taps[side];
}

static size_t pixel_bytes(const integer_gemm *plan) {
    return plan->conv.in_channels / plan->conv.groups * (sizeof(uint32_t) / plan->with->word_elements);
}

static size_t band_bytes(const integer_gemm *plan, size_t lines, size_t width) {
    return band_size(&plan->conv, 0, lines) * band_size(&plan->conv, 1, width) * pixel_bytes(plan);
}

static void pack_padding(const job *run, size_t pixels, uint8_t *to, size_t to_stride) {
    const integer_gemm *plan = run->plan;
    uint8_t zero = *(const uint8_t *)run->inputs[INPUT_LEFT_ZERO] ^ int8_flip(plan->left_type, plan->with->left_type);
    uint16_t pair = plan->with->word_elements == 2 ? zero : (uint16_t)(zero * 0x101);
    size_t bytes = pixel_bytes(plan);
    for (size_t pixel = 0; pixel < pixels; pixel++, to += to_stride) {
        memset(to, zero, bytes);
        for (size_t at = 0; pair != zero * 0x101 && at < bytes; at += sizeof pair) {
            memcpy(to + at, &pair, sizeof pair);
        }
    }
}

/* Packs `count` pixels that lie `spacing` apart. `x` counts from the start of the padding; `line` is NULL inside that.
 */
static void pack_pixels(const job *run, const uint8_t *line, size_t x, size_t spacing, size_t count, uint8_t *to,
                        size_t to_stride) {
    const integer_gemm *plan = run->plan;
    const conv_shape *conv = &plan->conv;
    size_t first = steps_before(x, spacing, conv->pads[1], count);
    size_t end = line ? steps_before(x, spacing, conv->pads[1] + conv->in_size[1], count) : first;
    pack_padding(run, first, to, to_stride);
    pack_padding(run, count - end, to + end * to_stride, to_stride);
    if (first < end) {
        int8_rows pixels = {line + (x + first * spacing - conv->pads[1]) * conv->in_channels,
                            (ptrdiff_t)(spacing * conv->in_channels), end - first, conv->in_channels / conv->groups,
                            int8_flip(plan->left_type, plan->with->left_type)};
        if (pixels.stride == (ptrdiff_t)pixels.elements && to_stride == pixel_bytes(plan)) {
            pixels.elements *= pixels.count;
            pixels.count = 1;
        }
        plan->with->pack_rows(&pixels, to + first * to_stride, to_stride);
    }
}

static void pack_line(const job *run, const row_block *block, size_t y, uint8_t *to) {
    const integer_gemm *plan = run->plan;
    const conv_shape *conv = &plan->conv;
    const uint8_t *image =
        (const uint8_t *)run->inputs[INPUT_LEFT] + block->matrix * (conv->in_channels / conv->groups);
    const uint8_t *line =
        y < conv->in_size[0] ? image + conv_point(conv, block->sample, y, 0) * conv->in_channels : NULL;
    size_t x = block->x * conv->strides[1];
    size_t bytes = pixel_bytes(plan);
    if (shares_pixels(conv, 1)) {
        pack_pixels(run, line, x, 1, band_size(conv, 1, block->width), to, bytes);
        return;
    }
    for (size_t tap = 0; tap < conv->taps[1]; tap++) {
        pack_pixels(run, line, x + tap * conv->dilations[1], conv->strides[1], block->width, to + tap * bytes,
                    conv->taps[1] * bytes);
    }
}

static size_t pack_band(const job *run, const row_block *block, uint8_t *to, size_t *row_offsets) {
    const integer_gemm *plan = run->plan;
    const conv_shape *conv = &plan->conv;
    const size_t line_bytes = band_size(conv, 1, block->width) * pixel_bytes(plan);
    for (size_t i = 0, lines = band_size(conv, 0, block->lines); i < lines; i++) {
        size_t down =
            shares_pixels(conv, 0) ? i : i / conv->taps[0] * conv->strides[0] + i % conv->taps[0] * conv->dilations[0];
        pack_line(run, block, block->line * conv->strides[0] + down - conv->pads[0], to + i * line_bytes);
    }
    const size_t steps[2] = {window_step(conv, 0) * line_bytes, window_step(conv, 1) * pixel_bytes(plan)};
    const row_block windows = *block; /* a copy, which the stores cannot alias */
    for (size_t line = 0; line < windows.lines; line++) {
        for (size_t x = 0; x < windows.width; x++) {
            *row_offsets++ = line * steps[0] + x * steps[1];
        }
    }
    return line_bytes;
}

static const row_packer band_rows = {band_bytes, pack_band};

static int8_matrices filter_matrices(builder *b, const miai_node *filters, const conv_shape *conv) {
    size_t taps = conv->taps[0] * conv->taps[1];
    size_t channels = conv->in_channels / conv->groups;
    int8_matrices right = {filters,
                           value_packed(b, filters, ROW_MAJOR),
                           1,
                           {.count = conv->out_channels / conv->groups,
                            .runs = conv->taps[0],
                            .taps = conv->taps[1],
                            .channels = channels,
                            .column_stride = (ptrdiff_t)(channels * taps),
                            .run_stride = (ptrdiff_t)conv->taps[1],
                            .tap_stride = 1,
                            .channel_stride = (ptrdiff_t)taps}};
    right.stack.shape[0] = conv->groups;
    right.stack.strides[0] = (int64_t)(right.columns.count * channels * taps);
    return right;
}

static step *conv_gemm_step(builder *b, const miai_node *node, const conv_shape *conv, place image) {
    int8_matrices right = filter_matrices(b, node->inputs[1], conv);
    size_t columns = right.columns.count;
    view zeros = view_broadcast(value_view(b, node->inputs[3]), 1, node->shape + 1);
    integer_gemm plan = {
        .matrices = conv->groups,
        .samples = conv->samples,
        .lines = conv->out_size[0],
        .width = conv->out_size[1],
        .packer = &band_rows,
        .left = {image, 1, 3, {conv->groups}, {(int64_t)right.columns.channels, (int64_t)conv->in_channels, 1}},
        .conv = *conv,
        .left_zero = value_view(b, node->inputs[2]),
        .right_zero =
            {zeros.at, 1, 2, {conv->groups, columns}, {zeros.strides[0] * (int64_t)columns, zeros.strides[0]}},
        .right_of = {.rank = 1, .shape = {conv->groups}, .strides = {1}},
        .are_groups = true,
    };
    if (!conv_is_pointwise(conv)) {
        return integer_gemm_step(b, node, "conv_direct_i8", plan, &right);
    }
    plan.width *= plan.samples * plan.lines;
    plan.samples = plan.lines = 1;
    plan.packer = &matrix_rows;
    return integer_gemm_step(b, node, "conv_1x1_i8", plan, &right);
}

void plan_conv_integer(builder *b, const miai_node *node) {
    conv_shape conv = conv_shape_of(node);
    place image = value_packed(b, node->inputs[0], NHWC).at;
    step *made = conv_is_depthwise(&conv) ? depthwise_integer_step(b, node, &conv, image)
                                          : winograd_integer_step(b, node, &conv, image);
    step_open(b, made ? made : conv_gemm_step(b, node, &conv, image), node, (frame){NHWC, 1, 3});
}
