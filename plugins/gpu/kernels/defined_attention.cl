/*
 * Attention as docs/arithmetic.md defines it. A thread holds one query in each lane of its vectors, and computes up to
 * COLUMNS columns of their results. A work-group's threads all read the same keys and values, which the cache serves,
 * so a head may have any size.
 */
#define BLOCK_KEYS 64
#define GROUP_KEYS 4096
#define DOT_BLOCK 512
#define DOT_GROUP (32 * DOT_BLOCK)
#define STEP 8 /* keys or columns whose sums are in registers together */
#define HIDING_MASK (-1e30f)
#define FOR_STEP(j) UNROLL for (uint j = 0; j < STEP; j++)
#define FOR_LANES(lane) for (uint lane = 0; lane < WIDTH; lane++)

/* Surplus lanes, keys and columns repeat the last one, and are dropped. */
#define QUERY(lane) min(first_query + (lane), p.queries - 1)
#define KEY(i) min(first_key + (i), p.keys - 1)
#define COLUMN(i) min(first_column + (i), (uint)(VALUE_SIZE - 1))

#define SCALED_QUERY(lane, d) (load_q(batch * p.q_batch + QUERY(lane) * p.q_token + head * KEY_SIZE + (d)) * p.scale)
#define MASK(query, key) \
    load_mask(p.mask_start + batch * p.mask_batch + head * p.mask_head + (query) * p.mask_query + (key) * p.mask_key)

INLINE floatv exp_of_each_score(floatv x) {
    vector_lanes each;
    each.vector = x;
    UNROLL FOR_LANES(lane) {
        each.lanes[lane] = exp_of_score(each.lanes[lane]);
    }
    return each.vector;
}

KERNEL_HEAD {
    const uint sequence = DIVIDE(GROUP_ID(0), blocks);
    const uint piece = DIVIDE(sequence, pieces);
    const uint first_column = (sequence - piece * p.pieces) * COLUMNS;
    const uint batch = DIVIDE(piece, heads);
    const uint head = piece - batch * p.heads;
    const uint key_head = DIVIDE(head, heads_per_key);
    const uint first_query = ((GROUP_ID(0) - sequence * p.blocks) * GROUP_X + LOCAL_ID(0)) * WIDTH;
    if (first_query >= p.queries) {
        return;
    }
#if HOLDS_QUERY
    vector_lanes query[KEY_SIZE];
    for (uint d = 0; d < KEY_SIZE; d++) {
        FOR_LANES(lane) {
            query[d].lanes[lane] = SCALED_QUERY(lane, d);
        }
    }
#define QUERY_ELEMENT(d) query[d].vector
#else
#define QUERY_ELEMENT(d) SCALED_QUERY(0, d) /* WIDTH is 1 */
#endif

    /* Each has a sum for each column, and then that of the weights. */
    vector_lanes sums[COLUMNS + 1];
    vector_lanes earlier_sums[HAS_GROUPS ? COLUMNS + 1 : 1];
    for (uint d = 0; d <= COLUMNS; d++) {
        sums[d].vector = (floatv)(0.0f);
        earlier_sums[HAS_GROUPS ? d : 0].vector = (floatv)(0.0f);
    }
    floatv peak = (floatv)(-0x1.fffffep127f);
#if HAS_GROUPS
    floatv earlier_peak = peak;
#endif

    for (uint first_key = 0; first_key < p.keys; first_key += BLOCK_KEYS) {
        const uint count = min(p.keys - first_key, (uint)BLOCK_KEYS);
        vector_lanes weights[BLOCK_KEYS];
        for (uint key = 0; key < count; key += STEP) {
            floatv scores[STEP];
            floatv groups[STEP];
            FOR_STEP(j) {
                scores[j] = groups[j] = (floatv)(0.0f);
            }
            for (uint start = 0; start < KEY_SIZE; start += DOT_BLOCK) {
                const uint end = min(start + DOT_BLOCK, (uint)KEY_SIZE);
                floatv chains[STEP];
                FOR_STEP(j) {
                    chains[j] = (floatv)(0.0f);
                }
                for (uint d = start; d < end; d++) {
                    const floatv element = QUERY_ELEMENT(d);
                    FOR_STEP(j) {
                        const uint row = batch * p.k_batch + KEY(key + j) * p.k_token + key_head * KEY_SIZE;
                        chains[j] = fma(element, (floatv)(load_k((size_t)row + d)), chains[j]);
                    }
                }
                FOR_STEP(j) {
                    groups[j] += chains[j];
                    if (end % DOT_GROUP == 0 || end == KEY_SIZE) {
                        scores[j] += groups[j];
                        groups[j] = (floatv)(0.0f);
                    }
                }
            }
            FOR_STEP(j) {
                weights[key + j].vector = scores[j];
            }
        }

        const floatv old_peak = peak;
        for (uint key = 0; key < count; key++) {
#if HAS_MASK
            FOR_LANES(lane) {
                const float shift = MASK(MASK_VARIES_BY_QUERY ? QUERY(lane) : 0U, first_key + key);
                weights[key].lanes[lane] = shift > HIDING_MASK ? weights[key].lanes[lane] + shift : shift;
            }
#endif
            peak = fmax(peak, weights[key].vector);
        }
        floatv total = (floatv)(0.0f);
        for (uint key = 0; key < count; key++) {
            weights[key].vector = exp_of_each_score(weights[key].vector - peak);
            total += weights[key].vector;
        }
        const floatv rescale = exp_of_each_score(old_peak - peak);
        sums[COLUMNS].vector = fma(sums[COLUMNS].vector, rescale, total);

        for (uint d = 0; d < COLUMNS; d += STEP) {
            floatv chains[STEP];
            FOR_STEP(j) {
                chains[j] = (floatv)(0.0f);
            }
            for (uint key = 0; key < count; key++) {
                const uint row = batch * p.v_batch + (first_key + key) * p.v_token + key_head * VALUE_SIZE;
                FOR_STEP(j) {
                    chains[j] = fma(weights[key].vector, (floatv)(load_v((size_t)row + COLUMN(d + j))), chains[j]);
                }
            }
            FOR_STEP(j) {
                sums[d + j].vector = fma(sums[d + j].vector, rescale, chains[j]);
            }
        }

#if HAS_GROUPS
        const bool is_last = first_key + count == p.keys;
        if (is_last || (first_key + count) % GROUP_KEYS == 0) {
            const floatv earlier_rescale = exp_of_each_score(earlier_peak - peak);
            earlier_peak = peak;
            for (uint d = 0; d <= COLUMNS; d++) {
                earlier_sums[d].vector *= earlier_rescale;
                FOR_LANES(lane) {
                    float sum = earlier_sums[d].lanes[lane];
                    const float error = two_sum(&sum, sums[d].lanes[lane]);
                    earlier_sums[d].lanes[lane] = sum;
                    sums[d].lanes[lane] = is_last ? sum : error;
                }
            }
        }
#endif
    }

    for (uint lane = 0; lane < WIDTH && first_query + lane < p.queries; lane++) {
        const float total = sums[COLUMNS].lanes[lane];
        const float factor = 1.0f / total;
        for (uint d = 0; d < COLUMNS && first_column + d < VALUE_SIZE; d++) {
            EPILOGUE(batch * p.queries + first_query + lane, head * VALUE_SIZE + first_column + d,
                     total == 0.0f ? 0.0f : sums[d].lanes[lane] * factor);
        }
    }
}
