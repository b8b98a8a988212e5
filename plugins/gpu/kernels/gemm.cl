/*
 * Batched GEMM, one matrix for each GROUP_ID(2). A thread accumulates ROWS rows by VECTORS vectors of columns. With
 * LOCAL_TILED, the work-group first copies TILE_K steps of both operands to local memory; both variants add in the same
 * order.
 *
 * With IM2COL, the left-hand side is an NHWC image whose windows are read in place (implicit GEMM). Rows and columns
 * past the end repeat the last valid one, and are not stored.
 */
#define THREADS (GROUP_X * GROUP_Y)
#define K_THREADS (THREADS < TILE_K ? THREADS : TILE_K)
#define TILE_ROWS (GROUP_Y * ROWS)
#define TILE_VECTORS (GROUP_X * VECTORS)
#define TILE_COLUMNS (TILE_VECTORS * WIDTH)

#define MOVE_SUMS(from, to) \
    UNROLL for (int i = 0; i < ROWS; i++) { \
        UNROLL for (int j = 0; j < VECTORS; j++) { \
            to[i][j] += from[i][j]; \
            from[i][j] = (floatv)(0.0f); \
        } \
    }

/*
 * Call this after `count` steps along K. With DOT_BLOCK or COMPENSATED, it adds each finished block to the totals. With
 * DOT_GROUP, each finished group of blocks goes on into the grand totals.
 */
#if DOT_BLOCK
#define COUNT_TERMS(count) \
    summed += (count); \
    if (summed % DOT_BLOCK == 0) { \
        MOVE_SUMS(sums, totals) \
        if (DOT_GROUP != 0 && summed % (DOT_BLOCK * (DOT_GROUP != 0 ? DOT_GROUP : 1)) == 0) { \
            MOVE_SUMS(totals, grand_totals) \
        } \
    }
#elif COMPENSATED
#define COUNT_TERMS(count) \
    summed += (count); \
    if (summed % SUM_BLOCK == 0) { \
        UNROLL for (int i = 0; i < ROWS; i++) { \
            UNROLL for (int j = 0; j < VECTORS; j++) { \
                KAHAN_ADD(floatv, totals[i][j], sums[i][j]); \
            } \
        } \
    }
#else
#define COUNT_TERMS(count)
#endif

/* Without LOCAL_TILED: accumulates `count` steps along K. `lhs_value` is row i's element at step `at`. */
#define ADD_TERMS(count, lhs_value) \
    for (size_t at = 0; at < (count); at++, rhs_row += p.rhs_row_stride) { \
        floatv rhs_values[VECTORS]; \
        UNROLL for (int j = 0; j < VECTORS; j++) { \
            rhs_values[j] = loadv_rhs(rhs_row + columns[j]); \
        } \
        UNROLL for (int i = 0; i < ROWS; i++) { \
            const floatv factor = (floatv)(lhs_value); \
            UNROLL for (int j = 0; j < VECTORS; j++) { \
                sums[i][j] = fma(factor, rhs_values[j], sums[i][j]); \
            } \
        } \
        COUNT_TERMS(1) \
    }

KERNEL_HEAD {
#if LOCAL_TILED
    LOCAL_ARRAY float lhs_tile[TILE_K][TILE_ROWS + 4]; /* the padding avoids bank conflicts */
    LOCAL_ARRAY floatv rhs_tile[TILE_K][TILE_VECTORS];
#endif
#if LOCAL_TILED && IM2COL
    LOCAL_ARRAY position windows[TILE_ROWS];
#endif
    const uint matrix = GROUP_ID(2);
    const uint lhs_start = matrix * p.lhs_batch_stride;
    const uint rhs_start = matrix * p.rhs_batch_stride;
    const uint first_row = GLOBAL_Y * ROWS;
    const uint first_vector = GROUP_ID(0) * TILE_VECTORS + LOCAL_ID(0);

    floatv sums[ROWS][VECTORS];
    floatv totals[ROWS][VECTORS];
    floatv grand_totals[ROWS][VECTORS];
    uint summed = 0;
    UNROLL for (int i = 0; i < ROWS; i++) {
        UNROLL for (int j = 0; j < VECTORS; j++) {
            sums[i][j] = totals[i][j] = grand_totals[i][j] = (floatv)(0.0f);
        }
    }

#if LOCAL_TILED
    const uint local_index = LOCAL_ID(1) * GROUP_X + LOCAL_ID(0);
#if IM2COL
    for (uint at = local_index; at < TILE_ROWS; at += THREADS) {
        FIND_WINDOW(windows[at], min(GROUP_ID(1) * TILE_ROWS + at, p.rows - 1));
    }
    BARRIER();
#endif
    for (uint first_k = 0; first_k < p.k_size; first_k += TILE_K) {
        /* Adjacent threads load adjacent k, and each keeps the same k for all its rows. */
        for (uint at = local_index % K_THREADS; at < TILE_K; at += K_THREADS) {
            const uint k = first_k + at;
#if IM2COL
            const uint tap = DIVIDE(k, channels);
            position shift;
            FIND_TAP(shift, tap);
            shift[INDEX] += k - tap * p.channels;
#endif
            for (uint row = local_index / K_THREADS; row < TILE_ROWS; row += THREADS / K_THREADS) {
#if IM2COL
                const bool exists = k < p.k_size && IS_INSIDE(windows[row], shift);
                lhs_tile[at][row] = exists ? load_lhs(windows[row][INDEX] + shift[INDEX]) : 0.0f;
#else
                const uint start = lhs_start + min(GROUP_ID(1) * TILE_ROWS + row, p.rows - 1) * p.lhs_row_stride;
                lhs_tile[at][row] = k < p.k_size ? load_lhs(start + k) : 0.0f;
#endif
            }
        }
        for (uint at = local_index; at < TILE_K * TILE_VECTORS; at += THREADS) {
            const uint column = min(GROUP_ID(0) * TILE_VECTORS + at % TILE_VECTORS, p.vectors - 1) * WIDTH;
            const uint k = first_k + at / TILE_VECTORS;
            floatv loaded = (floatv)(0.0f);
            if (k < p.k_size) {
                loaded = loadv_rhs(rhs_start + k * p.rhs_row_stride + column);
            }
            rhs_tile[at / TILE_VECTORS][at % TILE_VECTORS] = loaded;
        }
        BARRIER();
        UNROLL for (int k = 0; k < TILE_K; k++) {
            UNROLL for (int i = 0; i < ROWS; i++) {
                const floatv factor = (floatv)(lhs_tile[k][LOCAL_ID(1) * ROWS + i]);
                UNROLL for (int j = 0; j < VECTORS; j++) {
                    sums[i][j] = fma(factor, rhs_tile[k][j * GROUP_X + LOCAL_ID(0)], sums[i][j]);
                }
            }
        }
        COUNT_TERMS(TILE_K)
        BARRIER();
    }
#else
    if (first_row >= p.rows || first_vector >= p.vectors) {
        return;
    }
    /* Pointer-sized indices save a CPU device from widening each one in the loop. */
    size_t columns[VECTORS];
    UNROLL for (int j = 0; j < VECTORS; j++) {
        columns[j] = rhs_start + min(first_vector + j * GROUP_X, p.vectors - 1) * WIDTH;
    }
    size_t rhs_row = 0;
    size_t starts[ROWS];
#if IM2COL
    position windows[ROWS];
    UNROLL for (int i = 0; i < ROWS; i++) {
        FIND_WINDOW(windows[i], min(first_row + i, p.rows - 1));
    }
    for (uint tap = 0; tap < p.taps;) {
        position shift;
        FIND_TAP(shift, tap);
        bool inside[ROWS];
        bool all_inside = true;
        bool all_end_inside = p.taps_contiguous != 0;
        UNROLL for (int i = 0; i < ROWS; i++) {
            starts[i] = windows[i][INDEX] + shift[INDEX];
            inside[i] = IS_INSIDE(windows[i], shift);
            all_inside = all_inside && inside[i];
            all_end_inside = all_end_inside && windows[i][X] + p.taps_across <= p.width;
        }
        /* Away from the padding there are no bounds checks, and a row of contiguous taps is one loop. */
        const uint run = all_inside && all_end_inside ? p.taps_across - shift[X] : 1;
        if (all_inside) {
            ADD_TERMS(run * p.channels, load_lhs(starts[i] + at))
        } else {
            ADD_TERMS(p.channels, inside[i] ? load_lhs(starts[i] + at) : 0.0f)
        }
        tap += run;
    }
#else
    UNROLL for (int i = 0; i < ROWS; i++) {
        starts[i] = lhs_start + min(first_row + i, p.rows - 1) * p.lhs_row_stride;
    }
    ADD_TERMS(p.k_size, load_lhs(starts[i] + at))
#endif
#endif

#if COMPENSATED || DOT_BLOCK
    MOVE_SUMS(totals, sums)
#endif
#if DOT_GROUP
    MOVE_SUMS(grand_totals, sums)
#endif
#if SCALED
    UNROLL for (int j = 0; j < VECTORS; j++) {
        const uint column = min(first_vector + j * GROUP_X, p.vectors - 1) * WIDTH;
        const floatv scale = loadv_scales(matrix * p.scale_batch_stride + column);
        UNROLL for (int i = 0; i < ROWS; i++) {
            sums[i][j] *= scale;
        }
    }
#endif

#if HAS_EPILOGUE
    /* The epilogue may be long, so it is expanded only once, in a loop over a copy of the sums. */
    vector_lanes results[ROWS * VECTORS];
    UNROLL for (int at = 0; at < ROWS * VECTORS; at++) {
        results[at].vector = sums[at / VECTORS][at % VECTORS];
    }
    for (uint at = 0; at < ROWS * VECTORS && first_row + at / VECTORS < p.rows; at++) {
        const uint row = matrix * p.result_rows + first_row + at / VECTORS;
        const uint column = (first_vector + at % VECTORS * GROUP_X) * WIDTH;
        const uint lanes = column < p.columns ? min(p.columns - column, (uint)WIDTH) : 0;
        for (uint lane = 0; lane < lanes; lane++) {
            float value = results[at].lanes[lane];
#if HAS_BIAS
            value += load_bias(matrix * p.result_columns + column + lane);
#endif
#if IS_VECTOR
            EPILOGUE(DIVIDE(row, result_length), row - DIVIDE(row, result_length) * p.result_length, value);
#else
            EPILOGUE(row, matrix * p.result_columns + column + lane, value);
#endif
        }
    }
#else
    UNROLL for (int i = 0; i < ROWS; i++) {
        UNROLL for (int j = 0; j < VECTORS; j++) {
            const uint vector = first_vector + j * GROUP_X;
            if (first_row + i < p.rows && vector < p.vectors) {
                storev_result((matrix * p.rows + first_row + i) * p.columns + vector * WIDTH, sums[i][j]);
            }
        }
    }
#endif
}
