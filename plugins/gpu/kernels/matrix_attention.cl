/*
 * Flash attention on the matrix unit. A sub-group takes 16 queries of one head. While it works on one tile of keys and
 * values, the next is on its way to local memory. A thread's shares of a matrix lie in two rows, and four adjacent
 * threads hold a whole row between them.
 */
#define QUERIES (GROUP_X / 2)
#define KEY_BLOCKS DIVIDE_UP(KEY_SIZE, 16)
#define VALUE_BLOCKS DIVIDE_UP(VALUE_SIZE, 16)
#define KEY_PITCH (16 * KEY_BLOCKS + CHUNK)
#define VALUE_PITCH (16 * VALUE_BLOCKS + CHUNK)
#define BAND_ROWS QUERIES
#define BAND_COLUMNS VALUE_SIZE

/* Local memory holds the sub-groups' scratch, and then the tiles or, at the end, the band. */
#define SCRATCH ((LOCAL float *)memory + SUB_GROUP * SCRATCH_FLOATS)
#define BAND ((LOCAL float *)memory + GROUP_X / 32 * SCRATCH_FLOATS)
#define QUERY_TILE ((LOCAL OPERAND *)BAND)
#define KEYS(stage) (QUERY_TILE + QUERIES * KEY_PITCH + (stage) * KEY_TILE * (KEY_PITCH + VALUE_PITCH))
#define VALUES(stage) (KEYS(stage) + KEY_TILE * KEY_PITCH)

#define HIDING_MASK (-1e30f) /* a mask this low replaces the score, so it hides even NaN */
#define LOG2_E 1.44269504f
#define ROW_OF_SHARE(i) ((i) / 2 % 2)

/* Weights are scaled by 2 to this power, so that small ones keep their digits in float16. The quotient undoes it. */
#define WEIGHT_EXPONENT (OPERAND_BYTES == 2 ? 14.0f : 0.0f)

#define COPY_KEYS(stage, first_key) \
    COPY_TILE(STEP, KEYS(stage), KEY_TILE, 16 * KEY_BLOCKS, k, \
              batch * p.k_batch + (first_key) * p.k_token + key_head * KEY_SIZE, p.k_token, p.keys - (first_key), \
              KEY_SIZE) \
    COPY_TILE(STEP, VALUES(stage), KEY_TILE, 16 * VALUE_BLOCKS, v, \
              batch * p.v_batch + (first_key) * p.v_token + key_head * VALUE_SIZE, p.v_token, p.keys - (first_key), \
              VALUE_SIZE) \
    COMMIT_COPIES();

/* Multiplies the two rows of a thread's shares by a factor each. */
#define SCALE_ROWS(sum, factors) do { \
    float shares[8]; \
    MATRIX_TO_SHARES(shares, sum, SCRATCH); \
    FOR(i, 8) { \
        shares[i] *= (factors)[ROW_OF_SHARE(i)]; \
    } \
    MATRIX_FROM_SHARES(sum, shares, SCRATCH); \
} while (0)

KERNEL_HEAD {
    LOCAL_BUFFER(memory);
    const uint sequence = DIVIDE(GROUP_ID(0), blocks);
    const uint batch = DIVIDE(sequence, heads);
    const uint head = sequence - batch * p.heads;
    const uint key_head = DIVIDE(head, heads_per_key);
    const uint first_query = (GROUP_ID(0) - sequence * p.blocks) * QUERIES;
    const uint own_row = SUB_GROUP * 16;
    const uint place = THREAD % 32;

    COPY_TILE(STEP, QUERY_TILE, QUERIES, 16 * KEY_BLOCKS, q,
              batch * p.q_batch + first_query * p.q_token + head * KEY_SIZE, p.q_token, p.queries - first_query,
              KEY_SIZE)
    COPY_KEYS(0, 0U)
    WAIT_FOR_COPIES(0);
    BARRIER();
    lhs_matrix queries[KEY_BLOCKS];
    FOR(d, KEY_BLOCKS) {
        MATRIX_LOAD_LHS(queries[d], QUERY_TILE + own_row * KEY_PITCH + 16 * d, KEY_PITCH);
    }
    sum_matrix sums[VALUE_BLOCKS];
    FOR(d, VALUE_BLOCKS) {
        MATRIX_CLEAR(sums[d]);
    }
    /* The lowest finite float, so that a hidden key gets exp(-inf), and never exp(-inf + inf). */
    float peaks[2] = {-0x1.fffffep127f, -0x1.fffffep127f};
    float totals[2] = {0.0f, 0.0f};
#if HAS_MASK
    uint mask_rows[2];
    FOR(row, 2) {
        const uint query = min(first_query + own_row + MATRIX_ROW(place, 2 * row), p.queries - 1);
        mask_rows[row] = p.mask_start + batch * p.mask_batch + head * p.mask_head +
                         (MASK_VARIES_BY_QUERY ? query * p.mask_query : 0);
    }
#endif

    for (uint first_key = 0, stage = 0; first_key < p.keys; first_key += KEY_TILE, stage ^= 1) {
        if (first_key + KEY_TILE < p.keys) {
            COPY_KEYS(stage ^ 1, first_key + KEY_TILE)
        }
        float scores[KEY_TILE / 16][8];
        float new_peaks[2] = {peaks[0], peaks[1]};
        FOR(j, KEY_TILE / 16) {
            sum_matrix products;
            MATRIX_CLEAR(products);
            FOR(d, KEY_BLOCKS) {
                rhs_matrix keys;
                MATRIX_LOAD_RHS_TRANSPOSED(keys, KEYS(stage) + 16 * j * KEY_PITCH + 16 * d, KEY_PITCH);
                MATRIX_ADD_PRODUCT(products, queries[d], keys);
            }
            MATRIX_TO_SHARES(scores[j], products, SCRATCH);
            FOR(i, 8) {
                const uint key = first_key + 16 * j + MATRIX_COLUMN(place, i);
                float shift = 0.0f;
#if HAS_MASK
                shift = load_mask(mask_rows[ROW_OF_SHARE(i)] + min(key, p.keys - 1) * p.mask_key);
#endif
                shift = key < p.keys ? shift : -INFINITY;
                scores[j][i] = shift <= HIDING_MASK ? shift : fma(scores[j][i], p.scale, shift);
                new_peaks[ROW_OF_SHARE(i)] = fmax(new_peaks[ROW_OF_SHARE(i)], scores[j][i]);
            }
        }

        float rescales[2];
        FOR(row, 2) {
            new_peaks[row] = fmax(new_peaks[row], SHUFFLE_XOR(new_peaks[row], 1));
            new_peaks[row] = fmax(new_peaks[row], SHUFFLE_XOR(new_peaks[row], 2));
            rescales[row] = QUICK_EXP2((peaks[row] - new_peaks[row]) * LOG2_E);
            peaks[row] = new_peaks[row];
            totals[row] *= rescales[row];
        }
        FOR(d, VALUE_BLOCKS) {
            SCALE_ROWS(sums[d], rescales);
        }
        FOR(j, KEY_TILE / 16) {
            FOR(i, 8) {
                scores[j][i] = QUICK_EXP2(fma(scores[j][i] - peaks[ROW_OF_SHARE(i)], LOG2_E, WEIGHT_EXPONENT));
                totals[ROW_OF_SHARE(i)] += scores[j][i];
            }
            lhs_matrix weights;
            LHS_FROM_SHARES(weights, scores[j], SCRATCH);
            FOR(d, VALUE_BLOCKS) {
                rhs_matrix values;
                MATRIX_LOAD_RHS(values, VALUES(stage) + 16 * j * VALUE_PITCH + 16 * d, VALUE_PITCH);
                MATRIX_ADD_PRODUCT(sums[d], weights, values);
            }
        }
        WAIT_FOR_COPIES(0);
        BARRIER();
    }

    FOR(row, 2) {
        totals[row] += SHUFFLE_XOR(totals[row], 1);
        totals[row] += SHUFFLE_XOR(totals[row], 2);
    }
    FOR(d, VALUE_BLOCKS) {
        float shares[8];
        MATRIX_TO_SHARES(shares, sums[d], SCRATCH);
        FOR(i, 8) {
            const float total = totals[ROW_OF_SHARE(i)];
            BAND[(own_row + MATRIX_ROW(place, i)) * BAND_PITCH + 16 * d + MATRIX_COLUMN(place, i)] =
                total == 0.0f ? 0.0f : shares[i] * (1.0f / total);
        }
    }
    BARRIER();
    const uint rows = min(p.queries - first_query, (uint)QUERIES);
    FOR_OWN_RUNS(rows) {
        four_lanes results[RUNS];
        FOR(run, RUNS) {
            results[run] = read_run(BAND + ROW_OF_RUN(run, rows) * BAND_PITCH + OWN_COLUMN, EPILOGUE_WIDTH);
        }
        EPILOGUE_RUNS(RUNS, batch * p.queries + first_query + ROW_OF_RUN(e_run, rows), head * VALUE_SIZE + OWN_COLUMN,
                      results[e_run].lanes[e_lane]);
    }
}
