/* Template: Winograd's transforms of a 2-D tile, for 3x3 filters. An ISA's file includes its vector layer first. */
#include "cpu/simd/kernels/vector_math.h"
#include "cpu/simd/winograd/winograd.h"

#include "common/winograd_transforms.h"

#include "cpu/simd/winograd/outliers.h"

/*
 * A line that is prefetched for reading must still be claimed by the store, which is slower than no prefetch at all.
 * With narrower vectors, each line takes long enough that the stores need no help.
 */
INLINE void prefetch_to_write(const float *address) {
#if LANES == 16
    __asm__ volatile("prefetchw %0" : : "m"(*address));
#endif
    (void)address;
}

/* Several vectors may share a cache line. They then take turns, so that each line is prefetched once. */
INLINE bool has_turn(size_t channel, size_t turn) {
    const size_t vectors = MIAI_ALIGNMENT / sizeof(vec);
    return channel / LANES % vectors == turn % vectors;
}

INLINE void transform_filters(size_t tile, const float *taps, float *frequencies, size_t frequency_stride) {
    const size_t span = tile + 2;
    vec partial[3][WINOGRAD_MAX_SPAN];
    for (size_t y = 0; y < 3; y++) {
        const float *row = taps + y * 3 * LANES;
        filter_line(tile, (vec[]){vec_load(row), vec_load(row + LANES), vec_load(row + LANES + LANES)}, 3, partial[y]);
    }
    for (size_t x = 0; x < span; x++) {
        vec line[WINOGRAD_MAX_SPAN];
        filter_line(tile, (vec[]){partial[0][x], partial[1][x], partial[2][x]}, 3, line);
        UNROLLED (y, span) {
            vec_store(frequencies + (y * span + x) * frequency_stride, line[y]);
        }
    }
}

INLINE void transform_input_vector(size_t tile, const winograd_tile *to, const float *const *points,
                                   const float *const *next_points, size_t channel, size_t lanes, tile_energy *energy) {
    const size_t span = tile + 2;
    vec partial[WINOGRAD_MAX_SPAN][WINOGRAD_MAX_SPAN];
    vec line[WINOGRAD_MAX_SPAN];
    vec out[WINOGRAD_MAX_SPAN];
    UNROLLED (x, span) {
        UNROLLED (y, span) {
            line[y] = load_some(points[y * span + x] + channel, lanes, 0.0F);
            add_energy(tile, energy, y, x, line[y]);
        }
        if (x >= 2 && has_turn(channel, x)) { /* the next tile's first two columns are mostly this tile's last two */
            UNROLLED (y, span) {
                prefetch_into_l2((uintptr_t)(next_points[y * span + x] + channel));
            }
        }
        input_line(tile, line, out);
        UNROLLED (y, span) {
            partial[y][x] = out[y];
        }
    }
    for (size_t y = 0; y < span - to->is_cut[0]; y++) {
        input_line(tile, partial[y], out);
        UNROLLED (x, span) {
            size_t offset = (y * span + x) * to->stride + channel;
            prefetch_to_write(to->next + offset);
            if (x + 1 < span || !to->is_cut[1]) {
                vec_store(to->frequencies + offset, out[x]);
            }
        }
    }
}

INLINE unsigned transform_input(size_t tile, const winograd_tile to, const float *const *points,
                                const float *const *next_points) {
    tile_energy energy;
    start_energy(tile, &energy);
    size_t channel = 0;
    for (; channel + LANES <= to.channels; channel += LANES) {
        transform_input_vector(tile, &to, points, next_points, channel, LANES, &energy);
    }
    if (channel < to.channels) {
        transform_input_vector(tile, &to, points, next_points, channel, to.channels - channel, &energy);
    }
    return inaccurate_cores(tile, &energy, to.channels);
}

INLINE void transform_output(size_t tile, const winograd_tile from, float *points, size_t stride) {
    const size_t span = tile + 2;
    vec partial[WINOGRAD_MAX_TILE][WINOGRAD_MAX_SPAN];
    UNROLLED (y, tile) {
        partial[y][span - 1] = vec_zero();
    }
    for (size_t channel = 0; channel < from.channels; channel += LANES) {
        vec line[WINOGRAD_MAX_SPAN];
        vec out[WINOGRAD_MAX_TILE];
        for (size_t x = 0; x < span - from.is_cut[1]; x++) {
            UNROLLED (y, span) {
                size_t offset = (y * span + x) * from.stride + channel;
                line[y] = y + 1 < span || !from.is_cut[0] ? vec_load(from.frequencies + offset) : vec_zero();
            }
            if (has_turn(channel, x)) {
                UNROLLED (y, span) {
                    prefetch_into_l2((uintptr_t)(from.next + (y * span + x) * from.stride + channel));
                }
            }
            output_line(tile, line, out);
            UNROLLED (y, tile) {
                partial[y][x] = out[y];
            }
        }
        for (size_t y = 0; y < tile - from.is_cut[0]; y++) {
            output_line(tile, partial[y], out);
            UNROLLED (x, tile) {
                vec_store(points + (y * tile + x) * stride + channel, out[x]);
            }
        }
    }
}

#define DEFINE_TRANSFORMS(tile)                                                                                        \
    static void filters_##tile(const float *taps, float *frequencies, size_t frequency_stride) {                       \
        transform_filters(tile, taps, frequencies, frequency_stride);                                                  \
    }                                                                                                                  \
    static unsigned input_##tile(const winograd_tile *to, const float *const *points, const float *const *next) {      \
        return transform_input(tile, *to, points, next);                                                               \
    }                                                                                                                  \
    static void output_##tile(const winograd_tile *from, float *points, size_t stride) {                               \
        transform_output(tile, *from, points, stride);                                                                 \
    }

DEFINE_TRANSFORMS(2)
DEFINE_TRANSFORMS(4)
DEFINE_TRANSFORMS(5)

const tile_kernels TILE_KERNELS[WINOGRAD_MAX_TILE + 1] = {
    [2] = {filters_2, input_2, output_2}, [4] = {filters_4, input_4, output_4}, [5] = {filters_5, input_5, output_5}};
