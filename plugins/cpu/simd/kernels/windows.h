/* Template: depthwise convolution and pools. Taps are summed in order, so the blocking never changes the bits. */

#define WINDOW_POINTS 4
#define WINDOW_SUMS 8

INLINE vec add_tap(window_kind kind, vec sum, vec x, vec weight) {
    return kind == WINDOW_WEIGHTED ? vec_fma(x, weight, sum) : kind == WINDOW_SUM ? sum + x : vec_max_or_nan(sum, x);
}

/* Computes `points` windows by `vectors` vectors of channels. If `vectors` is 1, the vector may be partial. */
INLINE void slide_block(window_kind kind, const window_run *run, size_t point, size_t channel, size_t points,
                        size_t vectors, size_t lanes) {
    const size_t width = round_up(run->channels, LANES);
    const size_t point_stride = run->point_stride;
    vec sums[WINDOW_SUMS];
    UNROLLED (i, points * vectors) {
        sums[i] = vec_splat(kind == WINDOW_MAX ? -INFINITY : 0.0F);
    }
    for (size_t y = 0; y < run->taps[0]; y++) {
        size_t from = point * point_stride + y * run->tap_strides[0] + channel;
        size_t weights = y * run->weight_line_stride + channel;
        for (size_t x = 0; x < run->taps[1]; x++, from += run->tap_strides[1], weights += width) {
            UNROLLED (v, vectors) {
                vec weight = kind == WINDOW_WEIGHTED ? vec_load(run->weights + weights + v * LANES) : vec_zero();
                UNROLLED (p, points) {
                    vec value = load_some(run->first + from + p * point_stride + v * LANES, lanes, 0.0F);
                    sums[p * vectors + v] = add_tap(kind, sums[p * vectors + v], value, weight);
                }
            }
        }
    }
    UNROLLED (i, points * vectors) {
        vec result = kind == WINDOW_SUM ? sums[i] * run->factor : sums[i];
        if (run->bias) {
            result += vec_load(run->bias + channel + i % vectors * LANES);
        }
        if (run->clamp.apply) {
            result = vec_min(vec_splat(run->clamp.high), vec_max(vec_splat(run->clamp.low), result));
        }
        vec_store(run->result + (point + i / vectors) * width + channel + i % vectors * LANES, result);
    }
}

INLINE void slide_points(window_kind kind, const window_run *run, size_t point, size_t points) {
    const size_t lanes = LANES;
    const size_t vectors = WINDOW_SUMS / points;
    size_t channel = 0;
    for (; channel + vectors * lanes <= run->channels; channel += vectors * lanes) {
        slide_block(kind, run, point, channel, points, vectors, lanes);
    }
    for (; vectors > 2 && channel + 2 * lanes <= run->channels; channel += 2 * lanes) {
        slide_block(kind, run, point, channel, points, 2, lanes);
    }
    for (; channel < run->channels; channel += lanes) {
        slide_block(kind, run, point, channel, points, 1, smaller(lanes, run->channels - channel));
    }
}

INLINE void slide_kind(window_kind kind, const window_run *run) {
    size_t point = 0;
    for (; point + WINDOW_POINTS <= run->points; point += WINDOW_POINTS) {
        slide_points(kind, run, point, WINDOW_POINTS);
    }
    for (; point < run->points; point++) {
        slide_points(kind, run, point, 1);
    }
}

static void slide(const window_run *given) {
    const window_run run = *given; /* a local copy, which no store can alias */
    if (run.kind == WINDOW_WEIGHTED) {
        slide_kind(WINDOW_WEIGHTED, &run);
    } else if (run.kind == WINDOW_SUM) {
        slide_kind(WINDOW_SUM, &run);
    } else {
        slide_kind(WINDOW_MAX, &run);
    }
}
