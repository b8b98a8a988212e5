/* What the kernels on the matrix unit share. A work-group is a row of sub-groups. */
#define THREAD LOCAL_ID(0)
#define SUB_GROUP (THREAD / 32)
#define CHUNK (16 / OPERAND_BYTES) /* the elements of a COPY_CHUNK; rows in local memory are padded by one chunk */
#define DIVIDE_UP(a, b) (((a) + (b) - 1) / (b))
#define FOR(index, count) UNROLL for (uint index = 0; index < (count); index++)

/* `step` is CHUNK if the source is aligned, and otherwise 1. Runs once for each `part` of a chunk. */
#define FOR_PARTS_OF_CHUNK(step) UNROLL for (uint part = 0; part < CHUNK; part += (step))
#define COPY(step, to, name, index, exists) \
    if ((step) == 1) { \
        COPY_ELEMENT(to, name + (p.name##_offset + ((exists) ? (index) : 0)), exists); \
    } else { \
        COPY_CHUNK(to, name + (p.name##_offset + ((exists) ? (index) : 0)), exists); \
    }

/* The work-group copies a tile of `rows` by `columns`. Outside the rows and columns that are left, it is zero. */
#define COPY_TILE(step, tile, rows, columns, name, start, row_stride, rows_left, columns_left) \
    FOR(turn, DIVIDE_UP((rows) * (columns) / CHUNK, GROUP_X)) { \
        const uint chunk_index = turn * GROUP_X + THREAD; \
        const uint row = chunk_index / ((columns) / CHUNK); \
        if ((rows) * (columns) / CHUNK % GROUP_X == 0 || row < (rows)) { \
            FOR_PARTS_OF_CHUNK(step) { \
                const uint column = chunk_index % ((columns) / CHUNK) * CHUNK + part; \
                const bool exists = (int)row < (int)(rows_left) && column < (columns_left); \
                COPY(step, (tile) + row * ((columns) + CHUNK) + column, name, (start) + row * (row_stride) + column, \
                     exists) \
            } \
        } \
    }

/*
 * Sums reach the epilogue through local memory, as a band of BAND_ROWS by BAND_COLUMNS. So adjacent threads store
 * adjacent columns, and the epilogue is compiled once. A thread keeps its columns, and takes RUNS rows at a time.
 */
#define BAND_PITCH (DIVIDE_UP(BAND_COLUMNS, 16) * 16 + 8)
#define RUNS_ACROSS (BAND_COLUMNS / EPILOGUE_WIDTH)
#define RUNS_DOWN (GROUP_X / RUNS_ACROSS)
#define MOST_RUNS (EPILOGUE_ROW_LOADS <= 2 ? 4 : EPILOGUE_ROW_LOADS <= 4 ? 2 : 1)
#define RUNS (DIVIDE_UP(BAND_ROWS, RUNS_DOWN) < MOST_RUNS ? DIVIDE_UP(BAND_ROWS, RUNS_DOWN) : MOST_RUNS)
#define OWN_COLUMN (THREAD % RUNS_ACROSS * EPILOGUE_WIDTH)
#define FOR_OWN_RUNS(rows) \
    for (uint top = THREAD < RUNS_DOWN * RUNS_ACROSS ? THREAD / RUNS_ACROSS : BAND_ROWS; top < (rows); \
         top += RUNS * RUNS_DOWN)

/* A run past the last row repeats the first, since a branch would keep the runs' loads apart. */
#define ROW_OF_RUN(run, rows) (top + (run) * RUNS_DOWN < (rows) ? top + (run) * RUNS_DOWN : top)

INLINE four_lanes read_run(LOCAL const float *from, const uint width) {
    four_lanes run;
    run.vector = width == 4 ? *(LOCAL const float4 *)from : (float4)(*from);
    return run;
}
