/* Template: windows that slide over each channel alone. */

#define WINDOWS_TOGETHER 4

/* `bytes` has one in each word, and `weights` are i32 that fit 16 bits. */
INLINE words add_products(words sums, words bytes, words weights) {
#if defined(IS_NEON) /* where this is one instruction */
    return sums + bytes * weights;
#else
    return add_pair_dots(sums, bytes, weights);
#endif
}

INLINE void weigh_points(const int8_windows *windows, size_t point, size_t count, size_t channel, size_t lanes,
                         uint32_t flip, words initial, uint32_t *to, size_t stride) {
    words sums[WINDOWS_TOGETHER];
    UNROLLED (i, count) {
        sums[i] = initial;
    }
    for (size_t down = 0; down < windows->taps[0]; down++) {
        const uint8_t *line = windows->first + point * windows->point_stride + down * windows->tap_strides[0] + channel;
        const int32_t *line_weights = windows->weights + down * windows->weight_strides[0] + channel;
        for (size_t across = 0; across < windows->taps[1]; across++) {
            words weights = load_words(line_weights + across * windows->weight_strides[1]);
            UNROLLED (i, count) {
                const uint8_t *pixel = line + across * windows->tap_strides[1] + i * windows->point_stride;
                sums[i] = add_products(sums[i], (words)load_bytes(pixel, lanes) ^ flip, weights);
            }
        }
    }
    UNROLLED (i, count) {
        store_words(to + (point + i) * stride + channel, sums[i]);
    }
}

/* The last group of points overlaps the one before it. */
INLINE void weigh_channels(const int8_windows *windows, size_t channel, size_t lanes, uint32_t flip, uint32_t *sums,
                           size_t stride) {
    words initial = {0};
    for (size_t down = 0; windows->zero != 0 && down < windows->taps[0]; down++) {
        for (size_t across = 0; across < windows->taps[1]; across++) {
            initial -= load_words(windows->weights + down * windows->weight_strides[0] +
                                  across * windows->weight_strides[1] + channel);
        }
    }
    initial *= (uint32_t)windows->zero;
    if (windows->points < WINDOWS_TOGETHER) {
        for (size_t point = 0; point < windows->points; point++) {
            weigh_points(windows, point, 1, channel, lanes, flip, initial, sums, stride);
        }
        return;
    }
    for (size_t point = 0; point < windows->points; point += WINDOWS_TOGETHER) {
        weigh_points(windows, smaller(point, windows->points - WINDOWS_TOGETHER), WINDOWS_TOGETHER, channel, lanes,
                     flip, initial, sums, stride);
    }
}

static void depthwise(const int8_windows *given, uint32_t *sums, size_t stride) {
    const int8_windows windows = *given; /* a copy, which the stores cannot alias */
    if (windows.channels < LANES) {
        weigh_channels(&windows, 0, windows.channels, windows.flip, sums, stride);
        return;
    }
    for (size_t next = 0; next < windows.channels; next += LANES) {
        size_t channel = smaller(next, windows.channels - LANES);
        if (windows.flip) {
            weigh_channels(&windows, channel, LANES, TOP_BIT, sums, stride);
        } else {
            weigh_channels(&windows, channel, LANES, 0, sums, stride);
        }
    }
}

/* Takes `width` channels at a time: a constant, so that the compiler makes vectors of them. */
INLINE void pool_channels(const int8_windows *windows, size_t width, uint8_t *result) {
    for (size_t point = 0; point < windows->points; point++, result += windows->channels) {
        for (size_t next = 0; next < windows->channels; next += width) {
            size_t channel = smaller(next, windows->channels - width);
            uint8_t largest[32] = {0};
            for (size_t down = 0; down < windows->taps[0]; down++) {
                const uint8_t *line = windows->first + point * windows->point_stride + down * windows->tap_strides[0];
                for (size_t across = 0; across < windows->taps[1]; across++) {
                    const uint8_t *pixel = line + across * windows->tap_strides[1] + channel;
                    for (size_t i = 0; i < width; i++) {
                        uint8_t byte = pixel[i] ^ windows->flip;
                        largest[i] = byte > largest[i] ? byte : largest[i];
                    }
                }
            }
            for (size_t i = 0; i < width; i++) {
                largest[i] ^= windows->flip;
            }
            memcpy(result + channel, largest, width);
        }
    }
}

static void max_pool(const int8_windows *given, uint8_t *result) {
    const int8_windows windows = *given;
    if (windows.channels >= 32 && LANES >= 8) {
        pool_channels(&windows, 32, result);
    } else if (windows.channels >= 16) {
        pool_channels(&windows, 16, result);
    } else if (windows.channels >= 8) {
        pool_channels(&windows, 8, result);
    } else {
        pool_channels(&windows, 1, result);
    }
}
