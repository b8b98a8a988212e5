/*
 * A thread computes WIDTH channels of one window. An average counts the padding whose coordinates are below
 * counted_height and counted_width, which are 0 without count_include_pad.
 * A COMPENSATED window is summed in blocks: some whole rows of its taps on the image, or part of one row.
 */
#define WINDOW_BLOCK 512U
#define FOR_LANES UNROLL for (uint lane = 0; lane < WIDTH; lane++)

/* Where a window meets the image along one side. */
typedef struct {
    uint first, count, divisor;
} span;

/* How many of the taps lie before `limit`. Coordinates count from the start of the padding. */
INLINE uint taps_before(uint limit, uint start, uint dilation, uint taps) {
    return limit <= start ? 0U : min((limit - start - 1) / dilation + 1, taps);
}

INLINE span span_of(uint start, uint dilation, uint taps, uint pad, uint size, uint counted_size) {
    const uint skipped = taps_before(pad, start, dilation, taps);
    span found;
    found.first = start + skipped * dilation - pad;
    found.count = taps_before(pad + size, start, dilation, taps) - skipped;
    found.divisor = counted_size > 0 ? taps_before(counted_size, start, dilation, taps) : found.count;
    return found;
}

KERNEL_HEAD {
    const uint element = GLOBAL_X * WIDTH;
    if (element >= p.count) {
        return;
    }
    const uint window = DIVIDE(element, channels);
    const uint channel = element - window * p.channels;
    const uint band = DIVIDE(window, out_width);
    const uint image_index = DIVIDE(band, out_height);
    const uint top = (band - image_index * p.out_height) * p.stride_y;
    const uint left = (window - band * p.out_width) * p.stride_x;
    const span rows = span_of(top, p.dilation_y, p.taps_down, p.pad_y, p.height, p.counted_height);
    const span columns = span_of(left, p.dilation_x, p.taps_across, p.pad_x, p.width, p.counted_width);

    vector_lanes result;
    result.vector = (floatv)(IS_MAX ? -INFINITY : 0.0f);
#if COMPENSATED
    const uint block_rows = max(WINDOW_BLOCK / max(columns.count, 1U), 1U);
    float totals[WIDTH] = {0.0f};
    float errors[WIDTH] = {0.0f};
#endif
    for (uint down = 0; down < rows.count; down++) {
        const uint line = image_index * p.height + rows.first + down * p.dilation_y;
        for (uint across = 0; across < columns.count; across++) {
            const uint point = line * p.width + columns.first + across * p.dilation_x;
            vector_lanes tap;
            tap.vector = loadv_image(point * p.channels + channel);
            FOR_LANES {
                const float so_far = result.lanes[lane];
                result.lanes[lane] = IS_MAX ? larger(so_far, tap.lanes[lane]) : so_far + tap.lanes[lane];
            }
#if COMPENSATED
            const bool ends_rows = (down + 1) % block_rows == 0 || down + 1 == rows.count;
            if ((across + 1) % WINDOW_BLOCK == 0 || (across + 1 == columns.count && ends_rows)) {
                FOR_LANES {
                    ADD_COMPENSATED(totals[lane], errors[lane], result.lanes[lane]);
                }
                result.vector = (floatv)(0.0f);
            }
#endif
        }
    }
#if COMPENSATED
    FOR_LANES {
        result.lanes[lane] = totals[lane];
    }
#endif
    const float divisor = (float)rows.divisor * (float)columns.divisor;
    FOR_LANES {
        const float sum = result.lanes[lane];
        result.lanes[lane] = IS_MAX ? sum : REPRODUCIBLE ? sum * (1.0f / divisor) : sum / divisor;
    }
    EPILOGUE(window, channel, result.lanes[e_lane]);
}
