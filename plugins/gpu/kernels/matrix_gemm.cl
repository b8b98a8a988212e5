/*
 * Batched GEMM on the matrix unit, one matrix for each GROUP_ID(2). The sub-groups form a grid of DOWN by ACROSS, and
 * each sums BLOCKS_DOWN by BLOCKS_ACROSS blocks of 16x16. For a small result there are SLICES such grids, which split
 * each step along K between them. While one step is multiplied, the next STAGES - 1 are on their way to local memory.
 */
#define TILE_ROWS (16 * DOWN * BLOCKS_DOWN)
#define TILE_COLUMNS (16 * ACROSS * BLOCKS_ACROSS)
#define TILE_K (SLICES * DEPTH)
#define LHS_PITCH (TILE_K + CHUNK)
#define RHS_PITCH (TILE_COLUMNS + CHUNK)
#define LHS_TILE(stage) ((LOCAL OPERAND *)memory + (stage) * (TILE_ROWS * LHS_PITCH + TILE_K * RHS_PITCH))
#define RHS_TILE(stage) (LHS_TILE(stage) + TILE_ROWS * LHS_PITCH)
#define BAND_ROWS (16 * DOWN)
#define BAND_COLUMNS TILE_COLUMNS
#define BAND(slice) ((LOCAL float *)memory + (slice) * BAND_ROWS * BAND_PITCH)

#if !HAS_EPILOGUE
#define EPILOGUE_WIDTH 4
#define EPILOGUE_ROW_LOADS 0
#endif

#if IM2COL
/*
 * A thread copies the same chunk of several rows, so it finds their windows once, and one tap in each step.
 * If the tile has too few chunks, two threads copy each.
 */
#define CHUNKS_ACROSS (TILE_K / CHUNK)
#define OWN_WINDOWS DIVIDE_UP(TILE_ROWS * CHUNKS_ACROSS, GROUP_X)
#define ROW_OF_WINDOW(i) (THREAD / CHUNKS_ACROSS % TILE_ROWS + (i) * (GROUP_X / CHUNKS_ACROSS))
#define COPY_LHS(stage, first_k) \
    FOR_PARTS_OF_CHUNK(LHS_STEP) { \
        const uint at = THREAD % CHUNKS_ACROSS * CHUNK + part; \
        const uint k = (first_k) + at; \
        const uint tap = DIVIDE(k, channels); \
        position shift; \
        FIND_TAP(shift, tap); \
        shift[INDEX] += k - tap * p.channels; \
        FOR(i, OWN_WINDOWS) { \
            const bool exists = k < p.k_size && IS_INSIDE(windows[i], shift); \
            COPY(LHS_STEP, LHS_TILE(stage) + ROW_OF_WINDOW(i) * LHS_PITCH + at, lhs, windows[i][INDEX] + shift[INDEX], \
                 exists) \
        } \
    }
#else
#define COPY_LHS(stage, first_k) \
    COPY_TILE(LHS_STEP, LHS_TILE(stage), TILE_ROWS, TILE_K, lhs, lhs_start + first_row * p.lhs_row_stride + (first_k), \
              p.lhs_row_stride, p.rows - first_row, p.k_size - min((uint)(first_k), p.k_size))
#endif

/* Steps past the end of K are zeros that nothing reads. Copying them keeps the loop free of branches. */
#define COPY_STEP(stage, first_k) \
    COPY_LHS(stage, first_k) \
    COPY_TILE(RHS_STEP, RHS_TILE(stage), TILE_K, TILE_COLUMNS, rhs, rhs_start + (first_k) * p.rhs_row_stride, \
              p.rhs_row_stride, p.k_size - (first_k), p.columns - first_column) \
    COMMIT_COPIES();

/* The sub-groups' blocks alternate down the tile, so that the blocks of one index form a band. */
#define LOAD_BLOCKS(set, stage, k) \
    FOR(i, BLOCKS_DOWN) { \
        MATRIX_LOAD_LHS(lefts[set][i], LHS_TILE(stage) + (i * BAND_ROWS + own_row) * LHS_PITCH + (k), LHS_PITCH); \
    } \
    FOR(j, BLOCKS_ACROSS) { \
        MATRIX_LOAD_RHS(rights[set][j], RHS_TILE(stage) + (k) * RHS_PITCH + own_column + 16 * j, RHS_PITCH); \
    }

KERNEL_HEAD {
    LOCAL_BUFFER(memory);
    const uint matrix = GROUP_ID(2);
    const uint first_row = GROUP_ID(1) * TILE_ROWS;
    const uint first_column = GROUP_ID(0) * TILE_COLUMNS;
    const uint lhs_start = matrix * p.lhs_batch_stride;
    const uint rhs_start = matrix * p.rhs_batch_stride + first_column;
    const uint own_column = SUB_GROUP % ACROSS * 16 * BLOCKS_ACROSS;
    const uint own_row = SUB_GROUP / ACROSS % DOWN * 16;
    const uint own_slice = SUB_GROUP / (ACROSS * DOWN) % SLICES;
#if IM2COL
    position windows[OWN_WINDOWS];
    FOR(i, OWN_WINDOWS) {
        FIND_WINDOW(windows[i], min(first_row + ROW_OF_WINDOW(i), p.rows - 1));
    }
#endif
    FOR(stage, STAGES - 1) {
        COPY_STEP(stage, stage * TILE_K)
    }
    sum_matrix sums[BLOCKS_DOWN][BLOCKS_ACROSS];
    FOR(i, BLOCKS_DOWN) {
        FOR(j, BLOCKS_ACROSS) {
            MATRIX_CLEAR(sums[i][j]);
        }
    }

    uint full_stage = 0;
    uint free_stage = STAGES - 1;
    for (uint done = 0; done < p.k_size; done += TILE_K) {
        WAIT_FOR_COPIES(STAGES - 2);
        BARRIER();
        /* Two sets of operands: one is loaded while the other is multiplied. */
        lhs_matrix lefts[2][BLOCKS_DOWN];
        rhs_matrix rights[2][BLOCKS_ACROSS];
        LOAD_BLOCKS(0, full_stage, own_slice * DEPTH)
        COPY_STEP(free_stage, done + (STAGES - 1) * TILE_K)
        FOR(block, DEPTH / 16) {
            if (block + 1 < DEPTH / 16) {
                LOAD_BLOCKS((block + 1) % 2, full_stage, own_slice * DEPTH + 16 * (block + 1))
            }
            FOR(i, BLOCKS_DOWN) {
                FOR(j, BLOCKS_ACROSS) {
                    MATRIX_ADD_PRODUCT(sums[i][j], lefts[block % 2][i], rights[block % 2][j]);
                }
            }
        }
        free_stage = full_stage;
        full_stage = full_stage + 1 == STAGES ? 0 : full_stage + 1;
    }
    WAIT_FOR_COPIES(0);

    const bool has_column = first_column + OWN_COLUMN < p.columns;
    const uint result_column = has_column ? first_column + OWN_COLUMN : 0;
    float factors[EPILOGUE_WIDTH];
    float offsets[EPILOGUE_WIDTH];
    FOR(lane, EPILOGUE_WIDTH) {
        factors[lane] = 1.0f;
        offsets[lane] = 0.0f;
#if SCALED
        factors[lane] = load_scales(matrix * p.scale_batch_stride + result_column + lane);
#endif
#if HAS_EPILOGUE && HAS_BIAS
        offsets[lane] = load_bias(matrix * p.result_columns + result_column + lane);
#endif
    }
    for (uint band = 0, band_row = first_row; band < BLOCKS_DOWN && band_row < p.rows; band++, band_row += BAND_ROWS) {
        BARRIER();
        FOR(i, BLOCKS_DOWN) { /* registers have no index at run time */
            if (i == band) {
                FOR(j, BLOCKS_ACROSS) {
                    MATRIX_STORE(sums[i][j], BAND(own_slice) + own_row * BAND_PITCH + own_column + 16 * j, BAND_PITCH);
                }
            }
        }
        BARRIER();
        const uint rows = has_column ? min(p.rows - band_row, (uint)BAND_ROWS) : 0;
        FOR_OWN_RUNS(rows) {
            four_lanes values[RUNS];
            FOR(run, RUNS) {
                const uint at = ROW_OF_RUN(run, rows) * BAND_PITCH + OWN_COLUMN;
                values[run] = read_run(BAND(0) + at, EPILOGUE_WIDTH);
                FOR(slice, SLICES - 1) {
                    values[run].vector += read_run(BAND(slice + 1) + at, EPILOGUE_WIDTH).vector;
                }
                FOR(lane, EPILOGUE_WIDTH) {
                    values[run].lanes[lane] = fma(values[run].lanes[lane], factors[lane], offsets[lane]);
                }
            }
#if HAS_EPILOGUE
            EPILOGUE_RUNS(RUNS, matrix * p.result_rows + band_row + ROW_OF_RUN(e_run, rows),
                          matrix * p.result_columns + result_column, values[e_run].lanes[e_lane]);
#else
            FOR(run, RUNS) {
                const uint row = matrix * p.rows + band_row + ROW_OF_RUN(run, rows);
                store4_result(row * p.columns + result_column, values[run].vector);
            }
#endif
        }
    }
}
