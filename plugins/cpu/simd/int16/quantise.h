/*
 * Template: the int16 kernels. They need an x86 vector layer, whose `vec` also carries integers, and these functions:
 *
 *   pairs_multiply_add     multiplies the two int16 pairs in each lane, and adds both results to the lane's int32 sum
 *   vec_round_to_integers  rounds to the nearest int32; vec_from_integers converts back
 *   vec_narrow             packs the int32 lanes of two vectors into one vector of int16, in order
 *   add_upper_eight        adds the last eight of sixteen floats to the first eight
 *
 * Each row is scaled to a 2-norm of ROW_NORM, and each column to at most COLUMN_NORM. By Cauchy-Schwarz, no sum exceeds
 * the two norms multiplied. Rounding adds at most sqrt(MAX_INT16_K) / 2 = 32 to a norm, and the error of measuring it
 * less than 16, so no sum overflows: 32748 * 65448 < 2^31. No element of a row exceeds the row's norm, so -32768 never
 * occurs.
 */
#include "cpu/simd/int16/int16.h"
#include "cpu/simd/kernels/vector_math.h"

#define ROW_NORM 32700.0F
#define COLUMN_NORM 65400.0F
#define LARGEST_WEIGHT 32760.0F
#define LEAST_SIZE 0x1p-110F /* a floor on a row's or column's size, which keeps its scale normal */
#define ROWS_TOGETHER 4
#define VECTORS_OF_SIXTEEN (16 / LANES) /* squares are summed in 16 lanes, for the same bits at every ISA */

/* Converts the integer sums to f32. The scales follow the last pair along K. */
INLINE void scale_sums(strip_sums sums, const gemm_args *work, size_t first_row, size_t rows, size_t vectors) {
    const float *column_scales = work->panel + work->k_size * vectors * LANES;
    UNROLLED (row, rows) {
        vec row_scale = vec_splat(work->left[(first_row + row) * work->left_stride + work->k_size]);
        UNROLLED (v, vectors) {
            sums[row][v] = vec_from_integers(sums[row][v]) * vec_load(column_scales + v * LANES) * row_scale;
            KEEP_IN_REGISTER(sums[row][v]);
        }
    }
}

#define MULTIPLY_ADD pairs_multiply_add
#define SCALE_SUMS scale_sums
#include "cpu/simd/kernels/gemm.h"

static void gemm_int16(const gemm_args *work) {
    gemm_args paired = *work;
    paired.k_size = divide_up(work->k_size, 2);
    gemm(&paired);
}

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

INLINE __m128 sums_of_squares(const float *const *rows, size_t k_size) {
    vec sums[ROWS_TOGETHER][VECTORS_OF_SIXTEEN] = {0};
    size_t k = 0;
    for (; k + 16 <= k_size; k += 16) {
        add_squares(sums, rows, k, 16);
    }
    if (k < k_size) {
        add_squares(sums, rows, k, k_size - k);
    }
    __m256 halves = _mm256_hadd_ps(_mm256_hadd_ps(add_upper_eight(sums[0]), add_upper_eight(sums[1])),
                                   _mm256_hadd_ps(add_upper_eight(sums[2]), add_upper_eight(sums[3])));
    return _mm256_castps256_ps128(halves) + _mm256_extractf128_ps(halves, 1);
}

/* The slow path, for a row whose squares overflow or underflow a float. Rows of zeros are common, and return early. */
static __attribute__((noinline)) float unusual_factor(const float *row, size_t k_size) {
    vec largest = vec_zero();
    for (size_t k = 0; k < k_size; k += LANES) {
        largest = vec_max_or_nan(largest, vec_abs(load_or_zero(row, k, k_size)));
    }
    __m256i summed = (__m256i)add_upper_eight((vec[]){largest, vec_zero()});
    if (_mm256_testz_si256(summed, summed)) {
        return 1;
    }
    double squares = 0;
    for (size_t k = 0; k < k_size; k++) {
        squares += (double)row[k] * row[k];
    }
    return isfinite(squares) ? (float)(ROW_NORM / fmax(sqrt(squares), LEAST_SIZE)) : NAN;
}

INLINE void narrow_to_int16(const float *from, size_t left, vec factor, float *to) {
    vec first = vec_round_to_integers(load_or_zero(from, 0, left) * factor);
    vec second = vec_round_to_integers(load_or_zero(from, LANES, left) * factor);
    vec_store(to, vec_narrow(first, second));
}

/* A row with an infinity or a NaN gets NaN as its scale, so its integers do not matter. */
INLINE void quantise_together(const float *const *rows, size_t k_size, float *const *to) {
    const size_t stretch = 2 * (size_t)LANES;
    __m128 squares = sums_of_squares(rows, k_size);
    float factors[ROWS_TOGETHER];
    _mm_storeu_ps(factors, ROW_NORM / _mm_sqrt_ps(squares));
    int usual = _mm_movemask_ps((__m128)((squares > 0x1p-80F) & (squares < INFINITY)));
    for (size_t row = 0; usual != (1 << ROWS_TOGETHER) - 1 && row < ROWS_TOGETHER; row++) {
        factors[row] = usual >> row & 1 ? factors[row] : unusual_factor(rows[row], k_size);
    }
    __m128 scales = 1.0F / _mm_loadu_ps(factors);
    vec splats[ROWS_TOGETHER];
    UNROLLED (row, ROWS_TOGETHER) {
        splats[row] = vec_splat(factors[row]);
    }
    size_t k = 0;
    for (; k + stretch <= k_size; k += stretch) {
        UNROLLED (row, ROWS_TOGETHER) {
            narrow_to_int16(rows[row] + k, stretch, splats[row], to[row] + k / 2);
        }
    }
    UNROLLED (row, ROWS_TOGETHER) {
        if (k < k_size) {
            narrow_to_int16(rows[row] + k, k_size - k, splats[row], to[row] + k / 2);
        }
        to[row][divide_up(k_size, 2)] = scales[row];
    }
}

static void quantise_rows(strided_rows from, size_t rows, size_t k_size, float *to, size_t to_stride) {
    for (size_t first = 0; first < rows; first += ROWS_TOGETHER) {
        const float *sources[ROWS_TOGETHER];
        float *results[ROWS_TOGETHER];
        UNROLLED (i, ROWS_TOGETHER) {
            size_t row = smaller(first + i, rows - 1); /* a short group repeats the last row */
            sources[i] = row_of(from, row);
            results[i] = to + row * to_stride;
        }
        quantise_together(sources, k_size, results);
    }
}

/* One vector of columns. Dividing by the largest weight first keeps the squares in range. */
static void quantise_columns(const float *from, size_t k_size, size_t width, float *to) {
    vec largest = vec_splat(LEAST_SIZE);
    for (size_t k = 0; k < k_size; k++) {
        largest = vec_max(vec_abs(vec_load(from + k * width)), largest);
    }
    vec inverse = 1.0F / largest;
    vec squares = vec_splat(0x1p-20F);
    for (size_t k = 0; k < k_size; k++) {
        vec x = vec_load(from + k * width) * inverse;
        squares = vec_fma(x, x, squares);
    }
    vec factor = inverse * vec_if_nan(squares, vec_min(COLUMN_NORM / vec_sqrt(squares), vec_splat(LARGEST_WEIGHT)));
    for (size_t k = 0; k < k_size; k += 2, to += width) {
        vec even = vec_round_to_integers(vec_load(from + k * width) * factor);
        vec odd = k + 1 < k_size ? vec_round_to_integers(vec_load(from + (k + 1) * width) * factor) : vec_zero();
        vec_store(to, (vec)(((vec_bits)even & 0xffffU) | (vec_bits)odd << 16));
    }
    vec_store(to, 1.0F / factor);
}

static void quantise_panel(const float *from, size_t k_size, size_t width, float *to) {
    for (size_t column = 0; column < width; column += LANES) {
        quantise_columns(from + column, k_size, width, to + column);
    }
}

const int16_kernels KERNELS = {
    .name = KERNELS_NAME,
    .least_weights = LEAST_WEIGHTS,
    .least_winograd_weights = LEAST_WINOGRAD_WEIGHTS,
    .quantise_rows = quantise_rows,
    .quantise_panel = quantise_panel,
    .gemm = gemm_int16,
};
