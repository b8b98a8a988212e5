/*
 * Batched GEMM tiled in local memory, one matrix for each GROUP_ID(2). A thread accumulates ROWS rows by VECTORS
 * vectors of four columns, each sum in the order of K. The tiles of TILE_K steps are double-buffered: the next ones
 * travel from global memory to registers while the current ones are multiplied.
 *
 * With IM2COL, the left-hand side is an NHWC image whose windows are read in place (implicit GEMM). Rows and columns
 * past the end repeat the last valid one, and are not stored. Steps past the end of K are zeros.
 */
#define THREADS (GROUP_X * GROUP_Y)
#define TILE_ROWS (GROUP_Y * ROWS)
#define TILE_VECTORS (GROUP_X * VECTORS)
#define K_VECTORS (TILE_K / 4)

/* Adjacent threads take adjacent rows and vectors, so that they read different banks of local memory. */
#define ROW(i) ((i) * GROUP_Y + LOCAL_ID(1))
#define VECTOR(j) ((j) * GROUP_X + LOCAL_ID(0))
#define COLUMN(vector) ((GROUP_ID(0) * TILE_VECTORS + (vector)) * 4)
#define LAST_VECTOR_START ((p.columns - 1) & ~3U)

/* A thread's share of copying a tile of `count` vectors: its `copy` is the tile's vector AT. */
#define COPIES(count) (((count) + THREADS - 1) / THREADS)
#define AT (copy * THREADS + local_index)
#define FOR_COPIES(count) \
    UNROLL for (uint copy = 0; copy < COPIES(count); copy++) if ((count) % THREADS == 0 || AT < (count))
#define LHS_VECTORS (TILE_ROWS * K_VECTORS)
#define RHS_VECTORS (TILE_K * TILE_VECTORS)
#define FOR_LANES UNROLL for (uint lane = 0; lane < 4; lane++)

/* With WHOLE_DEPTH, TILE_K divides K. Loads without branches between them are in flight together. */
#define IS_IN_K(k) (WHOLE_DEPTH || (k) < p.k_size)

/* Sets `to` to load(the copy's row at step k), if that exists. */
#if IM2COL
#define FETCH_LHS(to, load, k) { \
    const uint tap = DIVIDE(k, channels); \
    position shift; \
    FIND_TAP(shift, tap); \
    if (IS_IN_K(k) && IS_INSIDE(windows[copy], shift)) { \
        to = load(windows[copy][INDEX] + shift[INDEX] + (k) - tap * p.channels); \
    } \
}
#else
#define FETCH_LHS(to, load, k) \
    if (IS_IN_K(k)) { \
        to = load(lhs_starts[copy] + (k)); \
    }
#endif

#if LHS_IN_VECTORS
#define FETCH_LHS_VECTOR(k) FETCH_LHS(next_lhs[copy].vector, load4_lhs, k)
#else
#define FETCH_LHS_VECTOR(k) FOR_LANES { FETCH_LHS(next_lhs[copy].lanes[lane], load_lhs, k + lane) }
#endif

#if RHS_IN_VECTORS
#define FETCH_RHS_VECTOR(row, column) next_rhs[copy].vector = load4_rhs(row + min(column, LAST_VECTOR_START));
#else
#define FETCH_RHS_VECTOR(row, column) \
    FOR_LANES { next_rhs[copy].lanes[lane] = load_rhs(row + min(column + lane, p.columns - 1)); }
#endif

#define FETCH_TILES(first_k) \
    FOR_COPIES(LHS_VECTORS) { \
        const uint k = first_k + AT % K_VECTORS * 4; \
        next_lhs[copy].vector = (float4)(0.0f); \
        FETCH_LHS_VECTOR(k) \
    } \
    FOR_COPIES(RHS_VECTORS) { \
        const uint k = first_k + AT / TILE_VECTORS; \
        next_rhs[copy].vector = (float4)(0.0f); \
        if (IS_IN_K(k)) { \
            FETCH_RHS_VECTOR(rhs_start + k * p.rhs_row_stride, COLUMN(AT % TILE_VECTORS)) \
        } \
    }

KERNEL_HEAD {
    LOCAL_ARRAY float4 lhs_tiles[2][TILE_ROWS][K_VECTORS + LHS_PADDING];
    LOCAL_ARRAY float4 rhs_tiles[2][TILE_K][TILE_VECTORS];
    const uint local_index = LOCAL_ID(1) * GROUP_X + LOCAL_ID(0);
    const uint matrix = GROUP_ID(2);
    const uint lhs_start = matrix * p.lhs_batch_stride;
    const uint rhs_start = matrix * p.rhs_batch_stride;
    const uint first_row = GROUP_ID(1) * TILE_ROWS;

#if IM2COL
    position windows[COPIES(LHS_VECTORS)];
#else
    uint lhs_starts[COPIES(LHS_VECTORS)];
#endif
    UNROLL for (uint copy = 0; copy < COPIES(LHS_VECTORS); copy++) {
        const uint row = min(first_row + AT / K_VECTORS, p.rows - 1);
#if IM2COL
        FIND_WINDOW(windows[copy], row);
#else
        lhs_starts[copy] = lhs_start + row * p.lhs_row_stride;
#endif
    }

    DECLARE_SUMS;
    four_lanes next_lhs[COPIES(LHS_VECTORS)];
    four_lanes next_rhs[COPIES(RHS_VECTORS)];
    if (p.k_size > 0) {
        FETCH_TILES(0)
    }
    for (uint first_k = 0; first_k < p.k_size; first_k += TILE_K) {
        /* One barrier is enough: every thread had finished with this side before it passed the last one. */
        const uint side = first_k / TILE_K % 2;
        FOR_COPIES(LHS_VECTORS) {
            lhs_tiles[side][AT / K_VECTORS][AT % K_VECTORS] = next_lhs[copy].vector;
        }
        FOR_COPIES(RHS_VECTORS) {
            rhs_tiles[side][AT / TILE_VECTORS][AT % TILE_VECTORS] = next_rhs[copy].vector;
        }
        BARRIER();
        if (first_k + TILE_K < p.k_size) {
            FETCH_TILES(first_k + TILE_K)
        }
        /* If this were fully unrolled, ptxas would move the loads above to its end, and then wait for them. */
        _Pragma("unroll 2") for (uint step = 0; step < K_VECTORS; step++) {
            four_lanes factors[ROWS];
            UNROLL for (uint i = 0; i < ROWS; i++) {
                factors[i].vector = lhs_tiles[side][ROW(i)][step];
            }
            UNROLL for (uint j = 0; j < VECTORS; j++) {
                FOR_LANES {
                    const float4 rhs_value = rhs_tiles[side][step * 4 + lane][VECTOR(j)];
                    UNROLL for (uint i = 0; i < ROWS; i++) {
                        sums[i][j] = fma((float4)(factors[i].lanes[lane]), rhs_value, sums[i][j]);
                    }
                }
            }
        }
        COUNT_TERMS(TILE_K)
    }
    FINISH_SUMS

    four_lanes results[ROWS * VECTORS];
    UNROLL for (uint j = 0; j < VECTORS; j++) {
#if SCALED
        const float4 scale = load4_scales(matrix * p.scale_batch_stride + min(COLUMN(VECTOR(j)), LAST_VECTOR_START));
#endif
#if HAS_BIAS
        four_lanes shift;
        FOR_LANES {
            shift.lanes[lane] = load_bias(matrix * p.result_columns + min(COLUMN(VECTOR(j)) + lane, p.columns - 1));
        }
#endif
        UNROLL for (uint i = 0; i < ROWS; i++) {
#if SCALED
            sums[i][j] *= scale;
#endif
#if HAS_BIAS
            sums[i][j] += shift.vector;
#endif
            results[i * VECTORS + j].vector = sums[i][j];
        }
    }

#if HAS_EPILOGUE
    ROLLED for (uint i = 0; i < ROWS && first_row + ROW(i) < p.rows; i++) {
        const uint row = matrix * p.result_rows + first_row + ROW(i);
#if IS_VECTOR
        if (COLUMN(VECTOR(0)) == 0) {
            const uint outer = DIVIDE(row, result_length);
            EPILOGUE(outer, row - outer * p.result_length, results[0].lanes[0]);
        }
#elif WHOLE_TILES
        EPILOGUE_RUNS(VECTORS, row, matrix * p.result_columns + COLUMN(VECTOR(e_run)), results[e_run].lanes[e_lane]);
#else
        UNROLL for (uint j = 0; j < VECTORS; j++) {
            const uint column = min(COLUMN(VECTOR(j)), p.columns);
            EPILOGUE_LANES(row, matrix * p.result_columns + column, results[j].lanes, 4, p.columns - column)
        }
#endif
        ROTATE(four_lanes, results, ROWS * VECTORS, VECTORS);
    }
#else
    UNROLL for (uint at = 0; at < ROWS * VECTORS; at++) {
        const uint row = first_row + ROW(at / VECTORS);
        const uint column = COLUMN(VECTOR(at % VECTORS));
        if (row < p.rows && column < p.columns) {
            const uint index = (matrix * p.rows + row) * p.columns + column;
#if RESULT_IN_VECTORS
            store4_result(index, results[at].vector);
#else
            FOR_LANES {
                if (column + lane < p.columns) {
                    store_result(index + lane, results[at].lanes[lane]);
                }
            }
#endif
        }
    }
#endif
}
