/*
 * A thread computes one channel of one window. An average counts the padding whose coordinates are below counted_height
 * and counted_width, which are 0 without count_include_pad.
 * A COMPENSATED window is summed in blocks: some whole rows of its taps on the image, or part of one row.
 */
#define WINDOW_BLOCK 512U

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
    const uint element = GLOBAL_X;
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

    float result = IS_MAX ? -INFINITY : 0.0f;
#if COMPENSATED
    const uint block_rows = max(WINDOW_BLOCK / max(columns.count, 1U), 1U);
    float total = 0.0f;
    float error = 0.0f;
#endif
    for (uint down = 0; down < rows.count; down++) {
        const uint line = image_index * p.height + rows.first + down * p.dilation_y;
        for (uint across = 0; across < columns.count; across++) {
            const uint point = line * p.width + columns.first + across * p.dilation_x;
            const float tap = load_image(point * p.channels + channel);
            result = IS_MAX ? larger(result, tap) : result + tap;
#if COMPENSATED
            const bool ends_rows = (down + 1) % block_rows == 0 || down + 1 == rows.count;
            if ((across + 1) % WINDOW_BLOCK == 0 || (across + 1 == columns.count && ends_rows)) {
                ADD_COMPENSATED(total, error, result);
                result = 0.0f;
            }
#endif
        }
    }
#if COMPENSATED
    result = total;
#endif
    const float divisor = (float)rows.divisor * (float)columns.divisor;
    EPILOGUE(window, channel, IS_MAX ? result : REPRODUCIBLE ? result * (1.0f / divisor) : result / divisor);
}
