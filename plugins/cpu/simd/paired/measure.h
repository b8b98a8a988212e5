/* Template: measures the operands of a paired GEMM, and decides which rows may be paired. */

#define LEAST_SEEN (1.0F / 64) /* of a row's energy; the rest meets only small weights */
#define LEAST_SPREAD 4.0F      /* elements that a row's energy is spread over */
#define ENERGY_RANGE 0x1p80F   /* beyond this, or its inverse, the measures may have overflowed or underflowed */

typedef double wide_vec __attribute__((vector_size(LANES * sizeof(double))));

/* A column's cross term goes into every row's result, so its error would add up in a later sum over the rows. */
static void measure_columns(const panel_piece *piece, const float *signs, float *energies, float *crosses) {
    for (size_t column = 0; column < piece->width; column += LANES) {
        const float *from = piece->weights + column;
        vec energy[2] = {vec_zero(), vec_zero()};
        wide_vec cross = {0};
        for (size_t k = 0; k < piece->k_count; k += 2, from += 2 * piece->width) {
            vec first = vec_load(from);
            vec second = k + 1 < piece->k_count ? vec_load(from + piece->width) : vec_zero();
            energy[0] = vec_fma(first, first, energy[0]);
            energy[1] = vec_fma(second, second, energy[1]);
            cross += __builtin_convertvector(first * signs[k], wide_vec) * __builtin_convertvector(second, wide_vec);
        }
        vec_store(energies + column, energy[0] + energy[1]);
        vec_store(crosses + column, -__builtin_convertvector(cross, vec));
    }
}

static void measure_shares(const panel_piece *piece, const float *factors, float tiny, float *shares, float *counts) {
    const size_t vectors = piece->width / LANES;
    vec found[MOST_VECTORS] = {0};
    vec quad_before[MOST_VECTORS] = {0};
    for (size_t k = 0; k < piece->k_count; k += 4) {
        vec sums[4] = {0};
        vec quad[MOST_VECTORS] = {0};
        UNROLLED (i, 4) {
            UNROLLED (v, MOST_VECTORS) {
                if (v < vectors && k + i < piece->k_count) {
                    vec x = vec_load(piece->weights + (k + i) * piece->width + v * LANES);
                    vec share = x * x * vec_load(factors + v * LANES);
                    sums[i] += share;
                    quad[v] += share;
                    found[v] = vec_if_less(share, vec_splat(tiny), found[v] + 1.0F, found[v]);
                }
            }
        }
        UNROLLED (v, MOST_VECTORS) {
            vec gap_limit = vec_splat(k > 0 && k + 4 <= piece->k_count ? FLT_MIN : 0);
            found[v] = vec_if_less(quad_before[v] + quad[v], gap_limit, vec_splat((float)piece->k_count), found[v]);
            quad_before[v] = quad[v];
        }
        vec totals = sum_four(sums);
        memcpy(shares + k, &totals, 4 * sizeof(float));
    }
    memcpy(counts, found, piece->width * sizeof(float));
}

enum {
    ROW_ENERGY,
    ROW_SEEN, /* the energy, weighted by the shares */
    ROW_SIZE, /* the sum of the magnitudes */
    ROW_CROSS
};

INLINE void add_measures(vec *sums, vec x, const paired_terms *terms, size_t k) {
    vec square = x * x;
    sums[ROW_ENERGY] += square;
    sums[ROW_SEEN] = vec_fma(square, vec_load(terms->shares + k), sums[ROW_SEEN]);
    sums[ROW_SIZE] += vec_abs(x);
    sums[ROW_CROSS] = vec_fma(x * vec_load(terms->signs + k), vec_swap_lanes(x, 1), sums[ROW_CROSS]);
}

INLINE vec measure_row(const float *row, size_t count, const paired_terms *terms) {
    vec sums[4] = {0};
    size_t k = 0;
    for (; k + LANES <= count; k += LANES) {
        add_measures(sums, vec_load(row + k), terms, k);
    }
    if (k < count) {
        add_measures(sums, vec_load_part(row + k, count - k, 0.0F), terms, k);
    }
    return sum_four(sums);
}

INLINE float power_of_two(int exponent) {
    uint32_t bits = (uint32_t)(127 + exponent) << 23;
    float power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

/* The n for which `ratio` / 4^n lies between 1/2 and 2. */
INLINE int half_exponent(float ratio) {
    uint32_t bits;
    memcpy(&bits, &ratio, sizeof bits);
    return (int)(bits >> 24) - 63;
}

/* Returns the row's scale. */
INLINE float judge_row(vec measures, float column_energy, paired_row *row) {
    float energy = measures[ROW_ENERGY];
    float size = measures[ROW_SIZE];
    if (energy > 1 / ENERGY_RANGE && energy < ENERGY_RANGE && measures[ROW_SEEN] >= LEAST_SEEN * energy &&
        size * size >= LEAST_SPREAD * energy) {
        int exponent = half_exponent(energy / column_energy);
        float scale = power_of_two(-exponent);
        *row = (paired_row){.factor = power_of_two(exponent), .cross = -measures[ROW_CROSS] * scale * scale};
        return scale;
    }
    *row = size == 0 ? (paired_row){0} : (paired_row){.factor = 1, .cross = NAN};
    return 1;
}

INLINE void scale_row(const float *row, size_t count, float scale, float *to) {
    size_t k = 0;
    for (; k + LANES <= count; k += LANES) {
        vec_store(to + k, vec_load(row + k) * scale);
    }
    if (k < count) {
        vec_store(to + k, vec_load_part(row + k, count - k, 0.0F) * scale);
    }
}

/* A row is scaled after the next is measured, which hides the latency of its verdict. */
static void prepare_rows(gemm_args *work, const paired_terms *given, float *to, size_t stride, paired_row *rows) {
    const paired_terms terms = *given;
    const strided_rows from = {work->left, (ptrdiff_t)work->left_stride};
    const size_t count = work->rows;
    const size_t k_count = work->k_size;
    float scale = 1;
    for (size_t row = 0, first_alike = 0; row <= count; row++) {
        float next_scale = 1;
        if (row < count) {
            next_scale = judge_row(measure_row(row_of(from, row), k_count, &terms), *terms.energy, rows + row);
            first_alike = !isnan(rows[row].cross) == !isnan(rows[first_alike].cross) ? first_alike : row;
            rows[first_alike].alike++;
        }
        if (row > 0) {
            scale_row(row_of(from, row - 1), k_count, scale, to + (row - 1) * stride);
        }
        scale = next_scale;
    }
    work->left = to;
    work->left_stride = stride;
}
