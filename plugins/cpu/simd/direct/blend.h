/* Template: resampling along one axis. Up to BLEND_TAPS taps give the bits of a Mul and a ReduceSum. */

#define BLEND_TAPS 4 /* are added in one pass over a row */

INLINE const float *blended_row(const blend_work *work, size_t tap, size_t row) {
    int64_t index = work->indices[tap * work->tap_stride + row];
    uint64_t choice = (uint64_t)index + (index < 0 ? work->choices : 0);
    return choice < work->choices ? work->table + choice * work->table_stride : NULL;
}

/* Rows of one float, as along the last axis of NCHW, avoid masked loads and stores, which can be slow. */
INLINE vec load_lanes(const float *from, size_t lanes) {
    return __builtin_constant_p(lanes) && lanes == 1 ? vec_splat(*from) : load_some(from, lanes, 0.0F);
}

INLINE void blend_vector(const float *const *from, const float *weights, size_t taps, bool goes_on, size_t at,
                         size_t lanes, float *to) {
    vec sums[2]; /* of the even taps and the odd ones */
    UNROLLED (tap, taps) {
        vec x = from[tap] ? load_lanes(from[tap] + at, lanes) : vec_zero();
        x = weights ? x * weights[tap] : x;
        sums[tap % 2] = tap < 2 ? x : sums[tap % 2] + x;
    }
    vec sum = taps > 1 ? sums[0] + sums[1] : sums[0];
    if (goes_on) {
        sum += load_lanes(to + at, lanes);
    }
    if (__builtin_constant_p(lanes) && lanes == 1) {
        to[at] = sum[0];
    } else {
        store_some(to + at, lanes, sum);
    }
}

INLINE void blend_taps(const blend_work *given, size_t first, size_t taps, bool has_weights) {
    const blend_work work = *given; /* a local copy, which no store can alias */
    for (size_t row = 0; row < work.rows; row++) {
        const float *from[BLEND_TAPS];
        float weights[BLEND_TAPS];
        UNROLLED (tap, taps) {
            from[tap] = blended_row(&work, first + tap, row);
            weights[tap] = has_weights ? work.weights[(first + tap) * work.tap_stride + row] : 1;
        }
        float *to = work.result + row * work.columns;
        size_t at = 0;
        for (; at + LANES <= work.columns; at += LANES) {
            blend_vector(from, has_weights ? weights : NULL, taps, first > 0, at, LANES, to);
        }
        if (work.columns == 1) {
            blend_vector(from, has_weights ? weights : NULL, taps, first > 0, 0, 1, to);
        } else if (at < work.columns) {
            blend_vector(from, has_weights ? weights : NULL, taps, first > 0, at, work.columns - at, to);
        }
    }
}

static void blend(const blend_work *work) {
    if (!work->weights) {
        blend_taps(work, 0, 1, false);
        return;
    }
    for (size_t first = 0; first < work->taps;) {
        size_t taps = smaller(work->taps - first, BLEND_TAPS);
        taps == BLEND_TAPS ? blend_taps(work, first, BLEND_TAPS, true)
        : taps == 3        ? blend_taps(work, first, 3, true)
        : taps == 2        ? blend_taps(work, first, 2, true)
                           : blend_taps(work, first, 1, true);
        first += taps;
    }
}
