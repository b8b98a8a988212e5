#include "cpu/simd/direct/band.h"

#include <stdlib.h>

#define LINE_BAND_FLOATS 4096   /* for filters of one row: stays in L1 */
#define BAND_FLOATS 49152       /* for higher filters, whose bands overlap: stays in L2 */
#define LARGEST_BAND (1U << 18) /* floats */
#define LINES_FOR_EACH_SHARED 8 /* of a task, for each line that it shares with the next */

/* The inputs that `count` windows cover along one axis. */
static size_t covered(const conv_shape *conv, int side, size_t count) {
    return (count - 1) * conv->strides[side] + (conv->taps[side] - 1) * conv->dilations[side] + 1;
}

bool can_read_in_place(const image_conv *conv) {
    const conv_shape *shape = &conv->shape;
    for (int side = 0; side < 2; side++) {
        if (shape->pads[side] > 0 || covered(shape, side, shape->out_size[side]) > shape->in_size[side]) {
            return false;
        }
    }
    size_t reach = covered(shape, 0, 1) * (size_t)llabs(conv->strides.line) +
                   covered(shape, 1, 1) * (size_t)llabs(conv->strides.point) +
                   shape->in_channels * (size_t)llabs(conv->strides.channel);
    return reach <= INT32_MAX;
}

static size_t phase_columns(const band_plan *band, size_t width) {
    return divide_up(covered(&band->conv.shape, 1, round_up(width, band->width_unit)), band->phases);
}

static void lay_out_band(band_plan *band, const block_plan *blocks) {
    const conv_shape *conv = &band->conv.shape;
    size_t lines = covered(conv, 0, blocks->most_lines);
    size_t columns = phase_columns(band, blocks->most_width);
    band->floats = SIZE_MAX;
    if (lines > LARGEST_BAND || columns > LARGEST_BAND / band->phases || conv->in_channels > LARGEST_BAND) {
        return;
    }
    if (band->kind == BAND_INTERLEAVED) {
        size_t line = odd_cache_lines(columns * conv->in_channels);
        band->strides = (image_strides){0, 1, (ptrdiff_t)line, (ptrdiff_t)conv->in_channels};
        band->floats = lines * line;
        return;
    }
    band->phase_stride = round_up(columns, MIAI_ALIGNMENT / sizeof(float));
    size_t line = band->phases * band->phase_stride;
    band->strides = (image_strides){0, (ptrdiff_t)odd_cache_lines(lines * line), (ptrdiff_t)line, 1};
    band->floats = conv->in_channels * (size_t)band->strides.channel;
}

bool plan_band(band_plan *band, band_kind kind, const image_conv *conv, size_t width_unit, block_plan *blocks) {
    *band = (band_plan){kind, *conv, conv->strides, kind == BAND_PHASED ? conv->shape.strides[1] : 1, 0, width_unit, 0};
    if (kind == BAND_IN_PLACE) {
        return true;
    }
    size_t wanted = conv->shape.taps[0] > 1
                        ? BAND_FLOATS
                        : LINE_BAND_FLOATS + 4 * covered(&conv->shape, 1, 1) * conv->shape.in_channels;
    do {
        lay_out_band(band, blocks);
    } while (band->floats > smaller(wanted, BAND_FLOATS) && shrink_blocks(blocks));
    return band->floats <= LARGEST_BAND;
}

size_t limit_band_tasks(const builder *b, const band_plan *band, size_t tasks) {
    const conv_shape *conv = &band->conv.shape;
    size_t window_lines = covered(conv, 0, 1);
    if (band->kind == BAND_IN_PLACE || window_lines <= conv->strides[0]) {
        return tasks;
    }
    size_t shared = window_lines - conv->strides[0];
    size_t most = conv->samples * conv->in_size[0] / (LINES_FOR_EACH_SHARED * shared);
    return smaller(tasks, b->threads * larger(most / b->threads, 2));
}

void list_window_offsets(const band_plan *band, bool channels_last, int32_t *offsets) {
    const conv_shape *conv = &band->conv.shape;
    size_t channels = conv->in_channels / conv->groups;
    size_t taps = conv->taps[0] * conv->taps[1];
    for (size_t tap = 0; tap < taps; tap++) {
        size_t x = tap % conv->taps[1] * conv->dilations[1];
        ptrdiff_t offset = (ptrdiff_t)(tap / conv->taps[1] * conv->dilations[0]) * band->strides.line +
                           (ptrdiff_t)(x / band->phases) * band->strides.point +
                           (ptrdiff_t)(x % band->phases * band->phase_stride);
        for (size_t c = 0; c < channels; c++, offset += band->strides.channel) {
            offsets[channels_last ? tap * channels + c : c * taps + tap] = (int32_t)offset;
        }
    }
}

/* Copies a matrix with any strides to one with contiguous rows. */
static void copy_matrix(const kernels *with, strided_rows from, ptrdiff_t column_stride, size_t rows, size_t columns,
                        float *to, size_t to_stride) {
    const size_t few = 4;
    if (column_stride == 1 && from.stride == (ptrdiff_t)columns && to_stride == columns) {
        with->copy_rows(from, 1, rows * columns, to, 0);
    } else if (column_stride == 1 && columns >= few) {
        with->copy_rows(from, rows, columns, to, to_stride);
    } else if (from.stride == 1 && smaller(rows, columns) >= few) {
        with->transpose((strided_rows){from.first, column_stride}, columns, rows, to, to_stride);
    } else {
        for (size_t row = 0; row < rows; row++) {
            for (size_t i = 0; i < columns; i++) {
                to[row * to_stride + i] = row_of(from, row)[(ptrdiff_t)i * column_stride];
            }
        }
    }
}

/* Columns of a band that are `phases` apart in the image. Those from `first` up to `end` are not padding. */
typedef struct column_range {
    size_t count, first, end;
    ptrdiff_t offset; /* of column `first` in a line of the image */
} column_range;

static column_range columns_of_phase(const band_plan *band, const image_block *block, size_t phase) {
    const conv_shape *conv = &band->conv.shape;
    size_t start = block->x * conv->strides[1] + phase;
    column_range range = {.count = phase_columns(band, block->width)};
    range.first = smaller(divide_up(larger(conv->pads[1], start) - start, band->phases), range.count);
    range.end = smaller(divide_up(larger(conv->pads[1] + conv->in_size[1], start) - start, band->phases), range.count);
    range.offset = (ptrdiff_t)(start + range.first * band->phases - conv->pads[1]) * band->conv.strides.point;
    return range;
}

static void clear_columns(const band_plan *band, const kernels *with, size_t first, size_t end, float *line) {
    size_t channels = band->conv.shape.in_channels;
    if (first < end && band->kind == BAND_INTERLEAVED) {
        with->copy_rows((strided_rows){0}, 1, (end - first) * channels, line + first * channels, 0);
    } else if (first < end) {
        with->copy_rows((strided_rows){0}, channels, end - first, line + first, (size_t)band->strides.channel);
    }
}

static void copy_columns(const band_plan *band, const band_source *source, const float *from, size_t count, float *to) {
    size_t channels = band->conv.shape.in_channels;
    const image_strides *strides = &band->conv.strides;
    if (source->factors) {
        source->direct->scale_columns((strided_rows){from, strides->point}, count, channels, source->factors, to);
    } else if (band->kind == BAND_INTERLEAVED) {
        copy_matrix(source->kernels, (strided_rows){from, strides->point}, strides->channel, count, channels, to,
                    channels);
    } else {
        copy_matrix(source->kernels, (strided_rows){from, strides->channel}, strides->point * (ptrdiff_t)band->phases,
                    channels, count, to, (size_t)band->strides.channel);
    }
}

static void fill_band(const band_plan *band, const band_source *source, const image_block *block, float *scratch) {
    const conv_shape *conv = &band->conv.shape;
    size_t lines = covered(conv, 0, block->lines);
    for (size_t phase = 0; phase < band->phases; phase++) {
        column_range range = columns_of_phase(band, block, phase);
        for (size_t i = 0; i < lines; i++) {
            size_t y = block->y * conv->strides[0] + i - conv->pads[0];
            float *line = scratch + i * (size_t)band->strides.line + phase * band->phase_stride;
            if (y >= conv->in_size[0] || range.first == range.end) {
                clear_columns(band, source->kernels, 0, range.count, line);
                continue;
            }
            clear_columns(band, source->kernels, 0, range.first, line);
            copy_columns(band, source, source->image + ((ptrdiff_t)y * band->conv.strides.line + range.offset),
                         range.end - range.first, line + range.first * (size_t)band->strides.point);
            clear_columns(band, source->kernels, range.end, range.count, line);
        }
    }
}

window_grid band_windows(const band_plan *band, const band_source *source, const image_block *block, float *scratch) {
    const conv_shape *conv = &band->conv.shape;
    size_t channels = conv->in_channels / conv->groups;
    window_grid grid = {.first = scratch, .lines = block->lines, .width = block->width};
    grid.line_stride = (ptrdiff_t)conv->strides[0] * band->strides.line;
    grid.point_stride = (ptrdiff_t)(conv->strides[1] / band->phases) * band->strides.point;
    grid.group_stride = (ptrdiff_t)channels * band->strides.channel;
    grid.k_size = channels * conv->taps[0] * conv->taps[1];
    if (band->kind == BAND_IN_PLACE) {
        grid.first = source->image + ((ptrdiff_t)block->y * grid.line_stride + (ptrdiff_t)block->x * grid.point_stride);
    } else {
        fill_band(band, source, block, scratch);
    }
    return grid;
}
