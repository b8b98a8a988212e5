/* Template: a vector times a matrix that is read in place, once, as the keys and values are by a single query. */

#define GEMV_VECTORS 4
#define GEMV_AHEAD_BYTES 2048

INLINE void prefetch_later_row(const block_of_rows *matrix, const float *row, size_t rows_ahead, size_t floats) {
    prefetch_floats((uintptr_t)row + rows_ahead * (size_t)matrix->rows.stride * sizeof(float), floats);
}

INLINE size_t rows_to_prefetch(const block_of_rows *matrix) {
    return GEMV_AHEAD_BYTES / sizeof(float) / (matrix->floats + 1) + 1;
}

/* Lane i of the result is the sum of the lanes of sums[i]. */
INLINE vec sum_each(vec *sums) {
    static const float lanes[4][16] = {
        {0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1},
        {0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 1, 1},
        {0, 0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0, 1, 1, 1, 1},
        {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1},
    };
    UNROLLED (level, (size_t)__builtin_ctz(LANES)) {
        vec is_second = vec_load(lanes[level]);
        UNROLLED (i, (size_t)LANES >> (level + 1)) {
            vec kept = vec_if_less(vec_zero(), is_second, sums[2 * i + 1], sums[2 * i]);
            vec moved = vec_if_less(vec_zero(), is_second, sums[2 * i], sums[2 * i + 1]);
            sums[i] = kept + vec_swap_lanes(moved, (size_t)1 << level);
        }
    }
    return sums[0];
}

static void dot_rows(const block_of_rows *matrix, const float *vector, float *result) {
    const size_t ahead = rows_to_prefetch(matrix);
    const size_t whole = matrix->floats / LANES * LANES;
    for (size_t first = 0; first < matrix->count; first += LANES) {
        vec sums[LANES] = {0};
        for (size_t i = 0; i < smaller(LANES, matrix->count - first); i++) {
            const float *row = row_of(matrix->rows, first + i);
            prefetch_later_row(matrix, row, ahead, matrix->floats);
            vec sum = vec_zero();
            for (size_t at = 0; at < whole; at += LANES) {
                sum = vec_fma(vec_load(vector + at), vec_load(row + at), sum);
            }
            if (whole < matrix->floats) {
                size_t rest = matrix->floats - whole;
                sum = vec_fma(vec_load_part(vector + whole, rest, 0), vec_load_part(row + whole, rest, 0), sum);
            }
            sums[i] = sum;
        }
        vec_store(result + first, sum_each(sums));
    }
}

/* The last of the vectors has `last_lanes` columns. */
INLINE void weigh_columns(const block_of_rows *matrix, const float *weights, size_t column, size_t vectors,
                          size_t last_lanes, float *result) {
    const size_t ahead = rows_to_prefetch(matrix);
    vec sums[2 * GEMV_VECTORS] = {0};
    for (size_t i = 0; i < matrix->count; i++) {
        const float *row = row_of(matrix->rows, i) + column;
        prefetch_later_row(matrix, row, ahead, vectors * LANES);
        UNROLLED (v, vectors) {
            sums[v] =
                vec_axpy(weights[i], load_some(row + v * LANES, v + 1 < vectors ? LANES : last_lanes, 0), sums[v]);
        }
    }
    UNROLLED (v, vectors) {
        vec_store(result + column + v * LANES, sums[v]);
    }
}

static void weigh_rows(const block_of_rows *matrix, const float *weights, float *result) {
    const size_t stretch = GEMV_VECTORS * (size_t)LANES;
    size_t column = 0;
    for (; column + 2 * stretch <= matrix->floats; column += 2 * stretch) {
        weigh_columns(matrix, weights, column, 2 * (size_t)GEMV_VECTORS, LANES, result);
    }
    for (; column + stretch <= matrix->floats; column += stretch) {
        weigh_columns(matrix, weights, column, GEMV_VECTORS, LANES, result);
    }
    for (; column < matrix->floats; column += LANES) {
        weigh_columns(matrix, weights, column, 1, smaller(LANES, matrix->floats - column), result);
    }
}
