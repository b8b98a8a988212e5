/*
 * Batched GEMM without local memory, one matrix for each GROUP_ID(2). A thread accumulates ROWS rows by VECTORS vectors
 * of columns, in the same order as tiled_gemm.cl. This is the kernel for CPU devices.
 *
 * With IM2COL, the left-hand side is an NHWC image whose windows are read in place (implicit GEMM). Rows and columns
 * past the end repeat the last valid one, and are not stored.
 */

/* Accumulates `count` steps along K. `lhs_value` is row i's element at step `at`. */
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
    const uint matrix = GROUP_ID(2);
    const uint lhs_start = matrix * p.lhs_batch_stride;
    const uint rhs_start = matrix * p.rhs_batch_stride;
    const uint first_row = GLOBAL_Y * ROWS;
    const uint first_vector = GROUP_ID(0) * GROUP_X * VECTORS + LOCAL_ID(0);
    if (first_row >= p.rows || first_vector >= p.vectors) {
        return;
    }
    DECLARE_SUMS;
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
    FINISH_SUMS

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
#if HAS_BIAS
#define RESULT(lane) (results[at].lanes[lane] + load_bias(matrix * p.result_columns + column + (lane)))
#else
#define RESULT(lane) results[at].lanes[lane]
#endif
    /* The epilogue may be long, so it is expanded only once, in a loop over a copy of the sums. */
    vector_lanes results[ROWS * VECTORS];
    UNROLL for (int at = 0; at < ROWS * VECTORS; at++) {
        results[at].vector = sums[at / VECTORS][at % VECTORS];
    }
    for (uint at = 0; at < ROWS * VECTORS && first_row + at / VECTORS < p.rows; at++) {
        const uint row = matrix * p.result_rows + first_row + at / VECTORS;
        const uint column = (first_vector + at % VECTORS * GROUP_X) * WIDTH;
        const uint lanes = column < p.columns ? min(p.columns - column, (uint)WIDTH) : 0;
        for (uint lane = 0; lane < lanes; lane += EPILOGUE_WIDTH) {
#if IS_VECTOR
            EPILOGUE(DIVIDE(row, result_length), row - DIVIDE(row, result_length) * p.result_length, RESULT(lane));
#else
            EPILOGUE(row, matrix * p.result_columns + column + lane, RESULT(lane + e_lane));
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
