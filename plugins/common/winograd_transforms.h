/*
 * Template: Winograd's transforms along one side of a tile. Scalar C, each vector width and the GPU dialect compile it,
 * after math/functions.h. docs/arithmetic.md defines these very operations.
 *
 * A tile of 2 evaluates polynomials at 0, a, -a and infinity; a tile of 4 adds b and -b; a tile of 5 adds c. The points
 * decide the rounding error. These were found by search among numbers whose powers are exact in a float.
 */

typedef struct roots {
    float a, b, c;
} roots;

INLINE roots roots_of(size_t tile) {
    const roots at = {tile == 2 ? 1.0F : tile == 4 ? 0.625F : 0.5F, tile == 4 ? 1.5F : 1.125F, 2.75F};
    return at;
}

/* The coefficients of (x^2 - a^2)(x^2 - b^2), applied to d[0], d[2] and d[4]. */
INLINE vec both_pairs(roots at, PRIVATE const vec *d) {
    return vec_axpy(at.a * at.a * at.b * at.b, d[0], vec_axpy(-(at.a * at.a + at.b * at.b), d[2], d[4]));
}

INLINE void input_pair(float root, float other, PRIVATE const vec *d, PRIVATE vec *out) {
    vec even = vec_axpy(-other * other, d[2], d[4]);
    vec odd = vec_axpy(-other * other, d[1], d[3]);
    out[0] = vec_axpy(root, odd, even);
    out[1] = vec_axpy(-root, odd, even);
}

/* Frequency j weighs the inputs by the coefficients of the polynomial whose roots are all the other finite points. */
INLINE void input_line(size_t tile, PRIVATE const vec *d, PRIVATE vec *out) {
    roots at = roots_of(tile);
    if (tile == 2) {
        out[0] = d[2] - d[0];
        out[1] = d[2] + d[1];
        out[2] = d[2] - d[1];
        out[3] = d[3] - d[1];
        return;
    }
    vec e[6];
    UNROLLED(i, 6) {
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
INLINE void output_line(size_t tile, PRIVATE const vec *m, PRIVATE vec *out) {
    roots at = roots_of(tile);
    roots power = {1.0F, 1.0F, 1.0F};
    UNROLLED(i, tile) {
        vec sum = i % 2 ? m[1] - m[2] : m[1] + m[2];
        sum = i == 0 ? sum + m[0] : i == tile - 1 ? vec_axpy(power.a, sum, m[tile + 1]) : sum * power.a;
        if (tile >= 4) {
            sum = vec_axpy(power.b, i % 2 ? m[3] - m[4] : m[3] + m[4], sum);
        }
        out[i] = tile == 5 ? vec_axpy(power.c, m[5], sum) : sum;
        power.a *= at.a;
        power.b *= at.b;
        power.c *= at.c;
    }
}

/* Along one axis, F(4, 4) and F(3, 5) have the points and the input transform of F(5, 3). */
#define SAME_POINTS 5

/* `out` has room for SAME_POINTS outputs. Infinity belongs to the last one of the tile. */
INLINE void output_of_long_filter(size_t tile, PRIVATE const vec *m, PRIVATE vec *out) {
    output_line(SAME_POINTS, m, out);
    if (tile == 4) {
        out[3] += m[SAME_POINTS + 1];
    } else {
        out[2] += m[SAME_POINTS + 1];
    }
}

/* Frequency j is the filter's value at point j, divided by that point's distance from each of the others. */
INLINE vec filter_frequency(size_t tile, PRIVATE const vec *g, size_t taps, size_t j) {
    vec value = g[taps - 1];
    if (j == tile + 1) {
        return value;
    }
    roots at = roots_of(tile);
    const float points[] = {0, at.a, -at.a, at.b, -at.b, at.c};
    float distances = 1; /* exact */
    UNROLLED(other, tile + 1) {
        distances *= other == j ? 1 : points[j] - points[other];
    }
    UNROLLED(i, taps - 1) {
        value = vec_axpy(points[j], value, g[taps - 2 - i]);
    }
    return value / distances;
}

INLINE void filter_line(size_t tile, PRIVATE const vec *g, size_t taps, PRIVATE vec *out) {
    UNROLLED(j, tile + 2) {
        out[j] = filter_frequency(tile, g, taps, j);
    }
}
