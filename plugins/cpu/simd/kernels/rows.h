/* Template: reductions, norms and softmax over rows of floats. */

/* Runs the statement for each vector of a row. `at` is the vector's first index, and `lanes` is its length. */
#define EACH_VECTOR(count, statement)                                                                                  \
    do {                                                                                                               \
        size_t at = 0;                                                                                                 \
        for (const size_t lanes = LANES; at + lanes <= (count); at += lanes) {                                         \
            statement;                                                                                                 \
        }                                                                                                              \
        const size_t lanes = (count) % LANES;                                                                          \
        if (lanes > 0) {                                                                                               \
            statement;                                                                                                 \
        }                                                                                                              \
    } while (0)

INLINE float reduce_identity(reduce_kind kind) {
    return kind == REDUCE_SUM ? 0.0F : kind == REDUCE_MIN ? INFINITY : -INFINITY;
}

INLINE vec reduce_pair(reduce_kind kind, vec a, vec b) {
    return kind == REDUCE_SUM ? a + b : kind == REDUCE_MIN ? vec_min_or_nan(a, b) : vec_max_or_nan(a, b);
}

INLINE float reduce_lanes(reduce_kind kind, vec x) {
    UNROLLED (round, (size_t)__builtin_ctz(LANES)) {
        x = reduce_pair(kind, x, vec_swap_lanes(x, (size_t)1 << round));
    }
    return x[0];
}

static float reduce_row(reduce_kind kind, const float *row, size_t count) {
    float identity = reduce_identity(kind);
    vec total = vec_splat(identity);
    EACH_VECTOR(count, total = reduce_pair(kind, total, load_some(row + at, lanes, identity)));
    return reduce_lanes(kind, total);
}

INLINE void reduce_column(reduce_kind kind, const float *first, size_t rows, size_t stride, size_t lanes,
                          float *totals) {
    vec even = vec_splat(reduce_identity(kind));
    vec odd = rows % 2 ? load_some(first + (rows - 1) * stride, lanes, 0.0F) : even;
    for (size_t row = 0; row + 1 < rows; row += 2) {
        even = reduce_pair(kind, even, load_some(first + row * stride, lanes, 0.0F));
        odd = reduce_pair(kind, odd, load_some(first + (row + 1) * stride, lanes, 0.0F));
    }
    store_some(totals, lanes, reduce_pair(kind, load_some(totals, lanes, 0.0F), reduce_pair(kind, even, odd)));
}

static void reduce_columns(reduce_kind kind, const float *first, size_t rows, size_t stride, size_t columns,
                           float *totals) {
    if (kind == REDUCE_SUM) {
        EACH_VECTOR(columns, reduce_column(REDUCE_SUM, first + at, rows, stride, lanes, totals + at));
    } else {
        EACH_VECTOR(columns, reduce_column(kind, first + at, rows, stride, lanes, totals + at));
    }
}

static void add_to_totals(const float *sums, size_t count, double *totals) {
    size_t at = 0;
    for (; at + LANES <= count; at += LANES) {
        for (size_t lane = 0; lane < LANES; lane++) { /* a fixed count, which the compiler vectorises */
            totals[at + lane] += sums[at + lane];
        }
    }
    for (; at < count; at++) {
        totals[at] += sums[at];
    }
}

INLINE void add_moments(const float *first, size_t rows, size_t columns, size_t lanes, vec centre, double *sums) {
    doubles totals[2][2] = {{{0}}};
    for (size_t row = 0; row < rows; row++) {
        vec x = load_some(first + row * columns, lanes, 0.0F);
        UNROLLED (half, 2) {
            doubles offset = half_of(x, half) - half_of(centre, half);
            totals[0][half] += offset;
            totals[1][half] += offset * offset;
        }
    }
    UNROLLED (power, 2) {
        double each[LANES];
        memcpy(each, totals[power], sizeof each);
        for (size_t lane = 0; lane < lanes; lane++) {
            sums[power * columns + lane] += each[lane];
        }
    }
}

/* A few rows are walked at a time, so that the hardware's prefetcher can follow each. */
static void column_moments(const float *first, size_t rows, size_t columns, const float *centres, double *sums) {
    const size_t together = 16;
    memset(sums, 0, 2 * columns * sizeof *sums);
    for (size_t row = 0; row < rows; row += together) {
        EACH_VECTOR(columns, add_moments(first + row * columns + at, smaller(together, rows - row), columns, lanes,
                                         centres ? load_some(centres + at, lanes, 0.0F) : vec_zero(), sums + at));
    }
}

static void copy_rows(strided_rows from, size_t rows, size_t columns, float *to, size_t to_stride) {
    for (size_t row = 0; row < rows; row++, to += to_stride) {
        if (from.first) {
            const float *source = row_of(from, row);
            EACH_VECTOR(columns, store_some(to + at, lanes, load_some(source + at, lanes, 0.0F)));
        } else {
            EACH_VECTOR(columns, store_some(to + at, lanes, vec_zero()));
        }
    }
}

/* Each round swaps the off-diagonal quarters of squares that are twice as large as in the round before. */
INLINE void transpose_square(strided_rows from, size_t rows, size_t columns, float *to, size_t to_stride) {
    vec x[LANES];
    vec_bits lane;
    UNROLLED (i, LANES) {
        x[i] = i < rows ? load_some(row_of(from, i), columns, 0.0F) : vec_zero();
        lane[i] = (uint32_t)i;
    }
    UNROLLED (round, (size_t)__builtin_ctz(LANES)) {
        const size_t distance = (size_t)1 << round;
        vec is_far = __builtin_convertvector(lane & (uint32_t)distance, vec);
        UNROLLED (i, LANES) {
            if (!(i & distance)) {
                vec upper = x[i];
                x[i] = vec_if_less(vec_zero(), is_far, vec_swap_lanes(x[i | distance], distance), upper);
                x[i | distance] = vec_if_less(vec_zero(), is_far, x[i | distance], vec_swap_lanes(upper, distance));
            }
        }
    }
    UNROLLED (i, LANES) {
        if (i < columns) {
            store_some(to + i * to_stride, rows, x[i]);
        }
    }
}

/* Constant sizes spare a whole square the tests of each row. */
static __attribute__((noinline)) void transpose_whole_square(strided_rows from, float *to, size_t to_stride) {
    transpose_square(from, LANES, LANES, to, to_stride);
}

static __attribute__((noinline)) void transpose_cut_square(strided_rows from, size_t rows, size_t columns, float *to,
                                                           size_t to_stride) {
    transpose_square(from, rows, columns, to, to_stride);
}

static void transpose(strided_rows from, size_t rows, size_t columns, float *to, size_t to_stride) {
    for (size_t row = 0; row < rows; row += LANES) {
        for (size_t column = 0; column < columns; column += LANES) {
            strided_rows square = {row_of(from, row) + column, from.stride};
            float *corner = to + column * to_stride + row;
            if (row + LANES <= rows && column + LANES <= columns) {
                transpose_whole_square(square, corner, to_stride);
            } else {
                transpose_cut_square(square, smaller(LANES, rows - row), smaller(LANES, columns - column), corner,
                                     to_stride);
            }
        }
    }
}

static void scale_row(const float *row, size_t count, float factor, float *result) {
    EACH_VECTOR(count, store_some(result + at, lanes, load_some(row + at, lanes, 0.0F) * factor));
}

/* The mean of row - centre, or of its squares. Blocks are added up in double, so that long rows stay accurate. */
INLINE double mean_about(const float *row, size_t count, float centre, bool squared) {
    const size_t block = 1024;
    double total = 0;
    for (size_t first = 0; first < count; first += block) {
        size_t length = smaller(block, count - first);
        vec sum = vec_zero();
        EACH_VECTOR(length, {
            vec x = load_some(row + first + at, lanes, centre) - centre;
            sum = squared ? vec_fma(x, x, sum) : sum + x;
        });
        total += reduce_lanes(REDUCE_SUM, sum);
    }
    return total / (double)count;
}

/* For the rare row whose squares overflow a float. */
static double wide_variance(const float *row, size_t count, double mean) {
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        total += (row[i] - mean) * (row[i] - mean);
    }
    return total / (double)count;
}

static void normalize_row(const norm_row *norm, const float *row, float *result) {
    const size_t count = norm->count;
    const float *scale = norm->scale;
    const float *bias = norm->bias;
    /* The mean is kept in two parts, which matters when it is far larger than the spread. */
    float mean = norm->centred ? (float)mean_about(row, count, 0.0F, false) : 0.0F;
    float rest = norm->centred ? (float)mean_about(row, count, mean, false) : 0.0F;
    double variance = mean_about(row, count, mean, true);
    variance = (isinf(variance) ? wide_variance(row, count, mean) : variance) - (double)rest * rest;
    float factor = (float)(1 / sqrt((variance < 0 ? 0 : variance) + norm->epsilon));
    EACH_VECTOR(count, {
        vec x = (load_some(row + at, lanes, 0.0F) - mean - rest) * factor * load_some(scale + at, lanes, 0.0F);
        store_some(result + at, lanes, bias ? x + load_some(bias + at, lanes, 0.0F) : x);
    });
}

INLINE vec exponentiate_vectors(const float *row, float *result, float maximum, size_t count, size_t lanes, vec sum) {
    vec x[MAX_TOGETHER];
    vec exps[MAX_TOGETHER];
    UNROLLED (i, count) {
        x[i] = load_some(row + i * LANES, lanes, -INFINITY) - maximum;
    }
    /* The higher floor keeps a result normal after division by the sum, or multiplication by a small value. */
    exp_between(x, EXP_FLOOR + 10.0F, exps, count);
    UNROLLED (i, count) {
        store_some(result + i * LANES, lanes, exps[i]);
        sum += exps[i];
    }
    return sum;
}

INLINE float exponentiate_block(const float *row, size_t count, float maximum, float *result) {
    const size_t together = 4;
    vec sum = vec_zero();
    size_t done = 0;
    for (; done + together * LANES <= count; done += together * LANES) {
        sum = exponentiate_vectors(row + done, result + done, maximum, together, LANES, sum);
    }
    EACH_VECTOR(count - done, sum = exponentiate_vectors(row + done + at, result + done + at, maximum, 1, lanes, sum));
    return reduce_lanes(REDUCE_SUM, sum);
}

static float exponentiate_row(const float *row, size_t count, float *result) {
    vec maxima = vec_splat(-INFINITY);
    vec other_maxima = maxima; /* two alternating maxima halve the chain of dependencies */
    EACH_VECTOR(count, {
        vec next = vec_max(load_some(row + at, lanes, -INFINITY), other_maxima);
        other_maxima = maxima;
        maxima = next;
    });
    float maximum = reduce_lanes(REDUCE_MAX, vec_max(maxima, other_maxima));
    maximum = maximum == -INFINITY ? 0.0F : maximum;
    const size_t block = (size_t)SUM_BLOCK * LANES;
    double total = 0;
    for (size_t first = 0; first < count; first += block) {
        total += exponentiate_block(row + first, smaller(block, count - first), maximum, result + first);
    }
    return (float)total;
}
