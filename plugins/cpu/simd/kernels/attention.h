/*
 * Template: attention with one query in each lane. The softmax then never crosses lanes, and both GEMMs fill whole
 * register tiles however small the heads are. The softmax is online: keys come in blocks, and when a block raises a
 * query's maximum score, the sums of the earlier blocks are rescaled to match.
 */

#define ATTEND_ROWS (STRIP_ROWS >= 8 ? 8 : 4)
#define ATTEND_VECTORS (STRIP_ROWS * PANEL_VECTORS >= 3 * ATTEND_ROWS ? 3 : 2)
#define ATTEND_WIDTH ((size_t)ATTEND_VECTORS * LANES)

typedef vec attend_tile[ATTEND_ROWS][ATTEND_VECTORS];

/* A GEMM microkernel. The factors for one step of K are adjacent, and those for the next are `stride` floats later. */
INLINE void add_to_tile(attend_tile sums, const float *factors, size_t stride, const float *lines, size_t k_count,
                        size_t vectors) {
    const float *end = lines + k_count * ATTEND_WIDTH;
    _Pragma("GCC unroll 2") for (; lines != end; lines += ATTEND_WIDTH, factors += stride) {
        vec line[ATTEND_VECTORS];
        UNROLLED (v, vectors) {
            line[v] = vec_load(lines + v * LANES);
        }
        UNROLLED (row, ATTEND_ROWS) {
            vec factor = vec_splat(factors[row]);
            UNROLLED (v, vectors) {
                sums[row][v] = vec_fma(factor, line[v], sums[row][v]);
                KEEP_IN_REGISTER(sums[row][v]);
            }
        }
    }
}

INLINE void add_to_rescaled(attend_tile sums, const vec *rescales, float *lines, size_t vectors) {
    UNROLLED (row, ATTEND_ROWS) {
        UNROLLED (v, vectors) {
            float *at = lines + row * ATTEND_WIDTH + v * LANES;
            vec_store(at, vec_fma(vec_load(at), rescales[v], sums[row][v]));
        }
    }
}

/* A mask of HIDING_MASK or less replaces the score, and so hides even a score that is not finite. */
#define HIDING_MASK (-1e30F)

INLINE vec masked(vec scores, vec mask) {
    return vec_if_less(vec_splat(HIDING_MASK), mask, scores + mask, mask);
}

/* Writes the scores of the block's keys, and raises `maxima` to them. */
INLINE void score_keys(const key_block *block, vec *maxima, size_t vectors) {
    for (size_t key = 0; key < block->count; key += ATTEND_ROWS) {
        float *scores = block->scores + key * ATTEND_WIDTH;
        attend_tile sums;
        UNROLLED (row, ATTEND_ROWS) {
            UNROLLED (v, vectors) {
                sums[row][v] = vec_zero();
            }
        }
        add_to_tile(sums, block->keys + key, ATTEND_KEYS, block->queries, block->key_size, vectors);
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

INLINE void weigh_values(const key_block *block, const vec *rescales, size_t vectors) {
    for (size_t column = 0; column < block->value_size; column += ATTEND_ROWS) {
        float *weighted = block->weighted + column * ATTEND_WIDTH;
        attend_tile sums;
        UNROLLED (row, ATTEND_ROWS) {
            UNROLLED (v, vectors) {
                sums[row][v] = vec_zero();
            }
        }
        add_to_tile(sums, block->values + column, block->value_size, block->scores, block->count, vectors);
        add_to_rescaled(sums, rescales, weighted, vectors);
    }
}

INLINE void attend_vectors(const key_block *block, size_t vectors) {
    vec maxima[ATTEND_VECTORS];
    vec rescales[ATTEND_VECTORS];
    vec totals[ATTEND_VECTORS];
    UNROLLED (v, vectors) {
        maxima[v] = vec_load(block->maxima + v * LANES);
    }
    score_keys(block, maxima, vectors);
    UNROLLED (v, vectors) {
        rescales[v] = exp_of_score(vec_load(block->maxima + v * LANES) - maxima[v]);
        vec_store(block->maxima + v * LANES, maxima[v]);
        totals[v] = vec_zero();
    }
    weigh_keys(block, maxima, totals, vectors);
    UNROLLED (v, vectors) {
        vec_store(block->totals + v * LANES, vec_fma(vec_load(block->totals + v * LANES), rescales[v], totals[v]));
    }
    weigh_values(block, rescales, vectors);
}

static void attend(const key_block *given) {
    const key_block block = *given; /* a local copy, which no store can alias */
    if (block.query_count <= LANES) {
        attend_vectors(&block, 1);
    } else if (block.query_count <= ATTEND_WIDTH - LANES) {
        attend_vectors(&block, ATTEND_VECTORS - 1);
    } else {
        attend_vectors(&block, ATTEND_VECTORS);
    }
}
