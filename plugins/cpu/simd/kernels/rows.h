/* Template: copies, norms and softmax over rows of floats. */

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

static void normalize_row(const norm_row *norm, const float *row, float *result) {
    const size_t count = norm->count;
    const float *scale = norm->scale;
    const float *bias = norm->bias;
    const float mean = norm->centred ? sum_about(row, count, 0.0F, false) / (float)count : 0.0F;
    const float rest = norm->centred ? sum_about(row, count, mean, false) / (float)count : 0.0F;
    const norm_moments moments = {mean, rest, sum_about(row, count, mean, true) / (float)count};
    const float factor = scalar_norm_factor(&(float_line){row, 1, count}, &moments, norm->epsilon);
    EACH_VECTOR(count, {
        vec x = (load_some(row + at, lanes, 0.0F) - mean - rest) * factor * load_some(scale + at, lanes, 0.0F);
        store_some(result + at, lanes, bias ? x + load_some(bias + at, lanes, 0.0F) : x);
    });
}

/* The bits of vec_exp. A masked element never reaches it, since a product that underflows can be very slow. */
INLINE vec exp_unless_masked(vec x) {
    const vec lowest = vec_splat(-105.0F);
    return vec_if_less(x, lowest, vec_zero(), vec_exp(vec_if_less(x, lowest, vec_zero(), x)));
}

INLINE void exponentiate_vectors(const float *row, float *result, float maximum, bool keeps_tiny, size_t count,
                                 size_t lanes, vec *parts) {
    vec x[MAX_TOGETHER];
    vec exps[MAX_TOGETHER];
    UNROLLED (i, count) {
        x[i] = load_some(row + i * LANES, lanes, -INFINITY) - maximum;
    }
    if (keeps_tiny) {
        UNROLLED (i, count) {
            exps[i] = exp_unless_masked(x[i]);
        }
    } else {
        /* The higher floor keeps a result normal after division by the sum, or multiplication by a small value. */
        exp_between(x, EXP_FLOOR + 10.0F, exps, count);
    }
    UNROLLED (i, count) {
        store_some(result + i * LANES, lanes, exps[i]);
        parts[i % PART_VECTORS] += exps[i];
    }
}

INLINE float exponentiate_blocks(const float *row, size_t count, float maximum, bool keeps_tiny, float *result) {
    const size_t together = 4; /* vectors: a multiple of PART_VECTORS */
    compensated sum = {0};
    for (size_t first = 0; first < count; first += REDUCED_BLOCK) {
        const size_t end = smaller(first + REDUCED_BLOCK, count);
        vec parts[PART_VECTORS] = {0};
        size_t done = first;
        for (; done + together * LANES <= end; done += together * LANES) {
            exponentiate_vectors(row + done, result + done, maximum, keeps_tiny, together, LANES, parts);
        }
        EACH_PART(end - done, exponentiate_vectors(row + done + at, result + done + at, maximum, keeps_tiny, 1, lanes,
                                                   &parts[part]));
        sum = add_block(sum, parts, first);
    }
    return sum.total;
}

static float exponentiate_row(const float *row, size_t count, bool keeps_tiny, float *result) {
    vec maxima = vec_splat(-INFINITY);
    vec other_maxima = maxima; /* two alternating maxima halve the chain of dependencies */
    EACH_VECTOR(count, {
        vec next = vec_max(load_some(row + at, lanes, -INFINITY), other_maxima);
        other_maxima = maxima;
        maxima = next;
    });
    float maximum = reduce_lanes(REDUCE_MAX, vec_max(maxima, other_maxima));
    maximum = maximum == -INFINITY ? 0.0F : maximum;
    return keeps_tiny ? exponentiate_blocks(row, count, maximum, true, result)
                      : exponentiate_blocks(row, count, maximum, false, result);
}
