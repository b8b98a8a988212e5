/*
 * An epilogue may be long, so a kernel expands it in a loop and not once for each result. But a GPU keeps an array in
 * registers only if all its indices are constants. So the loop always takes the array's first elements, and then
 * rotates the array by as many. A call that needs this puts the file among its definitions.
 */
#define ROLLED _Pragma("unroll 1") /* NVRTC does not know "nounroll" */

#define ROTATE(type, array, count, by) do { \
    type rotated[count]; \
    UNROLL for (uint place = 0; place < (count); place++) { \
        rotated[place] = array[(place + (by)) % (count)]; \
    } \
    UNROLL for (uint place = 0; place < (count); place++) { \
        array[place] = rotated[place]; \
    } \
} while (0)

/* Runs the epilogue on a vector's `width` adjacent columns, but on no more than the `left` that the row has left. */
#define EPILOGUE_LANES(row, column, lanes, width, left) \
    UNROLL for (uint lane = 0; lane < (width); lane += EPILOGUE_WIDTH) { \
        if (lane < (left)) { \
            EPILOGUE(row, (column) + lane, lanes[lane + e_lane]); \
        } \
    }

/* The same for `count` whole vectors of WIDTH columns, an array of vector_lanes, whose rows are `spacing` apart. */
#define RUNS_IN_VECTOR (WIDTH / EPILOGUE_WIDTH)
#define LANE_OF_RUN (e_run % RUNS_IN_VECTOR * EPILOGUE_WIDTH)
#define EPILOGUE_VECTORS(count, row, spacing, column, vectors) \
    EPILOGUE_RUNS((count) * RUNS_IN_VECTOR, (row) + e_run / RUNS_IN_VECTOR * (spacing), (column) + LANE_OF_RUN, \
                  vectors[e_run / RUNS_IN_VECTOR].lanes[LANE_OF_RUN + e_lane])

/* Such a strip of pixels starts at `x` in a line of `width`, and may cross its end. If not, its loads go together. */
#define EPILOGUE_STRIP(count, line, x, width, spacing, column, vectors) \
    if ((x) + ((count) - 1) * (spacing) < (width)) { \
        EPILOGUE_VECTORS(count, (line) * (width) + (x), spacing, column, vectors); \
    } else { \
        ROLLED for (uint pixel = (x); pixel < (width); pixel += (spacing)) { \
            EPILOGUE_VECTORS(1, (line) * (width) + pixel, 0, column, vectors); \
            ROTATE(vector_lanes, vectors, count, 1); \
        } \
    }
