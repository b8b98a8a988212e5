/* Template: the range of a tensor, for dynamic quantisation. */

#define RANGES_TOGETHER 4 /* vectors, to hide each one's latency */

static void find_range(const float *from, size_t count, float *range) {
    vec lows[RANGES_TOGETHER];
    vec highs[RANGES_TOGETHER];
    vec_ints are_numbers = (vec_ints){0} - 1;
    UNROLLED (i, RANGES_TOGETHER) {
        lows[i] = highs[i] = vec_splat(*from);
    }
    size_t done = 0;
    for (; done + (size_t)RANGES_TOGETHER * LANES <= count; done += (size_t)RANGES_TOGETHER * LANES) {
        UNROLLED (i, RANGES_TOGETHER) {
            vec x = vec_load(from + done + i * LANES);
            lows[i] = vec_min(lows[i], x);
            highs[i] = vec_max(highs[i], x);
            are_numbers &= lanes_with_numbers(x);
        }
    }
    for (; done < count; done += LANES) {
        vec x = vec_load_part(from + done, smaller(LANES, count - done), *from);
        lows[0] = vec_min(lows[0], x);
        highs[0] = vec_max(highs[0], x);
        are_numbers &= lanes_with_numbers(x);
    }
    vec low = vec_min(vec_min(lows[0], lows[1]), vec_min(lows[2], lows[3]));
    vec high = vec_max(vec_max(highs[0], highs[1]), vec_max(highs[2], highs[3]));
    UNROLLED (round, (size_t)__builtin_ctz(LANES)) {
        low = vec_min(low, vec_swap_lanes(low, (size_t)1 << round));
        high = vec_max(high, vec_swap_lanes(high, (size_t)1 << round));
        are_numbers &= (vec_ints)vec_swap_lanes((vec)are_numbers, (size_t)1 << round);
    }
    range[0] = are_numbers[0] ? low[0] : NAN;
    range[1] = are_numbers[0] ? high[0] : NAN;
}
