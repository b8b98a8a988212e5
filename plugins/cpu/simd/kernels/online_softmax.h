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
    for (size_t row = key; row < smaller(key + ATTEND_ROWS, block->prefetch.count); row++) {
        prefetch_floats((uintptr_t)row_of(block->prefetch.rows, row), block->prefetch.floats);
    }
}

INLINE void weigh_some_keys(float *scores, size_t keys, const vec *maxima, vec *totals, size_t vectors) {
    vec x[MAX_TOGETHER];
    UNROLLED (i, keys * vectors) {
        x[i] = vec_load(scores + i / vectors * ATTEND_WIDTH + i % vectors * LANES) - maxima[i % vectors];
    }
    exps_of_scores(x, keys * vectors);
    UNROLLED (i, keys * vectors) {
        vec_store(scores + i / vectors * ATTEND_WIDTH + i % vectors * LANES, x[i]);
        totals[i % vectors] += x[i];
    }
}

/* Turns the scores into weights, and adds them to `totals`. */
INLINE void weigh_keys(const key_block *block, const vec *maxima, vec *totals, size_t vectors) {
    size_t key = 0;
    for (; key + 2 <= block->count; key += 2) {
        weigh_some_keys(block->scores + key * ATTEND_WIDTH, 2, maxima, totals, vectors);
    }
    if (key < block->count) {
        weigh_some_keys(block->scores + key * ATTEND_WIDTH, 1, maxima, totals, vectors);
    }
}

/* Turns the scores into weights, given the new `maxima`. Finds what the earlier sums must be multiplied by. */
INLINE void update_softmax(const key_block *block, const vec *maxima, float total_factor, vec *rescales,
                           size_t vectors) {
    vec totals[ATTEND_VECTORS];
    UNROLLED (v, vectors) {
        rescales[v] = vec_load(block->maxima + v * LANES) - maxima[v];
        vec_store(block->maxima + v * LANES, maxima[v]);
        totals[v] = vec_zero();
    }
    exps_of_scores(rescales, vectors);
    weigh_keys(block, maxima, totals, vectors);
    UNROLLED (v, vectors) {
        float *at = block->totals + v * LANES;
        vec_store(at, vec_fma(vec_load(at), rescales[v], totals[v] * total_factor));
    }
}
