/*
 * Flash attention as two GEMMs in local memory. A work-group takes a block of one head's queries. Each row of GROUP_X
 * threads shares QUERIES of them: they divide first a tile's keys among them, and then the columns of its values.
 * So no thread holds a whole head. The softmax is online: after each tile, the sums are rescaled to the largest score
 * so far.
 *
 * Keys and values take turns in one buffer. Each travels to registers while the other is in use.
 */
#define HIDING_MASK (-1e30f) /* a mask this low replaces the score, so it hides even NaN */
#define THREADS (GROUP_X * GROUP_Y)
#define BLOCK (GROUP_Y * QUERIES)
#define KEYS (KEY_TILE / GROUP_X)
#define KEY_VECTORS ((KEY_SIZE + 3) / 4)
#define VALUE_VECTORS ((VALUE_SIZE + 3) / 4)
#define VECTORS ((VALUE_VECTORS + GROUP_X - 1) / GROUP_X)

/* Row lengths in local memory, in vectors, as ops/tiled_attention.c counts them. Padding avoids bank conflicts. */
#define KEY_ROW (KEY_VECTORS | 1)
#define WEIGHT_ROW (KEY_TILE / 4 + 2)
#define WIDER_ROW (KEY_ROW > VALUE_VECTORS ? KEY_ROW : VALUE_VECTORS)

#define QUERY(i) ((i) * GROUP_Y + LOCAL_ID(1))
#define KEY(j) ((j) * GROUP_X + LOCAL_ID(0))
#define VECTOR(j) ((j) * GROUP_X + LOCAL_ID(0))
#define FOR(index, count) UNROLL for (uint index = 0; index < (count); index++)
#define FLOATS_OF(vectors) ((LOCAL float *)(vectors))

#if HAS_MANY_REGISTERS
#define PARTLY_UNROLLED _Pragma("unroll 2")
#else
#define PARTLY_UNROLLED ROLLED
#endif

/* A thread's share of copying `count` vectors: its `copy` is vector AT. */
#define COPIES(count) (((count) + THREADS - 1) / THREADS)
#define AT (copy * THREADS + local_index)
#define FOR_COPIES(count) FOR(copy, COPIES(count)) if ((count) % THREADS == 0 || AT < (count))

#if IN_VECTORS
#define LOAD_FOUR(to, name, start, d, size) to.vector = load4_##name(start + d);
#else
#define LOAD_FOUR(to, name, start, d, size) \
    FOR(lane, 4) { \
        to.lanes[lane] = d + lane < size ? load_##name(start + d + lane) : 0.0f; \
    }
#endif

/* Sets `to` to vector AT of a head's tokens from `first` on. Tokens past the last one repeat it. */
#define FETCH(to, name, its_head, first, tokens, size) { \
    const uint token = min(first + AT / ((size + 3) / 4), tokens - 1); \
    const uint start = batch * p.name##_batch + token * p.name##_token + its_head * size; \
    const uint d = AT % ((size + 3) / 4) * 4; \
    LOAD_FOUR(to, name, start, d, size) \
}
#define FETCH_KEYS(first) \
    if (first < p.keys) { \
        FOR_COPIES(KEY_TILE * KEY_VECTORS) FETCH(next_keys[copy], k, key_head, first, p.keys, KEY_SIZE) \
    }

#if HAS_MASK
#define MASK_ROWS (MASK_VARIES_BY_QUERY ? QUERIES : 1)
#define MASK(query, key) \
    load_mask(p.mask_start + batch * p.mask_batch + head * p.mask_head + (query) * p.mask_query + (key) * p.mask_key)
#endif

KERNEL_HEAD {
    LOCAL_ARRAY float4 queries[BLOCK][KEY_ROW];
    LOCAL_ARRAY float4 tile[KEY_TILE * WIDER_ROW];
    LOCAL_ARRAY float4 weights[BLOCK][WEIGHT_ROW];
    LOCAL_ARRAY float4 parts[BLOCK][GROUP_X / 4]; /* each thread's part of a query's peak, and at last of its total */
    const uint local_index = LOCAL_ID(1) * GROUP_X + LOCAL_ID(0);
    const uint sequence = DIVIDE(GROUP_ID(0), blocks);
    const uint batch = DIVIDE(sequence, heads);
    const uint head = sequence - batch * p.heads;
    const uint key_head = DIVIDE(head, heads_per_key);
    const uint first_query = (GROUP_ID(0) - sequence * p.blocks) * BLOCK;

    four_lanes next_keys[COPIES(KEY_TILE * KEY_VECTORS)];
    FETCH_KEYS(0)
    FOR_COPIES(BLOCK * KEY_VECTORS) {
        four_lanes loaded;
        FETCH(loaded, q, head, first_query, p.queries, KEY_SIZE)
        queries[AT / KEY_VECTORS][AT % KEY_VECTORS] = loaded.vector;
    }

    float4 sums[QUERIES][VECTORS];
    float peaks[QUERIES];
    float totals[QUERIES]; /* of this thread's keys only */
    /* With COMPENSATED, the same over the earlier blocks of keys. */
    float4 earlier_sums[QUERIES][VECTORS];
    float earlier_peaks[QUERIES];
    float earlier_totals[QUERIES];
    FOR(i, QUERIES) {
        /* The lowest finite float, so that a hidden key gets exp(-inf), and never exp(-inf + inf). */
        peaks[i] = earlier_peaks[i] = -0x1.fffffep127f;
        totals[i] = earlier_totals[i] = 0.0f;
        FOR(j, VECTORS) {
            sums[i][j] = earlier_sums[i][j] = (float4)(0.0f);
        }
    }

    for (uint first_key = 0; first_key < p.keys; first_key += KEY_TILE) {
        FOR_COPIES(KEY_TILE * KEY_VECTORS) {
            tile[AT / KEY_VECTORS * KEY_ROW + AT % KEY_VECTORS] = next_keys[copy].vector;
        }
        BARRIER();
        four_lanes next_values[COPIES(KEY_TILE * VALUE_VECTORS)];
        FOR_COPIES(KEY_TILE * VALUE_VECTORS) FETCH(next_values[copy], v, key_head, first_key, p.keys, VALUE_SIZE)
#if HAS_MASK
        float shifts[MASK_ROWS][KEYS];
        FOR(i, MASK_ROWS) FOR(j, KEYS) {
            shifts[i][j] = MASK(min(first_query + QUERY(i), p.queries - 1), min(first_key + KEY(j), p.keys - 1));
        }
#endif

        float scores[QUERIES][KEYS];
        FOR(i, QUERIES) FOR(j, KEYS) {
            scores[i][j] = 0.0f;
        }
        PARTLY_UNROLLED for (uint d = 0; d < KEY_VECTORS; d++) {
            four_lanes query[QUERIES];
            FOR(i, QUERIES) {
                query[i].vector = queries[QUERY(i)][d];
            }
            FOR(j, KEYS) {
                four_lanes key;
                key.vector = tile[KEY(j) * KEY_ROW + d];
                FOR(lane, 4) FOR(i, QUERIES) {
                    scores[i][j] = fma(query[i].lanes[lane], key.lanes[lane], scores[i][j]);
                }
            }
        }
        FOR(i, QUERIES) {
            float peak = peaks[i];
            FOR(j, KEYS) {
                float score = scores[i][j] * p.scale;
#if HAS_MASK
                const float shift = shifts[i % MASK_ROWS][j];
                score = shift <= HIDING_MASK ? shift : score + shift;
#endif
                scores[i][j] = first_key + KEY(j) < p.keys ? score : -INFINITY;
                peak = fmax(peak, scores[i][j]);
            }
            FLOATS_OF(parts[QUERY(i)])[LOCAL_ID(0)] = peak;
        }
        BARRIER();

        FOR_COPIES(KEY_TILE * VALUE_VECTORS) {
            if (first_key + AT / VALUE_VECTORS >= p.keys) {
                next_values[copy].vector = (float4)(0.0f); /* a weight of 0 would not cancel an infinity */
            }
            tile[AT] = next_values[copy].vector;
        }
        FOR(i, QUERIES) {
            four_lanes each;
            each.vector = fmax(parts[QUERY(i)][0], parts[QUERY(i)][1]);
            const float peak = fmax(fmax(each.lanes[0], each.lanes[1]), fmax(each.lanes[2], each.lanes[3]));
            const float rescale = exp(peaks[i] - peak);
            float added = 0.0f;
            FOR(j, KEYS) {
                const float weight = exp(scores[i][j] - peak);
                FLOATS_OF(weights[QUERY(i)])[KEY(j)] = weight;
                added += weight;
            }
            peaks[i] = peak;
            totals[i] = fma(totals[i], rescale, added);
            FOR(j, VECTORS) {
                sums[i][j] *= rescale;
            }
        }
        BARRIER();

        FETCH_KEYS(first_key + KEY_TILE)
        PARTLY_UNROLLED for (uint key = 0; key < KEY_TILE; key += 4) {
            four_lanes factors[QUERIES];
            FOR(i, QUERIES) {
                factors[i].vector = weights[QUERY(i)][key / 4];
            }
            FOR(j, VECTORS) FOR(lane, 4) {
                const float4 value = tile[(key + lane) * VALUE_VECTORS + min(VECTOR(j), (uint)(VALUE_VECTORS - 1))];
                FOR(i, QUERIES) {
                    sums[i][j] = fma((float4)(factors[i].lanes[lane]), value, sums[i][j]);
                }
            }
        }
        if (COMPENSATED && ((first_key + KEY_TILE) % SUM_BLOCK == 0 || first_key + KEY_TILE >= p.keys)) {
            FOR(i, QUERIES) {
                const float rescale = exp(earlier_peaks[i] - peaks[i]);
                earlier_peaks[i] = peaks[i];
                earlier_totals[i] *= rescale;
                KAHAN_ADD(float, earlier_totals[i], totals[i]);
                FOR(j, VECTORS) {
                    earlier_sums[i][j] *= rescale;
                    KAHAN_ADD(float4, earlier_sums[i][j], sums[i][j]);
                }
            }
        }
        BARRIER();
    }

    FOR(i, QUERIES) {
        FLOATS_OF(parts[QUERY(i)])[LOCAL_ID(0)] = COMPENSATED ? earlier_totals[i] : totals[i];
    }
    BARRIER();
    four_lanes results[QUERIES * VECTORS];
    FOR(i, QUERIES) {
        four_lanes each;
        each.vector = parts[QUERY(i)][0] + parts[QUERY(i)][1];
        const float total = (each.lanes[0] + each.lanes[1]) + (each.lanes[2] + each.lanes[3]);
        FOR(j, VECTORS) {
            four_lanes sum;
            sum.vector = COMPENSATED ? earlier_sums[i][j] : sums[i][j];
            FOR(lane, 4) {
                results[i * VECTORS + j].lanes[lane] = total == 0.0f ? 0.0f : sum.lanes[lane] / total;
            }
        }
    }
    ROLLED for (uint at = 0; at < QUERIES * VECTORS && first_query + QUERY(at / VECTORS) < p.queries; at++) {
        const uint row = batch * p.queries + first_query + QUERY(at / VECTORS);
        const uint d = min(VECTOR(at % VECTORS) * 4, (uint)VALUE_SIZE);
        EPILOGUE_LANES(row, head * VALUE_SIZE + d, results[0].lanes, 4, VALUE_SIZE - d)
        ROTATE(four_lanes, results, QUERIES * VECTORS, 1);
    }
}
