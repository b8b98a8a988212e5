/* Conv and pools: chooses between the direct kernels, Winograd and GEMM, and implements the GEMM method with im2col. */
#include "cpu/simd/copy.h"
#include "cpu/simd/direct/steps.h"
#include "cpu/simd/fusion.h"
#include "cpu/simd/ops/gemm.h"
#include "cpu/simd/ops/ops.h"
#include "cpu/simd/ops/window.h"
#include "cpu/simd/ops/winograd.h"
#include "cpu/simd/ops/winograd_line.h"

#include <math.h>

#define MOST_DIRECT_WEIGHTS ((size_t)1 << 18) /* about what L2 holds */
#define WEIGHTS_FOR_EACH_POINT 1536           /* with more, fetching them takes too long */
#define MOST_POINTWISE_WEIGHTS 65536          /* a GEMM needs no im2col here, and prefetches its epilogue's operands */
#define LEAST_DIRECT_POINTS 16                /* in a sample */
#define LEAST_PAIRED_WEIGHTS 16384            /* from which a paired GEMM is faster */
#define LEAST_PAIRED_CHANNELS 64              /* likewise, or twice as many adjacent floats: im2col of fewer is slow */
#define LEAST_SPARSE 64                       /* columns and K, from which the GEMM skips zeros */

/* Copies floats `from` to `to` - 1 of one filter row's input, for `points` windows. `line` is NULL in the padding. */
static void im2col_line(const job *run, const float *line, size_t x, size_t channels, size_t points, size_t from,
                        size_t to, float *rows) {
    const gemm_plan *plan = run->plan;
    const conv_shape *conv = &plan->conv;
    bool dense = conv->groups == 1 && conv->dilations[1] == 1;
    size_t tap = from < channels ? 0 : from / channels;
    while (from < to) {
        size_t column = x + tap * conv->dilations[1];
        bool inside = line && column < conv->in_size[1];
        size_t taps = inside && dense ? smaller(conv->taps[1] - tap, conv->in_size[1] - column) : 1;
        size_t length = smaller((tap + taps) * channels, to) - from;
        strided_rows source = {inside ? line + column * conv->in_channels + (from - tap * channels) : NULL,
                               (ptrdiff_t)(conv->strides[1] * conv->in_channels)};
        run->kernels->copy_rows(source, points, length, rows, plan->copy_stride);
        rows += length;
        from += length;
        tap += taps;
    }
}

static void im2col(const job *run, const left_part *part, float *rows) {
    const gemm_plan *plan = run->plan;
    const conv_shape *conv = &plan->conv;
    size_t channels = conv->in_channels / conv->groups;
    size_t line_floats = conv->taps[1] * channels;
    size_t end = part->k + part->k_count;
    const float *image = (const float *)run->inputs[0] + part->group * channels;
    for (size_t done = 0, points = 0; done < part->rows && part->k_count > 0; done += points) {
        window_origin at = conv_window(conv, part->row + done);
        points = smaller(at.alike, part->rows - done);
        for (size_t tap = part->k / line_floats; tap * line_floats < end; tap++) {
            size_t y = at.y + tap * conv->dilations[0];
            size_t start = tap * line_floats;
            size_t from = larger(start, part->k);
            const float *line =
                y < conv->in_size[0] ? image + conv_point(conv, at.sample, y, 0) * conv->in_channels : NULL;
            im2col_line(run, line, at.x, channels, points, from - start, smaller(line_floats, end - start),
                        rows + done * plan->copy_stride + from - part->k);
        }
    }
}

/*
 * Guesses how sparse the input is. A graph input with more channels than a picture, under a filter of stride 1, is
 * taken for a board game's feature planes, which are mostly zero.
 */
static zero_share expected_zeros(const conv_shape *conv, const miai_node *image) {
    const size_t picture_channels = 4;
    bool slides = conv->taps[0] * conv->taps[1] > 1 && conv->strides[0] * conv->strides[1] == 1;
    if (image->op == MIAI_OP_INPUT && conv->in_channels > picture_channels && slides) {
        return ZEROS_MOST;
    }
    return image->op == MIAI_OP_RELU ? ZEROS_MANY : ZEROS_FEW;
}

static step *conv_gemm_step(builder *b, const conv_shape *conv, cpu_knobs knobs, place image, const miai_node *node) {
    const miai_node *filters = node->inputs[1];
    size_t taps = conv->taps[0] * conv->taps[1];
    size_t k_size = conv->in_channels / conv->groups * taps;
    size_t columns = conv->out_channels / conv->groups;
    gemm_plan plan = {.segments = 1, .row_stride = conv->in_channels, .conv = *conv, .groups = conv->groups};
    plan.segment_rows = conv->samples * conv->out_size[0] * conv->out_size[1];
    plan.knobs = knobs;
    plan.zeros = expected_zeros(conv, node->inputs[0]);
    plan.im2col = conv_is_pointwise(conv) ? NULL : im2col;
    plan.right = panels_of(b->kernels, k_size, columns);
    right_side right = {
        filters, value_packed(b, filters, ROW_MAJOR), 1, {NULL, (ptrdiff_t)k_size, (ptrdiff_t)taps, taps, 1}, node->op};
    right.source.shape[0] = conv->groups;
    right.source.strides[0] = (ptrdiff_t)(columns * k_size);
    return gemm_step(b, node, plan.im2col ? "conv_im2col" : "conv_1x1", plan, image, &right);
}

/* A GEMM streams large weights better, can take several small images at once, and has cheaper kinds of products. */
static bool prefers_gemm(const builder *b, const conv_shape *conv, const miai_node *node) {
    size_t k_size = conv->in_channels / conv->groups * conv->taps[0] * conv->taps[1];
    size_t columns = conv->out_channels / conv->groups;
    panels right = panels_of(b->kernels, k_size, columns);
    bool is_sparse = b->kernels->drop_zeros && smaller(k_size, columns) >= LEAST_SPARSE &&
                     expected_zeros(conv, node->inputs[0]) != ZEROS_FEW;
    size_t channels = conv->in_channels / conv->groups;
    size_t adjacent = conv->groups == 1 && conv->dilations[1] == 1 ? conv->taps[1] * channels : channels;
    bool is_paired = may_pair(b, node, &right) && k_size * columns >= LEAST_PAIRED_WEIGHTS &&
                     larger(channels, adjacent / 2) >= LEAST_PAIRED_CHANNELS;
    size_t points = conv->out_size[0] * conv->out_size[1];
    size_t most_weights = smaller(points * WEIGHTS_FOR_EACH_POINT,
                                  conv_is_pointwise(conv) ? MOST_POINTWISE_WEIGHTS : MOST_DIRECT_WEIGHTS);
    return !node->inputs[1]->data || is_paired || k_size * conv->out_channels > most_weights ||
           points < LEAST_DIRECT_POINTS || is_sparse || int16_beats_direct_conv(b, node, &right);
}

typedef step *(*nhwc_method)(builder *b, const conv_shape *conv, cpu_knobs knobs, place image, const miai_node *node);

static step *open_nhwc(builder *b, nhwc_method method, const conv_shape *conv, cpu_knobs knobs, const miai_node *node) {
    step *made = method(b, conv, knobs, value_packed(b, node->inputs[0], NHWC).at, node);
    step_open(b, made, node, (frame){NHWC, 1, 3});
    return made;
}

/* A reproducible session takes the tile that the definition gives, and any other the one that suits its batch. */
static cpu_knobs choose_conv_knobs(const builder *b, const conv_shape *conv, const conv_shape *line,
                                   const miai_node *node) {
    bool is_defined = b->device->host->reproducible;
    bool may_tile = is_defined ? miai_winograd_tile(node) != 0 : node->inputs[1]->data != NULL;
    if (may_tile && winograd_line_applies(line)) {
        return choose_winograd_line_knobs(b, node, is_defined ? LINE_TILE : winograd_line_default_tile(b, line));
    }
    if (may_tile && winograd_applies(conv)) {
        return choose_winograd_knobs(b, node,
                                     is_defined ? (size_t)miai_winograd_tile(node) : winograd_default_tile(b, conv));
    }
    return choose_gemm_knobs(b, node);
}

static step *open_wide_conv(builder *b, const conv_shape *conv, const miai_node *node) {
    conv_shape line = *conv;
    conv_lay_flat(&line);
    cpu_knobs knobs = choose_conv_knobs(b, conv, &line, node);
    if (knobs.winograd_tile) {
        bool is_line = winograd_line_applies(&line);
        return open_nhwc(b, is_line ? winograd_line_step : winograd_step, is_line ? &line : conv, knobs, node);
    }
    step *made = prefers_gemm(b, conv, node) ? NULL : open_dense_conv(b, conv, knobs, node);
    return made ? made : open_nhwc(b, conv_gemm_step, conv, knobs, node);
}

/* The depthwise kernels sum in one chain, and skip the padding, where zero times an infinite weight should be NaN. */
static bool is_one_finite_chain(const builder *b, const conv_shape *conv, const miai_node *filters) {
    return conv->taps[0] * conv->taps[1] <= SUM_BLOCK && filters->data &&
           isfinite(b->kernels->reduce_row(REDUCE_SUM, filters->data, miai_node_count(filters)));
}

static step *open_conv(builder *b, const conv_shape *conv, const miai_node *node) {
    bool is_defined = b->device->host->reproducible;
    if (!conv_is_depthwise(conv) || (is_defined && !is_one_finite_chain(b, conv, node->inputs[1]))) {
        step *made = is_defined && miai_winograd_tile(node) ? NULL : open_planar_conv(b, conv, node);
        return made ? made : open_wide_conv(b, conv, node);
    }
    step *made = open_depthwise_conv(b, conv, node);
    return made ? made : open_nhwc(b, long_depthwise_step, conv, (cpu_knobs){0}, node);
}

void plan_conv(builder *b, const miai_node *node) {
    conv_shape conv = conv_shape_of(node);
    step *made = open_conv(b, &conv, node);
    if (node->input_count > 2) {
        view bias = value_view(b, node->inputs[2]);
        bias.rank = 3;
        bias.shape[1] = bias.shape[2] = 1;
        step_add_operand(b, made, node, STAGE_ADD, bias);
    }
}

void plan_pool(builder *b, const miai_node *node) {
    conv_shape window = conv_shape_of(node);
    if (node->op != MIAI_OP_MAX_POOL || !open_max_pool(b, &window, node)) {
        open_nhwc(b, pool_step, &window, (cpu_knobs){0}, node);
    }
}
