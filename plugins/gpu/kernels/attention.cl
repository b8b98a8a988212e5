/*
 * Flash attention for CPU devices; a GPU has tiled_attention.cl. A work-group takes a block of one head's queries, and
 * a thread holds one query in each lane of its vectors. Keys and values are tiled in local memory. The softmax is
 * online: after every STEP keys, the sums are rescaled to the largest score so far, so only STEP scores are held.
 */
#define STEP 8
#define HIDING_MASK (-1e30f) /* a mask this low replaces the score, so it hides even NaN */
#define FOR_STEP(j) UNROLL for (uint j = 0; j < STEP; j++)

/* A CPU has too few registers for a head, so unrolling would only cost time to compile. */
#define FOR_HEAD(d, size) _Pragma("unroll 1") for (uint d = 0; d < size; d++)

#if GROUP_X > 1
#define THREAD LOCAL_ID(0)
#define SYNC() BARRIER()
#else
#define THREAD 0U
#define SYNC()
#endif

/* Loads are coalesced. Rows past the last key are filled with zeros. */
#define COPIERS (GROUP_X < 16 ? GROUP_X : 16)
#define LOAD_TILE(tile, name, size) \
    for (uint key = THREAD / COPIERS; key < KEY_TILE; key += GROUP_X / COPIERS) { \
        const uint from = batch * p.name##_batch + (first_key + key) * p.name##_token + key_head * size; \
        for (uint d = THREAD % COPIERS; d < size; d += COPIERS) { \
            tile[key * size + d] = first_key + key < p.keys ? load_##name((size_t)from + d) : 0.0f; \
        } \
    }

/* Lanes past the last query repeat it, and are dropped at the end. */
#define QUERY(lane) min(first_query + (lane), p.queries - 1)
#define MASK(query, key) \
    load_mask(p.mask_start + batch * p.mask_batch + head * p.mask_head + (query) * p.mask_query + (key) * p.mask_key)

/* Turns scores into softmax weights in place, and returns the factor that rescales the earlier sums. */
INLINE floatv online_softmax(PRIVATE floatv *scores, PRIVATE floatv *peak, PRIVATE floatv *total) {
    const floatv old_peak = *peak;
    FOR_STEP(j) {
        *peak = fmax(*peak, scores[j]);
    }
    floatv added = (floatv)(0.0f);
    FOR_STEP(j) {
        scores[j] = exp(scores[j] - *peak);
        added += scores[j];
    }
    const floatv rescale = exp(old_peak - *peak);
    *total = fma(*total, rescale, added);
    return rescale;
}

KERNEL_HEAD {
    LOCAL_ARRAY float key_tile[KEY_TILE * KEY_SIZE] __attribute__((aligned(16)));
    LOCAL_ARRAY float value_tile[KEY_TILE * VALUE_SIZE] __attribute__((aligned(16)));
    const uint sequence = DIVIDE(GROUP_ID(0), blocks);
    const uint batch = DIVIDE(sequence, heads);
    const uint head = sequence - batch * p.heads;
    const uint key_head = DIVIDE(head, heads_per_key);
    const uint first_query = ((GROUP_ID(0) - sequence * p.blocks) * GROUP_X + THREAD) * WIDTH;

    vector_lanes query[KEY_SIZE];
    FOR_HEAD(d, KEY_SIZE) {
        UNROLL for (uint lane = 0; lane < WIDTH; lane++) {
            query[d].lanes[lane] = load_q(batch * p.q_batch + QUERY(lane) * p.q_token + head * KEY_SIZE + d);
        }
    }
    floatv sums[VALUE_SIZE];
    FOR_HEAD(d, VALUE_SIZE) {
        sums[d] = (floatv)(0.0f);
    }
    /* The lowest finite float, so that a hidden key gets exp(-inf), and never exp(-inf + inf). */
    floatv peak = (floatv)(-0x1.fffffep127f);
    floatv total = (floatv)(0.0f);
#if COMPENSATED
    /* The sums over the earlier blocks of keys, relative to earlier_peak. */
    floatv earlier_peak = peak;
    floatv earlier_total = total;
    floatv earlier_sums[VALUE_SIZE];
    FOR_HEAD(d, VALUE_SIZE) {
        earlier_sums[d] = (floatv)(0.0f);
    }
#endif

    for (uint first_key = 0; first_key < p.keys; first_key += KEY_TILE) {
        LOAD_TILE(key_tile, k, KEY_SIZE)
        LOAD_TILE(value_tile, v, VALUE_SIZE)
        SYNC();
        const uint tile_keys = first_query < p.queries ? min(p.keys - first_key, (uint)KEY_TILE) : 0;
        for (uint key = 0; key < tile_keys; key += STEP) {
            floatv scores[STEP];
            FOR_STEP(j) {
                scores[j] = (floatv)(0.0f);
            }
            FOR_HEAD(d, KEY_SIZE) {
                FOR_STEP(j) {
                    scores[j] = fma(query[d].vector, (floatv)(key_tile[(key + j) * KEY_SIZE + d]), scores[j]);
                }
            }
            FOR_STEP(j) {
                if (key + j >= tile_keys) {
                    scores[j] = (floatv)(-INFINITY);
                    continue;
                }
                scores[j] *= p.scale;
#if HAS_MASK && MASK_VARIES_BY_QUERY
                vector_lanes each;
                each.vector = scores[j];
                UNROLL for (uint lane = 0; lane < WIDTH; lane++) {
                    const float shift = MASK(QUERY(lane), first_key + key + j);
                    each.lanes[lane] = shift <= HIDING_MASK ? shift : each.lanes[lane] + shift;
                }
                scores[j] = each.vector;
#elif HAS_MASK
                const float shift = MASK(0, first_key + key + j);
                scores[j] += shift;
                if (shift <= HIDING_MASK) {
                    scores[j] = (floatv)(shift);
                }
#endif
            }
            const floatv rescale = online_softmax(scores, &peak, &total);
            FOR_HEAD(d, VALUE_SIZE) {
                floatv sum = scores[0] * value_tile[key * VALUE_SIZE + d];
                UNROLL for (uint j = 1; j < STEP; j++) {
                    sum = fma(scores[j], (floatv)(value_tile[(key + j) * VALUE_SIZE + d]), sum);
                }
                sums[d] = fma(sums[d], rescale, sum);
            }
        }
#if COMPENSATED
        if ((first_key + KEY_TILE) % (STEP * SUM_BLOCK) == 0 || first_key + KEY_TILE >= p.keys) {
            const floatv rescale = exp(earlier_peak - peak);
            earlier_peak = peak;
            earlier_total *= rescale;
            KAHAN_ADD(floatv, earlier_total, total);
            FOR_HEAD(d, VALUE_SIZE) {
                earlier_sums[d] *= rescale;
                KAHAN_ADD(floatv, earlier_sums[d], sums[d]);
            }
        }
#endif
        SYNC();
    }
#if COMPENSATED
    total = earlier_total;
    FOR_HEAD(d, VALUE_SIZE) {
        sums[d] = earlier_sums[d];
    }
#endif

    vector_lanes results[VALUE_SIZE];
    FOR_HEAD(d, VALUE_SIZE) {
        results[d].vector = sums[d] / total;
    }
    vector_lanes totals;
    totals.vector = total;
    for (uint lane = 0; lane < WIDTH && first_query + lane < p.queries; lane++) {
        for (uint d = 0; d < VALUE_SIZE; d++) {
            EPILOGUE(batch * p.queries + first_query + lane, head * VALUE_SIZE + d,
                   totals.lanes[lane] == 0.0f ? 0.0f : results[d].lanes[lane]);
        }
    }
}
