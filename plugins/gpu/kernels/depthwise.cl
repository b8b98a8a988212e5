/*
 * Direct NHWC convolution, for groups too narrow for a GEMM. A thread computes one vector of channels for OUTPUTS
 * pixels of a row. The pixels are p.spacing apart, so that their windows share inputs at any dilation. Adjacent threads
 * take adjacent channels. With ACROSS_GROUPS each lane is a group of one channel; otherwise all lanes are in the same
 * group.
 *
 * A row of the window is processed TAPS taps at a time. Each input is loaded once, into `slots`: tap t of output i
 * reads slots[i * STEP + t].
 */
#define SLOTS ((OUTPUTS - 1) * STEP + TAPS)

#if ACROSS_GROUPS
#define LOAD_INPUT(i) loadv_image(i)
#else
#define LOAD_INPUT(i) (floatv)(load_image(i))
#endif

KERNEL_HEAD {
    const uint strip = DIVIDE(GLOBAL_X, vectors);
    if (strip >= p.strip_count) {
        return;
    }
    const uint column = (GLOBAL_X - strip * p.vectors) * WIDTH;
    const uint line = DIVIDE(strip, strips_across);
    const uint image_index = DIVIDE(line, out_height);
    const uint strip_x = strip - line * p.strips_across;
    const uint first_x = strip_x + DIVIDE(strip_x, spacing) * p.spacing * (OUTPUTS - 1);
    /* Negative coordinates wrap to huge values, and so fail the bounds checks. */
    const uint top = (line - image_index * p.out_height) * p.stride_y - p.pad_y;
    const uint left = first_x * p.stride_x - p.pad_x;
    const uint first_channel = ACROSS_GROUPS ? column : DIVIDE(column, group_columns) * p.group_channels;
    const uint group_channels = ACROSS_GROUPS ? 1 : p.group_channels;

    floatv sums[OUTPUTS];
    floatv totals[OUTPUTS];
    uint rounds = 0;
    UNROLL for (int i = 0; i < OUTPUTS; i++) {
        sums[i] = totals[i] = (floatv)(0.0f);
    }
    for (uint tap_y = 0; tap_y < p.taps_down; tap_y++) {
        const uint y = top + tap_y * p.dilation_y;
        const uint width = y < p.height ? p.width : 0;
        const uint line_start = (image_index * p.height + y) * p.width * p.channels + first_channel;
        for (uint tap_x = 0; tap_x < (ALL_TAPS ? TAPS : p.taps_across); tap_x += TAPS) {
            for (uint channel = 0; channel < group_channels; channel++) {
                floatv slots[SLOTS];
                UNROLL for (int at = 0; at < SLOTS; at++) {
                    const uint x = left + at / STEP * p.output_step + (tap_x + at % STEP) * p.dilation_x;
                    slots[at] = (floatv)(0.0f);
                    if (x < width) {
                        slots[at] = LOAD_INPUT(line_start + x * p.channels + channel);
                    }
                }
                UNROLL for (int t = 0; t < TAPS; t++) {
                    if (ALL_TAPS || tap_x + t < p.taps_across) {
                        const uint term = (tap_y * p.taps_across + tap_x + t) * group_channels + channel;
                        const floatv weight = loadv_filters(term * p.filter_row + column);
                        UNROLL for (int i = 0; i < OUTPUTS; i++) {
                            sums[i] = fma(slots[i * STEP + t], weight, sums[i]);
                        }
                    }
                }
                if (COMPENSATED && ++rounds % (SUM_BLOCK / TAPS) == 0) {
                    UNROLL for (int i = 0; i < OUTPUTS; i++) {
                        KAHAN_ADD(floatv, totals[i], sums[i]);
                    }
                }
            }
        }
    }

    vector_lanes results[OUTPUTS];
    UNROLL for (int i = 0; i < OUTPUTS; i++) {
#if COMPENSATED
        sums[i] += totals[i];
#endif
#if SCALED
        sums[i] *= loadv_scales(column);
#endif
#if HAS_BIAS
        sums[i] += loadv_bias(column);
#endif
        results[i].vector = sums[i];
    }
#if IN_REGISTERS
    EPILOGUE_STRIP(OUTPUTS, line, first_x, p.out_width, p.spacing, column, results)
#else
    for (uint i = 0; i < OUTPUTS && first_x + i * p.spacing < p.out_width; i++) {
        for (uint lane = 0; lane < WIDTH; lane += EPILOGUE_WIDTH) {
            EPILOGUE(line * p.out_width + first_x + i * p.spacing, column + lane, results[i].lanes[lane + e_lane]);
        }
    }
#endif
}
