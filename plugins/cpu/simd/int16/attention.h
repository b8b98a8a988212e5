/*
 * Template: attention with both products in int16, and one query in each lane as in kernels/attention.h.
 *
 * Each query and each key has a scale, and so has each column of a block's values. The weights are relative to the
 * query's best score in the block, so a block that matters little keeps its digits too. No sum overflows, for the
 * reason that quantise.h gives: 46100^2 < 2^31, and with at most LARGEST_WEIGHT for each of 64 weights, 131024 * 16378
 * < 2^31.
 */
#define SCORE_NORM 46000.0F
#define VALUE_NORM 16370.0F
#define LARGEST_SCALE                                                                                                  \
    0x1p64F                /* of keys and values: a sum times this cannot overflow before its other factors apply      \
                            */
#define LEAST_VALUE 128.0F /* the largest quantised element of a key's value must reach this */
#define LARGEST_WEIGHT 16378.0F
#define OCTAVE 4096 /* steps of a score that halve its weight */
#define TILE_ROWS 4
#define QUERY_VECTORS 3
#define QUERY_WIDTH ((size_t)QUERY_VECTORS * LANES) /* as in the f32 kernel */
#define LOG2_E 1.44269504F

typedef vec sum_tile[TILE_ROWS][QUERY_VECTORS];

/* ---- Quantising ---- */

static void quantise_queries(const key_block *block, float *queries) {
    for (size_t query = 0; query < block->query_count; query += LANES) {
        column_vector columns = {block->queries + query, block->key_size, QUERY_WIDTH, LANES};
        quantise_columns(columns, SCORE_NORM, queries + query, QUERY_WIDTH);
    }
}

INLINE size_t values_offset(const key_block *block) {
    return INT16_BLOCK_HEADER + int16_row_floats(block->key_size) * ATTEND_KEYS;
}

INLINE bool are_moderate(vec scales) {
    return !vec_nonzero_lanes(vec_if_less(scales, vec_splat(LARGEST_SCALE), vec_zero(), vec_splat(1.0F)));
}

/* False if far larger values in the block, which a mask may even hide, leave this one too few digits. */
INLINE bool keeps_digits(const float *value, size_t size, const float *scales) {
    unsigned is_nonzero = 0;
    for (size_t column = 0; column < size; column += LANES) {
        vec x = vec_abs(load_or_zero(value, column, size));
        if (vec_nonzero_lanes(vec_if_less(x, vec_load(scales + column) * LEAST_VALUE, vec_zero(), x))) {
            return true;
        }
        is_nonzero |= vec_nonzero_lanes(x);
    }
    return !is_nonzero;
}

static void quantise_keys(const key_block *block, float *keys_and_values) {
    bool suits = true;
    for (size_t key = 0; key < block->count; key += LANES) {
        column_vector columns = {block->keys + key, block->key_size, ATTEND_KEYS, LANES};
        float *to = keys_and_values + INT16_BLOCK_HEADER + key;
        suits &= are_moderate(quantise_columns(columns, SCORE_NORM, to, ATTEND_KEYS));
    }
    const size_t size = block->value_size;
    const size_t stride = int16_value_stride(size);
    float *values = keys_and_values + values_offset(block);
    for (size_t column = 0; column < size; column += LANES) {
        column_vector columns = {block->values + column, block->count, size, smaller(size - column, LANES)};
        suits &= are_moderate(quantise_columns(columns, VALUE_NORM, values + column, stride));
    }
    for (size_t key = 0; suits && key < block->count; key++) {
        suits = keeps_digits(block->values + key * size, size, values + int16_quad_floats(block->count) * stride);
    }
    *keys_and_values = suits;
}

/* ---- The products ---- */

/*
 * A GEMM microkernel. The factors for one word of K are adjacent, and those for the next are `stride` floats later.
 * Returns the factors' scales.
 */
INLINE const float *multiply_tile(sum_tile sums, const float *factors, size_t stride, const float *lines, size_t words,
                                  const float *line_offsets, size_t vectors) {
    const float *scales = factors + words * stride;
    UNROLLED (row, TILE_ROWS) {
        UNROLLED (v, vectors) {
            sums[row][v] = is_paired(v, vectors)
                               ? add_words(splat_at(scales + stride + row), vec_load(line_offsets + v * LANES))
                               : vec_zero();
        }
    }
    do {
#if LANES == 16
        vec right[2 * QUERY_VECTORS];
        load_words(right, lines, vectors);
        load_words(right + vectors, lines + QUERY_WIDTH, vectors);
        UNROLLED (row, TILE_ROWS) {
            add_quad(sums[row], splat_at(factors + row), splat_at(factors + stride + row), right, vectors);
        }
#else
        /* With sixteen registers, each row must load its third vector again. */
        UNROLLED (word, 2) {
            const float *line = lines + word * QUERY_WIDTH;
            vec right[] = {vec_load(line), vec_load(line + LANES)};
            UNROLLED (row, TILE_ROWS) {
                vec factor = splat_at(factors + word * stride + row);
                OPAQUE(lines);
                UNROLLED (v, vectors) {
                    vec x = v < 2 ? right[v] : vec_load(lines + word * QUERY_WIDTH + v * LANES);
                    sums[row][v] = pairs_multiply_add(factor, x, sums[row][v]);
                    KEEP_IN_REGISTER(sums[row][v]);
                }
            }
        }
#endif
        lines += 2 * QUERY_WIDTH;
        factors += 2 * stride;
    } while (factors != scales);
    return scales;
}

/* What one call knows of each vector of queries. */
typedef struct query_lanes {
    vec units[QUERY_VECTORS];  /* a stored score times this is the true one */
    vec maxima[QUERY_VECTORS]; /* of the stored scores */
    vec totals[QUERY_VECTORS];
    vec offsets[QUERY_VECTORS]; /* of the weights, for pairing */
} query_lanes;

INLINE vec apply_mask(const key_block *block, size_t key, size_t v, vec scores) {
    vec mask = block->scores_hold_mask ? vec_load(block->scores + key * QUERY_WIDTH + v * LANES)
                                       : splat_at(block->key_mask + key);
    return vec_if_less(vec_splat(HIDING_MASK), mask, scores + mask, mask);
}

/* Without a mask, the queries' scales are left for the exponential, which multiplies anyway. */
INLINE void score_keys(const key_block *block, const float *queries, const float *keys, bool is_masked,
                       query_lanes *lanes, size_t vectors) {
    const size_t words = int16_quad_floats(block->key_size);
    const float *query_scales = queries + words * QUERY_WIDTH;
    UNROLLED (v, vectors) {
        lanes->units[v] = is_masked ? vec_splat(1.0F) : vec_load(query_scales + v * LANES);
        lanes->maxima[v] = vec_splat(-FLT_MAX);
    }
    for (size_t first = 0; first < block->count; first += TILE_ROWS) {
        sum_tile sums;
        const float *scales =
            multiply_tile(sums, keys + first, ATTEND_KEYS, queries, words, query_scales + QUERY_WIDTH, vectors);
        UNROLLED (row, TILE_ROWS) {
            float *line = block->scores + (first + row) * QUERY_WIDTH;
            if (__builtin_expect(first + row >= block->count, false)) {
                UNROLLED (v, vectors) {
                    vec_store(line + v * LANES, vec_splat(-INFINITY));
                }
                continue;
            }
            UNROLLED (v, vectors) {
                vec scores = vec_from_integers(sums[row][v]) * splat_at(scales + row);
                if (is_masked) {
                    scores = apply_mask(block, first + row, v, scores * vec_load(query_scales + v * LANES));
                }
                lanes->maxima[v] =
                    is_masked ? vec_max_or_nan(scores, lanes->maxima[v]) : vec_max(scores, lanes->maxima[v]);
                vec_store(line + v * LANES, scores);
            }
        }
    }
}

/*
 * Replaces each uint16 x with LARGEST_WEIGHT * 2^(-x / OCTAVE), rounded. The cubic for the fraction of an octave is a
 * minimax fit, whose relative error is 1.4e-04. The vectors are interleaved, as in exp_between.
 */
INLINE void exponentiate_pairs(vec *x, size_t count) {
    static const int32_t terms[] = {1276, 7537, 22637, 32753}; /* their signs alternate */
    vec fractions[2 * QUERY_VECTORS];
    vec sums[2 * QUERY_VECTORS];
    UNROLLED (i, count) {
        fractions[i] = (vec)((vec_halves)x[i] << 4);
        sums[i] = splat_word(terms[0] * 0x10001);
    }
    UNROLLED (term, 3) {
        UNROLLED (i, count) {
            vec_halves product = (vec_halves)high_products(sums[i], fractions[i]);
            sums[i] = (vec)((vec_halves)splat_word(terms[term + 1] * 0x10001) - product);
            KEEP_IN_REGISTER(sums[i]);
        }
    }
    UNROLLED (i, count) {
        x[i] = shift_and_halve(sums[i], (vec)((vec_halves)x[i] >> 12));
    }
}

/* How far each of two keys' scores lies below the best, as a pair of uint16. The largest gap has a weight of 0. */
INLINE vec pair_of_gaps(const float *scores, vec best, vec slope) {
    vec gaps[2];
    UNROLLED (i, 2) {
        vec gap = vec_fma(best - vec_load(scores + i * QUERY_WIDTH), slope, vec_splat(ROUNDER));
        gaps[i] = vec_min(gap, vec_splat(ROUNDER + 15 * OCTAVE - 1));
    }
    return join_low_halves(gaps[0], gaps[1]);
}

/* Turns the scores into quantised weights, which take the first half of their lines. */
INLINE void weigh_keys(const key_block *block, query_lanes *lanes, size_t vectors) {
    vec slopes[QUERY_VECTORS];
    vec totals[QUERY_VECTORS];
    vec products[QUERY_VECTORS];
    UNROLLED (v, vectors) {
        slopes[v] = vec_min(lanes->units[v] * (LOG2_E * OCTAVE), vec_splat(FLT_MAX));
        totals[v] = products[v] = vec_zero();
    }
    for (size_t key = 0; key < block->count; key += 4) {
        for (size_t row = key; row < smaller(key + 4, block->prefetch.count); row++) {
            prefetch_floats((uintptr_t)row_of(block->prefetch.rows, row), block->prefetch.floats);
        }
        vec words[2 * QUERY_VECTORS];
        UNROLLED (i, 2 * vectors) {
            const float *scores = block->scores + (key + i % 2 * 2) * QUERY_WIDTH + i / 2 * LANES;
            words[i] = pair_of_gaps(scores, lanes->maxima[i / 2], slopes[i / 2]);
            KEEP_IN_REGISTER(words[i]);
        }
        exponentiate_pairs(words, 2 * vectors);
        UNROLLED (v, vectors) {
            vec_store(block->scores + key / 2 * QUERY_WIDTH + v * LANES, words[2 * v]);
            vec_store(block->scores + (key / 2 + 1) * QUERY_WIDTH + v * LANES, words[2 * v + 1]);
            totals[v] = pairs_multiply_add(add_pairs(words[2 * v], words[2 * v + 1]), splat_word(0x10001), totals[v]);
            if (is_paired(v, vectors)) {
                products[v] = pairs_multiply_add(words[2 * v], words[2 * v + 1], products[v]);
            }
        }
    }
    UNROLLED (v, vectors) {
        /* The integers have lost a NaN or an infinity among the scores. */
        lanes->totals[v] = vec_fma(lanes->maxima[v] * 0.0F, lanes->units[v], vec_from_integers(totals[v]));
        lanes->offsets[v] = (vec)(-(vec_bits)products[v]);
    }
}

/* Merges the block into the online softmax. Earlier sums are multiplied by `kept`, and this block's by `added`. */
INLINE void weigh_values(const key_block *block, const float *values, const query_lanes *lanes, size_t vectors) {
    vec kept[QUERY_VECTORS];
    vec added[QUERY_VECTORS];
    UNROLLED (v, vectors) {
        vec before = vec_load(block->maxima + v * LANES);
        vec own = lanes->maxima[v] * lanes->units[v];
        vec gap = -vec_abs(own - before);
        vec lower;
        exp_between(&gap, EXP_FLOOR + 20.0F, &lower, 1); /* the higher floor avoids subnormal products */
        kept[v] = vec_if_less(before, own, lower, vec_splat(1.0F));
        added[v] = vec_if_less(before, own, vec_splat(1.0F), lower) * (1.0F / LARGEST_WEIGHT);
        vec_store(block->maxima + v * LANES, vec_max(own, before));
        float *totals = block->totals + v * LANES;
        vec_store(totals, vec_fma(vec_load(totals), kept[v], lanes->totals[v] * added[v]));
    }
    const size_t words = int16_quad_floats(block->count);
    for (size_t column = 0; column < block->value_size; column += TILE_ROWS) {
        sum_tile sums;
        const float *scales = multiply_tile(sums, values + column, int16_value_stride(block->value_size), block->scores,
                                            words, (const float *)lanes->offsets, vectors);
        UNROLLED (row, TILE_ROWS) {
            UNROLLED (v, vectors) {
                float *at = block->weighted + (column + row) * QUERY_WIDTH + v * LANES;
                vec sum = vec_from_integers(sums[row][v]) * splat_at(scales + row);
                vec_store(at, vec_fma(sum, added[v], vec_load(at) * kept[v]));
            }
        }
    }
}

INLINE bool has_mask(const key_block *block) {
    unsigned is_nonzero = block->scores_hold_mask;
    for (size_t key = 0; !is_nonzero && block->key_mask && key < block->count; key += LANES) {
        is_nonzero = vec_nonzero_lanes(load_or_zero(block->key_mask, key, block->count));
    }
    return is_nonzero;
}

INLINE void attend_vectors(const key_block *block, const float *queries, const float *keys_and_values, size_t vectors) {
    query_lanes lanes;
    if (has_mask(block)) {
        score_keys(block, queries, keys_and_values + INT16_BLOCK_HEADER, true, &lanes, vectors);
    } else {
        score_keys(block, queries, keys_and_values + INT16_BLOCK_HEADER, false, &lanes, vectors);
    }
    weigh_keys(block, &lanes, vectors);
    weigh_values(block, keys_and_values + values_offset(block), &lanes, vectors);
}

static bool attend_int16(const key_block *given, const float *queries, const float *keys_and_values) {
    if (*keys_and_values == 0) {
        return false;
    }
    const key_block block = *given; /* a local copy, which no store can alias */
    if (block.query_count <= LANES) {
        attend_vectors(&block, queries, keys_and_values, 1);
    } else if (block.query_count <= QUERY_WIDTH - LANES) {
        attend_vectors(&block, queries, keys_and_values, 2);
    } else {
        attend_vectors(&block, queries, keys_and_values, QUERY_VECTORS);
    }
    return true;
}
