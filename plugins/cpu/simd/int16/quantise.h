/*
 * Template: quantising on x86.
 *
 * Each row is scaled to a 2-norm of at most ROW_NORM, and each column to at most COLUMN_NORM. By Cauchy-Schwarz, no sum
 * exceeds the two norms multiplied. Rounding adds at most sqrt(MAX_INT16_K) / 2 = 32 to a norm, and the error of
 * measuring it less than 16, so no sum overflows: 32748 * 65448 < 2^31. No element exceeds LARGEST_ELEMENT, even where
 * the ISA does not pair, so all ISAs give the same bits.
 */
#define ROW_NORM 32700.0F
#define COLUMN_NORM 65400.0F
#define LEAST_SIZE 0x1p-110F /* a floor on a row's or column's size, which keeps its scale normal */
#define ROWS_TOGETHER 4
#define VECTORS_OF_SIXTEEN (16 / LANES) /* squares are summed in 16 lanes, for the same bits at every ISA */

/* ---- Rows ---- */

/* Loads the vector at index `k` of a row, with zeros past the row's end. */
INLINE vec load_or_zero(const float *row, size_t k, size_t k_size) {
    return k < k_size ? load_some(row + k, smaller(k_size - k, LANES), 0.0F) : vec_zero();
}

INLINE void add_squares(vec sums[ROWS_TOGETHER][VECTORS_OF_SIXTEEN], const float *const *rows, size_t k, size_t left) {
    UNROLLED (row, ROWS_TOGETHER) {
        UNROLLED (v, VECTORS_OF_SIXTEEN) {
            vec x = load_or_zero(rows[row] + k, v * LANES, left);
            sums[row][v] = vec_fma(x, x, sums[row][v]);
        }
    }
}

typedef enum lane_fold {
    FOLD_SUM,
    FOLD_MAX,
    FOLD_WORDS
} lane_fold;

INLINE __m256 fold_pair(lane_fold kind, __m256 a, __m256 b) {
    switch (kind) {
    case FOLD_SUM:
        return _mm256_add_ps(a, b);
    case FOLD_MAX:
        return _mm256_max_ps(a, b);
    default:
        return (__m256)_mm256_add_epi32((__m256i)a, (__m256i)b);
    }
}

/* Reduces the sixteen lanes of each row. */
INLINE __m128 fold_rows(lane_fold kind, vec lanes[ROWS_TOGETHER][VECTORS_OF_SIXTEEN]) {
    __m256 x[ROWS_TOGETHER];
    UNROLLED (row, ROWS_TOGETHER) {
        x[row] = fold_pair(kind, eight_of(lanes[row], 0), eight_of(lanes[row], 1));
    }
    __m256 low = fold_pair(kind, _mm256_unpacklo_ps(x[0], x[1]), _mm256_unpackhi_ps(x[0], x[1]));
    __m256 high = fold_pair(kind, _mm256_unpacklo_ps(x[2], x[3]), _mm256_unpackhi_ps(x[2], x[3]));
    __m256 all = fold_pair(kind, _mm256_shuffle_ps(low, high, 0x44), _mm256_shuffle_ps(low, high, 0xee));
    return _mm256_castps256_ps128(fold_pair(kind, all, _mm256_permute2f128_ps(all, all, 1)));
}

/* The squares of the sizes to scale to ROW_NORM: the norm, or twice the largest element, which one lane's sum bounds.
 */
INLINE __m128 squared_sizes(const float *const *rows, size_t k_size) {
    vec sums[ROWS_TOGETHER][VECTORS_OF_SIXTEEN] = {0};
    size_t k = 0;
    for (; k + 16 <= k_size; k += 16) {
        add_squares(sums, rows, k, 16);
    }
    if (k < k_size) {
        add_squares(sums, rows, k, k_size - k);
    }
    return _mm_max_ps(4.0F * fold_rows(FOLD_MAX, sums), fold_rows(FOLD_SUM, sums)); /* a NaN in the second wins */
}

/* The slow path, for a row whose squares overflow or underflow a float. Rows of zeros are common, and return early. */
static __attribute__((noinline)) float unusual_factor(const float *row, size_t k_size) {
    unsigned is_nonzero = 0;
    for (size_t k = 0; k < k_size; k += LANES) {
        is_nonzero |= vec_nonzero_lanes(load_or_zero(row, k, k_size));
    }
    if (!is_nonzero) {
        return 1;
    }
    double squares = 0;
    double largest = 0;
    for (size_t k = 0; k < k_size; k++) {
        double square = (double)row[k] * row[k];
        squares += square;
        largest = square > largest ? square : largest;
    }
    return isfinite(squares) ? (float)(ROW_NORM / fmax(sqrt(fmax(squares, 4 * largest)), LEAST_SIZE)) : NAN;
}

/* Quantises two vectors into one, and adds the products of each quad's two words to `products`. */
INLINE void narrow_to_int16(const float *from, size_t left, vec factor, float *to, vec *products) {
    vec first = vec_fma(load_or_zero(from, 0, left), factor, vec_splat(ROUNDER));
    vec second = vec_fma(load_or_zero(from, LANES, left), factor, vec_splat(ROUNDER));
    vec words = narrow_low_halves(first, second);
    vec_store(to, words);
    if (IS_PAIRING) {
        typedef uint64_t vec_quads __attribute__((vector_size(sizeof(vec))));
        *products = pairs_multiply_add(words, (vec)((vec_quads)words >> 32), *products);
    }
}

/* A row with an infinity or a NaN gets NaN, so its integers do not matter. */
INLINE __m128 factors_of(const float *const *rows, size_t k_size) {
    __m128 squares = squared_sizes(rows, k_size);
    __m128 factors = ROW_NORM / _mm_sqrt_ps(squares);
    int usual = _mm_movemask_ps((__m128)((squares > 0x1p-80F) & (squares < INFINITY)));
    if (usual != (1 << ROWS_TOGETHER) - 1) {
        UNROLLED (row, ROWS_TOGETHER) {
            factors[row] = usual >> row & 1 ? factors[row] : unusual_factor(rows[row], k_size);
        }
    }
    return factors;
}

INLINE void quantise_together(const float *const *rows, size_t k_size, __m128 factors, float *const *to) {
    const size_t stretch = 2 * (size_t)LANES;
    vec splats[ROWS_TOGETHER];
    UNROLLED (row, ROWS_TOGETHER) {
        splats[row] = vec_splat(factors[row]);
    }
    vec products[ROWS_TOGETHER][VECTORS_OF_SIXTEEN] = {0};
    size_t k = 0;
    for (; k + stretch <= k_size; k += stretch) {
        UNROLLED (row, ROWS_TOGETHER) {
            narrow_to_int16(rows[row] + k, stretch, splats[row], to[row] + k / 2, products[row]);
        }
    }
    if (k < k_size) {
        UNROLLED (row, ROWS_TOGETHER) {
            narrow_to_int16(rows[row] + k, k_size - k, splats[row], to[row] + k / 2, products[row]);
        }
    }
    __m128 scales = 1.0F / factors;
    __m128 offsets = (__m128)_mm_sub_epi32(_mm_setzero_si128(), (__m128i)fold_rows(FOLD_WORDS, products));
    const __m128 trailers[] = {_mm_unpacklo_ps(scales, offsets), _mm_unpackhi_ps(scales, offsets)};
    UNROLLED (row, ROWS_TOGETHER) {
        memcpy(to[row] + int16_quad_floats(k_size), (const float *)trailers + 2 * row, 2 * sizeof(float));
    }
}

/* A short group repeats the last row. */
INLINE void find_group(strided_rows from, size_t first, size_t rows, const float **group) {
    UNROLLED (i, ROWS_TOGETHER) {
        group[i] = row_of(from, smaller(first + i, rows - 1));
    }
}

/* The factors take a long chain of dependent instructions, so they are computed one group ahead. */
static void quantise_rows(strided_rows from, size_t rows, size_t k_size, float *to, size_t to_stride) {
    __m128 factors = _mm_setzero_ps();
    for (size_t next = 0; next < rows + ROWS_TOGETHER; next += ROWS_TOGETHER) {
        const float *sources[ROWS_TOGETHER];
        __m128 next_factors = factors;
        if (next < rows) {
            find_group(from, next, rows, sources);
            next_factors = factors_of(sources, k_size);
        }
        if (next > 0) {
            float *results[ROWS_TOGETHER];
            find_group(from, next - ROWS_TOGETHER, rows, sources);
            UNROLLED (i, ROWS_TOGETHER) {
                results[i] = to + smaller(next - ROWS_TOGETHER + i, rows - 1) * to_stride;
            }
            quantise_together(sources, k_size, factors, results);
        }
        factors = next_factors;
    }
}

/* ---- Columns ---- */

/* One vector of a matrix's columns. `lanes` of them exist. */
typedef struct column_vector {
    const float *first;
    size_t k_size, stride, lanes;
} column_vector;

INLINE vec load_element(column_vector columns, size_t k) {
    return load_some(columns.first + k * columns.stride, columns.lanes, 0.0F);
}

/* The sum of the squares of `unit` times the elements, and the largest such square. */
INLINE vec sum_squares(column_vector columns, vec unit, vec *largest) {
    vec sums[2] = {0};
    vec maxima[2] = {0};
    for (size_t k = 0; k < columns.k_size; k += 2) {
        UNROLLED (i, 2) {
            vec x = k + i < columns.k_size ? load_element(columns, k + i) * unit : vec_zero();
            sums[i] += x * x;
            maxima[i] = vec_max(x * x, maxima[i]);
        }
    }
    *largest = vec_max(maxima[0], maxima[1]);
    return sums[0] + sums[1];
}

/* The slow path. Gives the lanes whose squares overflow or underflow a float a unit that keeps them in range. */
static __attribute__((noinline)) vec unusual_unit(column_vector columns, vec is_unusual) {
    vec largest = vec_splat(LEAST_SIZE);
    for (size_t k = 0; k < columns.k_size; k++) {
        largest = vec_max(vec_abs(load_element(columns, k)), largest);
    }
    return vec_if_less(vec_zero(), is_unusual, 1.0F / largest, vec_splat(1.0F));
}

/* What scales each column to at most `norm` and LARGEST_ELEMENT; NaN for one that holds an infinity or a NaN. */
INLINE vec column_factors(column_vector columns, float norm) {
    vec unit = vec_splat(1.0F);
    vec largest;
    vec squares = sum_squares(columns, unit, &largest);
    vec is_unusual = vec_if_less(vec_splat(0x1p-80F), squares, vec_zero(), unit);
    is_unusual = vec_if_less(squares, vec_splat(0x1p100F), is_unusual, unit);
    if (vec_nonzero_lanes(is_unusual)) {
        unit = unusual_unit(columns, is_unusual);
        squares = sum_squares(columns, unit, &largest);
        largest = vec_max(largest, is_unusual);
    }
    float ratio = norm / LARGEST_ELEMENT;
    return unit * (norm / vec_sqrt(vec_if_nan(squares, vec_max(largest * (ratio * ratio), squares))));
}

INLINE void quantise_quad(column_vector columns, size_t k, size_t left, vec factor, vec *words) {
    vec x[4];
    UNROLLED (i, 4) {
        x[i] = i < left ? vec_fma(load_element(columns, k + i), factor, vec_splat(ROUNDER)) : vec_zero();
    }
    words[0] = join_low_halves(x[0], x[1]);
    words[1] = join_low_halves(x[2], x[3]);
}

/* Writes whole vectors, `to_stride` floats apart. Returns the scales. */
INLINE vec quantise_columns(column_vector columns, float norm, float *to, size_t to_stride) {
    vec factor = column_factors(columns, norm);
    vec products = vec_zero();
    for (size_t k = 0; k < columns.k_size; k += 4, to += 2 * to_stride) {
        vec words[2];
        if (k + 4 <= columns.k_size) {
            quantise_quad(columns, k, 4, factor, words);
        } else {
            quantise_quad(columns, k, columns.k_size - k, factor, words);
        }
        vec_store(to, words[0]);
        vec_store(to + to_stride, words[1]);
        products = IS_PAIRING ? pairs_multiply_add(words[0], words[1], products) : products;
    }
    vec scales = 1.0F / factor;
    vec_store(to, scales);
    vec_store(to + to_stride, (vec)(-(vec_bits)products));
    return scales;
}

static void quantise_panel(const float *from, size_t k_size, size_t width, float *to) {
    for (size_t column = 0; column < width; column += LANES) {
        quantise_columns((column_vector){from + column, k_size, width, LANES}, COLUMN_NORM, to + column, width);
    }
}
