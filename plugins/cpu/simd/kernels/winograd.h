/*
 * Template: Winograd's transforms for 3x3 filters, one vector of channels at a time.
 *
 * A tile of 2 evaluates polynomials at 0, a, -a and infinity; a tile of 4 adds b and -b; a tile of 5 adds c. The points
 * decide the rounding error. These were found by search among numbers whose powers are exact in a float.
 */

typedef struct roots {
    float a, b, c;
} roots;

INLINE roots roots_of(size_t tile) {
    return tile == 2 ? (roots){1.0F, 0, 0} : tile == 4 ? (roots){0.625F, 1.5F, 0} : (roots){0.5F, 1.125F, 2.75F};
}

/* The coefficients of (x^2 - a^2)(x^2 - b^2), applied to d[0], d[2] and d[4]. */
INLINE vec both_pairs(roots at, const vec *d) {
    return vec_axpy(at.a * at.a * at.b * at.b, d[0], vec_axpy(-(at.a * at.a + at.b * at.b), d[2], d[4]));
}

INLINE void input_pair(float root, float other, const vec *d, vec *out) {
    vec even = vec_axpy(-other * other, d[2], d[4]);
    vec odd = vec_axpy(-other * other, d[1], d[3]);
    out[0] = vec_axpy(root, odd, even);
    out[1] = vec_axpy(-root, odd, even);
}

/* Frequency j weighs the inputs by the coefficients of the polynomial whose roots are all the other finite points. */
INLINE void input_line(size_t tile, const vec *d, vec *out) {
    roots at = roots_of(tile);
    if (tile == 2) {
        out[0] = d[2] - d[0];
        out[1] = d[2] + d[1];
        out[2] = d[2] - d[1];
        out[3] = d[3] - d[1];
        return;
    }
    vec e[6];
    UNROLLED (i, 6) {
        e[i] = tile == 5 ? vec_axpy(-at.c, d[i], d[i + 1]) : d[i];
    }
    out[0] = both_pairs(at, e);
    input_pair(at.a, at.b, e, out + 1);
    input_pair(at.b, at.a, e, out + 3);
    if (tile == 5) {
        out[5] = both_pairs(at, d + 1);
    }
    out[tile + 1] = both_pairs(at, e + 1);
}

/* Output i weighs each frequency by its point to the power i. */
INLINE void output_line(size_t tile, const vec *m, vec *out) {
    roots at = roots_of(tile);
    roots power = {1.0F, 1.0F, 1.0F};
    UNROLLED (i, tile) {
        vec sum = i % 2 ? m[1] - m[2] : m[1] + m[2];
        sum = i == 0 ? sum + m[0] : i == tile - 1 ? vec_axpy(power.a, sum, m[tile + 1]) : sum * power.a;
        if (tile >= 4) {
            sum = vec_axpy(power.b, i % 2 ? m[3] - m[4] : m[3] + m[4], sum);
        }
        out[i] = tile == 5 ? vec_axpy(power.c, m[5], sum) : sum;
        power = (roots){power.a * at.a, power.b * at.b, power.c * at.c};
    }
}

/* Frequency j is the filter's value at point j, divided by that point's distance from each of the others. */
INLINE void filter_line(size_t tile, const vec *g, size_t taps, vec *out) {
    roots at = roots_of(tile);
    const double points[] = {0, at.a, -at.a, at.b, -at.b, at.c};
    UNROLLED (j, tile + 1) {
        double distances = 1;
        UNROLLED (other, tile + 1) {
            distances *= other == j ? 1 : points[j] - points[other];
        }
        vec value = g[taps - 1];
        UNROLLED (i, taps - 1) {
            value = vec_axpy((float)points[j], value, g[taps - 2 - i]);
        }
        out[j] = value / (float)distances;
    }
    out[tile + 1] = g[taps - 1];
}

INLINE void transform_filters(size_t tile, const float *taps, float *frequencies, size_t frequency_stride) {
    const size_t span = tile + 2;
    vec partial[3][WINOGRAD_MAX_SPAN];
    for (size_t y = 0; y < 3; y++) {
        const float *row = taps + y * 3 * LANES;
        filter_line(tile, (vec[]){vec_load(row), vec_load(row + LANES), vec_load(row + LANES + LANES)}, 3, partial[y]);
    }
    for (size_t x = 0; x < span; x++) {
        vec line[WINOGRAD_MAX_SPAN];
        filter_line(tile, (vec[]){partial[0][x], partial[1][x], partial[2][x]}, 3, line);
        UNROLLED (y, span) {
            vec_store(frequencies + (y * span + x) * frequency_stride, line[y]);
        }
    }
}

INLINE void transform_input_vector(size_t tile, const float *const *points, const float *const *next_points,
                                   size_t channel, size_t lanes, float *frequencies, size_t frequency_stride,
                                   tile_energy *energy) {
    const size_t span = tile + 2;
    vec partial[WINOGRAD_MAX_SPAN][WINOGRAD_MAX_SPAN];
    vec line[WINOGRAD_MAX_SPAN];
    vec out[WINOGRAD_MAX_SPAN];
    UNROLLED (x, span) {
        UNROLLED (y, span) {
            line[y] = load_some(points[y * span + x] + channel, lanes, 0.0F);
            add_energy(tile, energy, y, x, line[y]);
            if (x >= 2) { /* the next tile's first two columns are this tile's last two */
                prefetch_into_l2((uintptr_t)(next_points[y * span + x] + channel));
            }
        }
        input_line(tile, line, out);
        UNROLLED (y, span) {
            partial[y][x] = out[y];
        }
    }
    for (size_t y = 0; y < span; y++) {
        input_line(tile, partial[y], out);
        UNROLLED (x, span) {
            vec_store(frequencies + (y * span + x) * frequency_stride + channel, out[x]);
        }
    }
}

INLINE unsigned transform_input(size_t tile, const float *const *points, const float *const *next_points,
                                size_t channels, float *frequencies, size_t frequency_stride) {
    tile_energy energy;
    start_energy(tile, &energy);
    size_t channel = 0;
    for (; channel + LANES <= channels; channel += LANES) {
        transform_input_vector(tile, points, next_points, channel, LANES, frequencies, frequency_stride, &energy);
    }
    if (channel < channels) {
        transform_input_vector(tile, points, next_points, channel, channels - channel, frequencies, frequency_stride,
                               &energy);
    }
    return inaccurate_cores(tile, &energy, channels);
}

INLINE void transform_output(size_t tile, const float *frequencies, size_t frequency_stride, size_t channels,
                             float *points, size_t stride) {
    const size_t span = tile + 2;
    const size_t next_bytes = stride * sizeof(float); /* the next tile's frequencies mostly follow these */
    for (size_t channel = 0; channel < channels; channel += LANES) {
        vec partial[WINOGRAD_MAX_TILE][WINOGRAD_MAX_SPAN];
        vec line[WINOGRAD_MAX_SPAN];
        vec out[WINOGRAD_MAX_TILE];
        for (size_t x = 0; x < span; x++) {
            UNROLLED (y, span) {
                line[y] = vec_load(frequencies + (y * span + x) * frequency_stride + channel);
                prefetch_into_l2((uintptr_t)(frequencies + (y * span + x) * frequency_stride + channel) + next_bytes);
            }
            output_line(tile, line, out);
            UNROLLED (y, tile) {
                partial[y][x] = out[y];
            }
        }
        for (size_t y = 0; y < tile; y++) {
            output_line(tile, partial[y], out);
            UNROLLED (x, tile) {
                vec_store(points + (y * tile + x) * stride + channel, out[x]);
            }
        }
    }
}

#define DEFINE_TRANSFORMS(tile)                                                                                        \
    static void filters_##tile(const float *taps, float *frequencies, size_t frequency_stride) {                       \
        transform_filters(tile, taps, frequencies, frequency_stride);                                                  \
    }                                                                                                                  \
    static unsigned input_##tile(const float *const *points, const float *const *next_points, size_t channels,         \
                                 float *frequencies, size_t stride) {                                                  \
        return transform_input(tile, points, next_points, channels, frequencies, stride);                              \
    }                                                                                                                  \
    static void output_##tile(const float *frequencies, size_t frequency_stride, size_t channels, float *points,       \
                              size_t stride) {                                                                         \
        transform_output(tile, frequencies, frequency_stride, channels, points, stride);                               \
    }

DEFINE_TRANSFORMS(2)
DEFINE_TRANSFORMS(4)
DEFINE_TRANSFORMS(5)
