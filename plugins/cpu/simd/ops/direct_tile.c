#include "cpu/simd/ops/direct_tile.h"

#include <string.h>

bool tile_needs_direct(winograd_tiling tiling, const float *const *points, size_t down, size_t across) {
    float energies[WINOGRAD_MOST_REACH] = {0};
    for (size_t i = 0; i < tiling.reach[0] * tiling.reach[1]; i++) {
        energies[i] = winograd_energy_of_point(points[i], 1, tiling.channels);
    }
    return winograd_needs_direct(&tiling, energies, down, across);
}

static size_t panel_width(const kernels *with) {
    return with->tile.vectors * with->lanes;
}

size_t direct_tile_scratch(const kernels *with, size_t filter_count) {
    return (SUM_BLOCK + filter_count) * panel_width(with);
}

/* Column i of the panel gets the window of output `first` + i, with K in the same order as in the filters. */
static void im2col_panel(const kernels *with, const direct_tile *work, size_t first, size_t count, size_t first_k,
                         size_t k_count, float *panel) {
    size_t width = round_up(count, with->lanes);
    size_t taps = work->taps[0] * work->taps[1];
    size_t span = work->outputs[1] + work->taps[1] - 1;
    memset(panel, 0, k_count * width * sizeof *panel);
    for (size_t i = 0; i < count; i++) {
        size_t y = (first + i) / work->outputs[1];
        size_t x = (first + i) % work->outputs[1];
        for (size_t start = 0; start < taps; start++) {
            size_t tap = (first_k + start) % taps;
            const float *point = work->points[(y + tap / work->taps[1]) * span + x + tap % work->taps[1]];
            for (size_t k = start, channel = (first_k + start) / taps; k < k_count; k += taps, channel++) {
                panel[k * width + i] = point[channel];
            }
        }
    }
}

void convolve_tile(const kernels *with, const direct_tile *work, float *scratch) {
    size_t outputs = work->outputs[0] * work->outputs[1];
    size_t taps = work->taps[0] * work->taps[1];
    size_t width = panel_width(with);
    float *sums = scratch + SUM_BLOCK * width;
    const gemm_extras earlier = {.initial = {sums, (ptrdiff_t)width}};
    gemm_args chunk = {.left_stride = work->channels * taps, .rows = work->filter_count, .panel = scratch};
    chunk.result = sums;
    chunk.result_stride = width;
    for (size_t first = 0; first < outputs; first += width) {
        size_t count = smaller(width, outputs - first);
        chunk.vectors = divide_up(count, with->lanes);
        for (size_t k = 0; k < work->channels * taps; k += SUM_BLOCK) {
            chunk.k_size = smaller(SUM_BLOCK, work->channels * taps - k);
            im2col_panel(with, work, first, count, k, chunk.k_size, scratch);
            chunk.left = work->filters + k;
            chunk.extras = k > 0 ? &earlier : NULL;
            with->gemm(&chunk);
        }
        with->transpose(earlier.initial, work->filter_count, count, work->result + first * work->result_stride,
                        work->result_stride);
    }
}
