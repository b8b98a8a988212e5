/*
 * A thread computes one channel of one window. An average counts the padding whose coordinates are below counted_height
 * and counted_width, which are 0 without count_include_pad.
 */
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

    float result = IS_MAX ? -INFINITY : 0.0f;
    float total = 0.0f;
    uint counted = 0;
    for (uint down = 0; down < p.taps_down; down++) {
        const uint padded_y = top + down * p.dilation_y;
        for (uint across = 0; across < p.taps_across; across++) {
            const uint padded_x = left + across * p.dilation_x;
            /* Negative coordinates wrap to huge values, and so fail the bounds check. */
            const uint y = padded_y - p.pad_y;
            const uint x = padded_x - p.pad_x;
            if (y < p.height && x < p.width) {
                const float tap = load_image(((image_index * p.height + y) * p.width + x) * p.channels + channel);
                result = IS_MAX ? larger(result, tap) : result + tap;
                counted++;
            } else if (padded_y < p.counted_height && padded_x < p.counted_width) {
                counted++;
            }
            if (COMPENSATED && counted % SUM_BLOCK == 0) {
                KAHAN_ADD(float, total, result);
            }
        }
    }
    result = COMPENSATED ? total + result : result;
    EPILOGUE(window, channel, IS_MAX ? result : result / (float)counted);
}
