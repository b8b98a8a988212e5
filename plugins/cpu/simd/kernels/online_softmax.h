/*
 * Template: the softmax of attention, with one query in each lane. The softmax then never crosses lanes, and both GEMMs
 * fill whole register tiles however small the heads are. The softmax is online: keys come in blocks, and when a block
 * raises a query's maximum score, the sums of the earlier blocks are rescaled to match.
 */

#define ATTEND_ROWS (STRIP_ROWS >= 8 ? 8 : 4)
#define ATTEND_VECTORS (STRIP_ROWS * PANEL_VECTORS >= 3 * ATTEND_ROWS ? 3 : 2)
#define ATTEND_WIDTH ((size_t)ATTEND_VECTORS * LANES)

typedef vec attend_tile[ATTEND_ROWS][ATTEND_VECTORS];

INLINE void add_to_rescaled(attend_tile sums, const vec *rescales, float *lines, size_t vectors) {
    UNROLLED (row, ATTEND_ROWS) {
        UNROLLED (v, vectors) {
            float *at = lines + row * ATTEND_WIDTH + v * LANES;
            vec_store(at, vec_fma(vec_load(at), rescales[v], sums[row][v]));
        }
    }
}

INLINE vec masked(vec scores, vec mask) {
    return vec_if_less(vec_splat(HIDING_MASK), mask, scores + mask, mask);
}

/* Masks and stores the scores of a tile of keys, and raises `maxima` to them. */
INLINE void store_scores(const key_block *block, attend_tile sums, size_t key, vec *maxima, size_t vectors) {
    float *scores = block->scores + key * ATTEND_WIDTH;
    UNROLLED (row, ATTEND_ROWS) {
        if (key + row < block->count) {
            if (block->scores_hold_mask) {
                UNROLLED (v, vectors) {
                    sums[row][v] = masked(sums[row][v], vec_load(scores + row * ATTEND_WIDTH + v * LANES));
                }
            } else if (block->key_mask && block->key_mask[key + row] != 0) {
                UNROLLED (v, vectors) {
                    sums[row][v] = masked(sums[row][v], vec_splat(block->key_mask[key + row]));
                }
            }
            UNROLLED (v, vectors) {
                maxima[v] = vec_max(sums[row][v], maxima[v]);
                vec_store(scores + row * ATTEND_WIDTH + v * LANES, sums[row][v]);
            }
        }
    }
}

/*
 * exp(x) for x <= 0, flushed to 0 where the result times a small value could be subnormal. The range reduction takes a
 * single step, whose error of at most 1e-7 |x| is no more than the rounding of x itself.
 */
INLINE vec exp_of_score(vec x) {
    static const float terms[] = {0.00132647365F, 0.00967151588F, 0.0555073375F, 0.24022242F, 0.693146978F, 1.0F};
    const float rounder = 12582912.0F + 127.0F; /* as in split_exp */
    vec rounded = vec_axpy(1.44269504F, x, vec_splat(rounder));
    vec rest = vec_axpy(1.44269504F, x, rounder - rounded);
    vec result = polynomial(rest, terms, 6) * (vec)((vec_bits)rounded << 23);
    return vec_if_less(x, vec_splat(EXP_FLOOR + 10.0F), vec_zero(), result);
}

/* Turns the scores into weights, and adds them to `totals`. */
INLINE void weigh_keys(const key_block *block, const vec *maxima, vec *totals, size_t vectors) {
    float *scores = block->scores;
    for (size_t key = 0; key < block->count; key++, scores += ATTEND_WIDTH) {
        if (key < block->prefetch.count) {
            prefetch_floats((uintptr_t)row_of(block->prefetch.rows, key), block->prefetch.floats);
        }
        UNROLLED (v, vectors) {
            vec weight = exp_of_score(vec_load(scores + v * LANES) - maxima[v]);
            vec_store(scores + v * LANES, weight);
            totals[v] += weight;
        }
    }
}

/* Turns the scores into weights, given the new `maxima`. Finds what the earlier sums must be multiplied by. */
INLINE void update_softmax(const key_block *block, const vec *maxima, float total_factor, vec *rescales,
                           size_t vectors) {
    vec totals[ATTEND_VECTORS];
    UNROLLED (v, vectors) {
        rescales[v] = exp_of_score(vec_load(block->maxima + v * LANES) - maxima[v]);
        vec_store(block->maxima + v * LANES, maxima[v]);
        totals[v] = vec_zero();
    }
    weigh_keys(block, maxima, totals, vectors);
    UNROLLED (v, vectors) {
        float *at = block->totals + v * LANES;
        vec_store(at, vec_fma(vec_load(at), rescales[v], totals[v] * total_factor));
    }
}
