/* Template: the transforms of F(4, 4) and F(3, 5). */
#include "common/winograd_transforms.h"

static void line_filters(const float *taps, size_t tile, float *frequencies, size_t frequency_stride) {
    vec g[LINE_TILE + 1];
    vec out[LINE_SPAN];
    UNROLLED (i, LINE_TILE + 1) {
        g[i] = vec_load(taps + i * LANES);
    }
    if (tile == LINE_TILE) {
        filter_line(SAME_POINTS, g, LINE_TILE, out);
    } else {
        filter_line(SAME_POINTS, g, LINE_TILE + 1, out);
    }
    UNROLLED (i, LINE_SPAN) {
        vec_store(frequencies + i * frequency_stride, out[i]);
    }
}

INLINE void line_input_vector(const float *const *points, size_t channel, size_t lanes, float *frequencies,
                              size_t frequency_stride, vec *squares) {
    vec line[LINE_SPAN];
    vec out[LINE_SPAN];
    UNROLLED (i, LINE_SPAN) {
        line[i] = load_some(points[i] + channel, lanes, 0.0F);
    }
    UNROLLED (i, LINE_TILE) {
        squares[i] = vec_fma(line[i], line[i], squares[i]);
        prefetch_into_l2((uintptr_t)(points[LINE_SPAN + i] + channel));
    }
    input_line(SAME_POINTS, line, out);
    UNROLLED (i, LINE_SPAN) {
        store_some(frequencies + i * frequency_stride + channel, lanes, out[i]);
    }
}

static void line_input(const float *const *points, size_t channels, float *frequencies, size_t frequency_stride,
                       float *energies) {
    vec squares[LINE_TILE];
    UNROLLED (i, LINE_TILE) {
        squares[i] = vec_zero();
    }
    EACH_VECTOR(channels, line_input_vector(points, at, lanes, frequencies, frequency_stride, squares));
    UNROLLED (i, LINE_TILE) {
        energies[i] = reduce_lanes(REDUCE_SUM, squares[i]);
    }
}

static void line_output(const float *frequencies, size_t frequency_stride, size_t tile, size_t channels,
                        float *points) {
    for (size_t channel = 0; channel < channels; channel += LANES) {
        vec line[LINE_SPAN];
        vec out[SAME_POINTS];
        UNROLLED (i, LINE_SPAN) {
            line[i] = vec_load(frequencies + i * frequency_stride + channel);
        }
        output_of_long_filter(tile, line, out);
        UNROLLED (i, LINE_TILE) {
            vec_store(points + i * channels + channel, out[i]);
        }
    }
}
