#include "cpu/simd/ops/direct_tile.h"

#include <string.h>

#define CHUNK_K 288 /* the taps of 32 channels of a 3x3 filter */

static size_t panel_width(const kernels *with) {
    return with->tile.vectors * with->lanes;
}

size_t direct_tile_scratch(const kernels *with, size_t filter_count) {
    return (CHUNK_K + filter_count) * panel_width(with);
}

/* Column i of the panel gets the window of output `first` + i, with K in the same order as in the filters. */
static void im2col_panel(const kernels *with, const direct_tile *work, size_t first, size_t count, size_t channel,
                         size_t channels, float *panel) {
    size_t width = round_up(count, with->lanes);
    size_t taps = work->taps[0] * work->taps[1];
    size_t span = work->outputs[1] + work->taps[1] - 1;
    memset(panel, 0, channels * taps * width * sizeof *panel);
    for (size_t i = 0; i < count; i++) {
        size_t y = (first + i) / work->outputs[1];
        size_t x = (first + i) % work->outputs[1];
        for (size_t tap = 0; tap < taps; tap++) {
            const float *point = work->points[(y + tap / work->taps[1]) * span + x + tap % work->taps[1]] + channel;
            for (size_t c = 0; c < channels; c++) {
                panel[(c * taps + tap) * width + i] = point[c];
            }
        }
    }
}

void convolve_tile(const kernels *with, const direct_tile *work, float *scratch) {
    size_t outputs = work->outputs[0] * work->outputs[1];
    size_t taps = work->taps[0] * work->taps[1];
    size_t width = panel_width(with);
    float *sums = scratch + CHUNK_K * width;
    const gemm_extras earlier = {.initial = {sums, (ptrdiff_t)width}};
    gemm_args chunk = {.left_stride = work->channels * taps, .rows = work->filter_count, .panel = scratch};
    chunk.result = sums;
    chunk.result_stride = width;
    for (size_t first = 0; first < outputs; first += width) {
        size_t count = smaller(width, outputs - first);
        chunk.vectors = divide_up(count, with->lanes);
        for (size_t channel = 0; channel < work->channels; channel += CHUNK_K / taps) {
            size_t channels = smaller(CHUNK_K / taps, work->channels - channel);
            im2col_panel(with, work, first, count, channel, channels, scratch);
            chunk.left = work->filters + channel * taps;
            chunk.k_size = channels * taps;
            chunk.extras = channel > 0 ? &earlier : NULL;
            with->gemm(&chunk);
        }
        with->transpose(earlier.initial, work->filter_count, count, work->result + first * work->result_stride,
                        work->result_stride);
    }
}
