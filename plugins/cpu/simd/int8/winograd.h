/* Template: the transforms of F(4x4, 3x3) in integers. ops/winograd_integer.c has that of the filters. */

#define INVERSE_OF_9 0x38e38e39U

typedef uint16_t halves __attribute__((vector_size(sizeof(words))));

INLINE void transform_input_line(const halves *x, halves *result) {
    halves even = x[4] - (x[2] << 2);
    halves odd = x[3] - (x[1] << 2);
    halves near_even = x[4] - x[2];
    halves near_odd = (x[3] - x[1]) << 1;
    result[0] = ((x[0] - x[2]) << 2) + near_even;
    result[1] = even + odd;
    result[2] = even - odd;
    result[3] = near_even + near_odd;
    result[4] = near_even - near_odd;
    result[5] = x[5] - x[3] - (near_odd << 1);
}

INLINE void transform_input_channels(const uint8_t *const *points, size_t channel, uint32_t flips, uint8_t *to,
                                     size_t stride) {
    halves lines[INT8_SPAN][INT8_SPAN];
    halves x[INT8_SPAN];
    UNROLLED (down, INT8_SPAN) {
        UNROLLED (across, INT8_SPAN) {
            x[across] = (halves)(load_pairs(points[down * INT8_SPAN + across] + channel) ^ flips);
        }
        transform_input_line(x, lines[down]);
    }
    to += channel * sizeof(int16_t);
    UNROLLED (across, INT8_SPAN) {
        halves result[INT8_SPAN];
        UNROLLED (down, INT8_SPAN) {
            x[down] = lines[down][across];
        }
        transform_input_line(x, result);
        UNROLLED (down, INT8_SPAN) {
            OPAQUE(to);
            store_words(to, (words)result[down]);
            to += stride;
        }
    }
}

/* The frequencies count down a tile's columns. The last vector of channels overlaps the one before it. */
static void transform_input(const uint8_t *const *points, size_t channels, uint8_t flip, uint8_t *frequencies,
                            size_t stride) {
    const size_t width = (size_t)2 * LANES;
    for (size_t next = 0; next < channels; next += width) {
        if (flip) {
            transform_input_channels(points, smaller(next, channels - width), TOP_BIT * 0x10001U, frequencies, stride);
        } else {
            transform_input_channels(points, smaller(next, channels - width), 0, frequencies, stride);
        }
    }
}

static void gemm_of_pairs(const int8_gemm_args *work) {
    multiply_panels(work, true);
}

/* The last frequency's filters lack a factor of 4, which would not fit 16 bits. */
INLINE void transform_output_line(const words *x, words *result) {
    words near_sum = x[1] + x[2];
    words near_difference = x[1] - x[2];
    words far_sum = x[3] + x[4];
    words far_difference = (x[3] - x[4]) << 1;
    result[0] = x[0] + near_sum + far_sum;
    result[1] = near_difference + far_difference;
    result[2] = near_sum + (far_sum << 2);
    result[3] = near_difference + ((far_difference + x[5]) << 2);
}

static void transform_output(const uint32_t *frequencies, size_t stride, const uint32_t *filter_sums, uint32_t zero,
                             const int8_sums *given, size_t line_stride) {
    const int8_sums points = *given;
    for (size_t column = 0; column < points.column_count; column += LANES) {
        const uint32_t *from = frequencies + column;
        words columns[INT8_SPAN][INT8_TILE];
        words x[INT8_SPAN];
        UNROLLED (across, INT8_SPAN) {
            UNROLLED (down, INT8_SPAN) {
                OPAQUE(from);
                x[down] = load_words(from);
                from += stride;
            }
            transform_output_line(x, columns[across]);
        }
        words offsets = load_words(filter_sums + column) * zero;
        UNROLLED (down, INT8_TILE) {
            words result[INT8_TILE];
            UNROLLED (across, INT8_SPAN) {
                x[across] = columns[across][down];
            }
            transform_output_line(x, result);
            UNROLLED (across, INT8_TILE) {
                words sums = (words)((vec_ints)(result[across] * INVERSE_OF_9) >> 6) - offsets;
                store_words(points.first + down * line_stride + across * points.stride + column, sums);
            }
        }
    }
}
