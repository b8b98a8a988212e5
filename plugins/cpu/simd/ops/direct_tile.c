#include "cpu/simd/ops/direct_tile.h"

#include <string.h>

#define TAPS 9
#define CHUNK_CHANNELS 32

static size_t panel_width(const kernels *with) {
    return with->tile.vectors * with->lanes;
}

size_t direct_tile_scratch(const kernels *with, size_t filter_count) {
    return ((size_t)CHUNK_CHANNELS * TAPS + filter_count) * panel_width(with);
}

/* Column i of the panel gets the window of output `first` + i, with K in the same order as in the filters. */
static void im2col_panel(const kernels *with, const direct_tile *work, size_t first, size_t count, size_t channel,
                         size_t channels, float *panel) {
    size_t width = round_up(count, with->lanes);
    memset(panel, 0, channels * TAPS * width * sizeof *panel);
    for (size_t i = 0; i < count; i++) {
        size_t y = (first + i) / work->side;
        size_t x = (first + i) % work->side;
        for (size_t tap = 0; tap < TAPS; tap++) {
            const float *point = work->points[(y + tap / 3) * (work->side + 2) + x + tap % 3] + channel;
            for (size_t c = 0; c < channels; c++) {
                panel[(c * TAPS + tap) * width + i] = point[c];
            }
        }
    }
}

void convolve_tile(const kernels *with, const direct_tile *work, float *scratch) {
    size_t outputs = work->side * work->side;
    size_t width = panel_width(with);
    float *sums = scratch + (size_t)CHUNK_CHANNELS * TAPS * width;
    const gemm_extras earlier = {.initial = {sums, (ptrdiff_t)width}};
    gemm_args chunk = {.left_stride = work->channels * TAPS, .rows = work->filter_count, .panel = scratch};
    chunk.result = sums;
    chunk.result_stride = width;
    for (size_t first = 0; first < outputs; first += width) {
        size_t count = smaller(width, outputs - first);
        chunk.vectors = divide_up(count, with->lanes);
        for (size_t channel = 0; channel < work->channels; channel += CHUNK_CHANNELS) {
            size_t channels = smaller(CHUNK_CHANNELS, work->channels - channel);
            im2col_panel(with, work, first, count, channel, channels, scratch);
            chunk.left = work->filters + channel * TAPS;
            chunk.k_size = channels * TAPS;
            chunk.extras = channel > 0 ? &earlier : NULL;
            with->gemm(&chunk);
        }
        with->transpose(earlier.initial, work->filter_count, count, work->result + first * work->result_stride,
                        work->result_stride);
    }
}
