/*
 * Template: attention whose two GEMMs are paired. A query's cross terms shift all of its scores alike, so the softmax
 * cancels them. The values stay scaled in the sums, and the totals of the weights are scaled to match.
 */

/* The sum of the cross terms, with the opposite sign, of each column of a vector's width. */
INLINE vec crosses_of(const float *first, size_t stride, size_t k_count, size_t lanes) {
    vec sums[2] = {vec_zero(), vec_zero()};
    for (size_t k = 0; k + PAIRED_GROUP <= k_count; k += PAIRED_GROUP, first += PAIRED_GROUP * stride) {
        UNROLLED (pair, 2) {
            const float *at = first + 4 * pair * stride;
            sums[pair] = vec_fma(load_some(at, lanes, 0.0F), load_some(at + stride, lanes, 0.0F), sums[pair]);
        }
    }
    return sums[1] - sums[0];
}

/* Each of the tile's rows takes a pair, and then a single step, so that adders and FMA units are busy together. */
INLINE void add_three_steps(attend_tile sums, const float *factors, size_t stride, const float *lines, size_t pair,
                            size_t single, size_t vectors) {
    vec paired[2][MOST_VECTORS];
    vec line[MOST_VECTORS];
    UNROLLED (i, 2) {
        load_line(paired[i], lines + (pair + i) * ATTEND_WIDTH, vectors);
    }
    load_line(line, lines + single * ATTEND_WIDTH, vectors);
    const float *first = factors + pair * stride;
    UNROLLED (row, ATTEND_ROWS) {
        size_t other = (row + ATTEND_ROWS / 2) % ATTEND_ROWS;
        add_pair(sums[row], first + row, first + stride + row, paired, pair > 0, vectors);
        add_single(sums[other], factors + single * stride + other, line, vectors);
    }
}

INLINE void add_to_tile(attend_tile sums, const float *factors, size_t stride, const float *lines, size_t k_count,
                        size_t vectors) {
    size_t left = k_count;
    for (; left >= PAIRED_GROUP; left -= PAIRED_GROUP) {
        add_three_steps(sums, factors, stride, lines, 0, 2, vectors);
        add_three_steps(sums, factors, stride, lines, 4, 3, vectors);
        lines += PAIRED_GROUP * ATTEND_WIDTH;
        factors += PAIRED_GROUP * stride;
    }
    for (; left > 0; left--, lines += ATTEND_WIDTH, factors += stride) {
        vec line[MOST_VECTORS];
        load_line(line, lines, vectors);
        UNROLLED (row, ATTEND_ROWS) {
            add_single(sums[row], factors + row, line, vectors);
        }
    }
}

INLINE void score_keys(const key_block *block, const float *crosses, vec *maxima, size_t vectors) {
    for (size_t key = 0; key < block->count; key += ATTEND_ROWS) {
        attend_tile sums;
        UNROLLED (row, ATTEND_ROWS) {
            UNROLLED (v, vectors) {
                sums[row][v] = load_splat(crosses + key + row);
            }
        }
        add_to_tile(sums, block->keys + key, ATTEND_KEYS, block->queries, block->key_size, vectors);
        store_scores(block, sums, key, maxima, vectors);
    }
}

INLINE void weigh_values(const key_block *block, const float *crosses, const vec *rescales, size_t vectors) {
    vec own[ATTEND_VECTORS];
    UNROLLED (v, vectors) {
        own[v] = crosses_of(block->scores + v * LANES, ATTEND_WIDTH, block->count, LANES);
    }
    for (size_t column = 0; column < block->value_size; column += ATTEND_ROWS) {
        attend_tile sums;
        UNROLLED (row, ATTEND_ROWS) {
            vec cross = load_splat(crosses + column + row);
            UNROLLED (v, vectors) {
                sums[row][v] = cross + own[v];
            }
        }
        add_to_tile(sums, block->values + column, block->value_size, block->scores, block->count, vectors);
        add_to_rescaled(sums, rescales, block->weighted + column * ATTEND_WIDTH, vectors);
    }
}

INLINE void attend_vectors(const key_block *block, float value_scale, const float *crosses, size_t vectors) {
    vec maxima[ATTEND_VECTORS];
    vec rescales[ATTEND_VECTORS];
    UNROLLED (v, vectors) {
        maxima[v] = vec_load(block->maxima + v * LANES);
    }
    score_keys(block, crosses, maxima, vectors);
    update_softmax(block, maxima, value_scale, rescales, vectors);
    weigh_values(block, crosses + ATTEND_KEYS, rescales, vectors);
}

static void attend(const key_block *given, const paired_head *head, const float *crosses) {
    const key_block block = *given; /* a local copy, which no store can alias */
    if (block.query_count <= LANES) {
        attend_vectors(&block, head->value_scale, crosses, 1);
    } else if (block.query_count <= ATTEND_WIDTH - LANES) {
        attend_vectors(&block, head->value_scale, crosses, ATTEND_VECTORS - 1);
    } else {
        attend_vectors(&block, head->value_scale, crosses, ATTEND_VECTORS);
    }
}

INLINE void prepare_matrix(float *matrix, size_t rows, size_t columns, float scale, float *crosses) {
    for (size_t at = 0; at < rows * columns; at += LANES) {
        size_t lanes = smaller(LANES, rows * columns - at);
        store_some(matrix + at, lanes, load_some(matrix + at, lanes, 0.0F) * scale);
    }
    for (size_t column = 0; column < columns; column += LANES) {
        size_t lanes = smaller(LANES, columns - column);
        vec_store_part(crosses + column, lanes, crosses_of(matrix + column, columns, rows, lanes));
    }
}

static void prepare_keys(const key_block *block, const paired_head *head, float *crosses) {
    prepare_matrix((float *)block->keys, block->key_size, ATTEND_KEYS, head->key_scale, crosses);
    prepare_matrix((float *)block->values, block->count, block->value_size, head->value_scale, crosses + ATTEND_KEYS);
}

INLINE energy_range range_of(vec least, vec most) {
    UNROLLED (round, (size_t)__builtin_ctz(LANES)) {
        least = vec_min(least, vec_swap_lanes(least, (size_t)1 << round));
        most = vec_max_or_nan(most, vec_swap_lanes(most, (size_t)1 << round));
    }
    return (energy_range){least[0], most[0]};
}

static energy_range measure_rows(const block_of_rows *given) {
    const block_of_rows block = *given;
    vec least = vec_splat(INFINITY);
    vec most = vec_zero();
    for (size_t row = 0; row < block.count; row += 4) {
        vec sums[4] = {0};
        for (size_t at = 0; at < block.floats; at += LANES) {
            UNROLLED (i, 4) {
                const float *from = row_of(block.rows, smaller(row + i, block.count - 1)) + at;
                vec x = vec_load_part(from, smaller(LANES, block.floats - at), 0.0F);
                sums[i] = vec_fma(x, x, sums[i]);
            }
        }
        vec energies = sum_four(sums);
        least = vec_min(least, energies);
        most = vec_max_or_nan(most, energies);
    }
    return range_of(least, most);
}

static energy_range measure_peaks(const block_of_rows *given) {
    const block_of_rows block = *given;
    vec least = vec_splat(INFINITY);
    vec most = vec_zero();
    for (size_t at = 0; at < block.floats; at += LANES) {
        const size_t lanes = smaller(LANES, block.floats - at);
        vec peaks = vec_zero();
        for (size_t row = 0; row < block.count; row++) {
            const float *from = row_of(block.rows, row) + at;
            vec x = vec_load_part(from, lanes, *from);
            peaks = vec_max(x * x, peaks);
        }
        least = vec_min(least, peaks);
        most = vec_max(most, peaks);
    }
    return range_of(least, most);
}
