/*
 * Matrix products, one for each GROUP_ID(2). A thread sums ROWS rows by VECTORS vectors of columns. If STAGED, its
 * group first brings DEPTH terms of both sides into shared memory. Both forms add the terms in the same order.
 * With MATRIX_UNIT too, each 32 threads sum a band of the group's tile in blocks of 8 by 8, and then deal it out.
 *
 * With WINDOWS the left side is not a matrix but the windows of a channels-last image, which makes it a convolution.
 * Rows and columns past the end are computed from the last ones, and dropped.
 */
#define TILE_ROWS (GROUP_Y * ROWS)
#define TILE_VECTORS (GROUP_X * VECTORS)
#define TILE_COLUMNS (TILE_VECTORS * WIDTH)
#define BAND_ROWS (TILE_ROWS / (GROUP_X * GROUP_Y / 32))

/* The two sides are floats, unless their products are formed in float16. Sums are always floats. */
#if HALF_PRODUCTS
typedef half operand;
#define LOAD_LEFT(i) LOAD_PLAIN(left + p.left_offset, i)
#if WIDTH == 1
typedef half operandv;
#define LOAD_RIGHT(i) LOAD_PLAIN(right + p.right_offset, i)
#define ADD_PRODUCT(a, b, sum) ((sum) + (float)((a) * (b)))
#else
typedef CALL(JOIN, half, WIDTH) operandv;
#define LOAD_RIGHT(i) CALL(HALF_VECTOR_LOAD, WIDTH, right + p.right_offset + (i))
#define ADD_PRODUCT(a, b, sum) ((sum) + CALL(HALF_VECTOR_WIDEN, WIDTH, (a) * (b)))
#endif
#else
typedef float operand;
typedef floatv operandv;
#define LOAD_LEFT(i) load_left(i)
#define LOAD_RIGHT(i) loadv_right(i)
#define ADD_PRODUCT(a, b, sum) fma(a, b, sum)
#endif
#define ZERO ((operand)0.0f)

#if WINDOWS
/* Sets `start` to the first channel under a tap of a row's window, or to OUTSIDE in the padding. */
#define OUTSIDE 0xffffffffU
#define FIND_TAP(start, row, tap)                                                                                      \
    do {                                                                                                               \
        const uint line = DIVIDE(row, out_width);                                                                      \
        const uint image = DIVIDE(line, out_height);                                                                   \
        const uint tap_y = DIVIDE(tap, taps_across);                                                                   \
        const uint y = (line - image * p.out_height) * p.stride_y + tap_y * p.dilation_y - p.pad_y;                    \
        const uint x = ((row) - line * p.out_width) * p.stride_x + ((tap) - tap_y * p.taps_across) * p.dilation_x      \
                       - p.pad_x;                                                                                      \
        start = y < p.height && x < p.width ? left_start + ((image * p.height + y) * p.width + x) * p.left_row         \
                                            : OUTSIDE;                                                                 \
    } while (0)
#define LEFT(start, channel) ((start) == OUTSIDE ? ZERO : LOAD_LEFT((start) + (channel)))
#else
#define FIND_TAP(start, row, tap) start = left_start + (row) * p.left_row
#define LEFT(start, channel) LOAD_LEFT((start) + (channel))
#endif

KERNEL_HEAD {
#if STAGED
    SHARED operand left_tile[DEPTH][TILE_ROWS + 4]; /* the padding spreads a column over the memory's banks */
    SHARED operandv right_tile[DEPTH][TILE_VECTORS];
#endif
#if MATRIX_UNIT
    SHARED floatv sum_tile[TILE_ROWS][TILE_VECTORS];
#endif
    const uint matrix = GROUP_ID(2);
    const uint left_start = matrix * p.left_matrix;
    const uint right_start = matrix * p.right_matrix;
    const uint first_row = GLOBAL_Y * ROWS;
    const uint first_vector = GROUP_ID(0) * TILE_VECTORS + LOCAL_ID(0);

    floatv sums[ROWS][VECTORS];
    UNROLL for (int i = 0; i < ROWS; i++) {
        UNROLL for (int j = 0; j < VECTORS; j++) {
            sums[i][j] = (floatv)(0.0f);
        }
    }

#if STAGED
    const uint member = LOCAL_ID(1) * GROUP_X + LOCAL_ID(0);
#if MATRIX_UNIT
    const uint band = member / 32 * BAND_ROWS;
    MATRIX blocks[BAND_ROWS / 8][TILE_COLUMNS / 8];
    UNROLL for (int i = 0; i < BAND_ROWS / 8; i++) {
        UNROLL for (int j = 0; j < TILE_COLUMNS / 8; j++) {
            blocks[i][j] = MATRIX_OF_ZEROS;
        }
    }
#endif
    for (uint first_term = 0; first_term < p.depth; first_term += DEPTH) {
        for (uint at = member; at < DEPTH * TILE_ROWS; at += GROUP_X * GROUP_Y) {
            const uint row = min(GROUP_ID(1) * TILE_ROWS + at / DEPTH, p.rows - 1);
            const uint term = first_term + at % DEPTH;
            const uint tap = WINDOWS ? DIVIDE(term, channels) : 0;
            uint start;
            FIND_TAP(start, row, tap);
            left_tile[at % DEPTH][at / DEPTH] = term < p.depth ? LEFT(start, term - tap * p.channels) : ZERO;
        }
        for (uint at = member; at < DEPTH * TILE_VECTORS; at += GROUP_X * GROUP_Y) {
            const uint column = min(GROUP_ID(0) * TILE_VECTORS + at % TILE_VECTORS, p.vectors - 1) * WIDTH;
            const uint term = first_term + at / TILE_VECTORS;
            operandv loaded = (operandv)(ZERO);
            if (term < p.depth) {
                loaded = LOAD_RIGHT(right_start + term * p.right_row + column);
            }
            right_tile[at / TILE_VECTORS][at % TILE_VECTORS] = loaded;
        }
        BARRIER();
#if MATRIX_UNIT
        UNROLL for (int term = 0; term < DEPTH; term += 8) {
            MATRIX factors[BAND_ROWS / 8];
            UNROLL for (int i = 0; i < BAND_ROWS / 8; i++) {
                MATRIX_LOAD_TRANSPOSED(factors[i], &left_tile[term][band + 8 * i], TILE_ROWS + 4);
            }
            UNROLL for (int j = 0; j < TILE_COLUMNS / 8; j++) {
                MATRIX terms;
                MATRIX_LOAD(terms, (LOCAL float *)&right_tile[term][0] + 8 * j, TILE_COLUMNS);
                UNROLL for (int i = 0; i < BAND_ROWS / 8; i++) {
                    MATRIX_ADD_PRODUCT(blocks[i][j], factors[i], terms);
                }
            }
        }
#else
        UNROLL for (int term = 0; term < DEPTH; term++) {
            UNROLL for (int i = 0; i < ROWS; i++) {
                const operandv factor = (operandv)(left_tile[term][LOCAL_ID(1) * ROWS + i]);
                UNROLL for (int j = 0; j < VECTORS; j++) {
                    sums[i][j] = ADD_PRODUCT(factor, right_tile[term][j * GROUP_X + LOCAL_ID(0)], sums[i][j]);
                }
            }
        }
#endif
        BARRIER();
    }
#if MATRIX_UNIT
    UNROLL for (int i = 0; i < BAND_ROWS / 8; i++) {
        UNROLL for (int j = 0; j < TILE_COLUMNS / 8; j++) {
            MATRIX_STORE(blocks[i][j], (LOCAL float *)&sum_tile[band + 8 * i][0] + 8 * j, TILE_COLUMNS);
        }
    }
    BARRIER();
    UNROLL for (int i = 0; i < ROWS; i++) {
        UNROLL for (int j = 0; j < VECTORS; j++) {
            sums[i][j] = sum_tile[LOCAL_ID(1) * ROWS + i][j * GROUP_X + LOCAL_ID(0)];
        }
    }
#endif
#else
    if (first_row >= p.rows || first_vector >= p.vectors) {
        return;
    }
    /* Indices as wide as pointers, which a processor can step without widening each. */
    size_t columns[VECTORS];
    UNROLL for (int j = 0; j < VECTORS; j++) {
        columns[j] = right_start + min(first_vector + j * GROUP_X, p.vectors - 1) * WIDTH;
    }
    size_t right_row = 0;
    for (uint tap = 0; tap < p.taps; tap++) {
        uint starts[ROWS];
        UNROLL for (int i = 0; i < ROWS; i++) {
            const uint row = min(first_row + i, p.rows - 1);
            FIND_TAP(starts[i], row, tap);
        }
        for (size_t channel = 0; channel < p.channels; channel++, right_row += p.right_row) {
            operandv terms[VECTORS];
            UNROLL for (int j = 0; j < VECTORS; j++) {
                terms[j] = LOAD_RIGHT(right_row + columns[j]);
            }
            UNROLL for (int i = 0; i < ROWS; i++) {
                const operandv factor = (operandv)(LEFT(starts[i], channel));
                UNROLL for (int j = 0; j < VECTORS; j++) {
                    sums[i][j] = ADD_PRODUCT(factor, terms[j], sums[i][j]);
                }
            }
        }
    }
#endif

#if SCALED
    UNROLL for (int j = 0; j < VECTORS; j++) {
        const uint column = min(first_vector + j * GROUP_X, p.vectors - 1) * WIDTH;
        const floatv scale = loadv_scales(matrix * p.scale_matrix + column);
        UNROLL for (int i = 0; i < ROWS; i++) {
            sums[i][j] *= scale;
        }
    }
#endif

#if FINISHES
    /* The epilogue may be long, so it stands in the source once, in a loop over a copy of the sums. */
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
            FINISH(DIVIDE(row, result_length), row - DIVIDE(row, result_length) * p.result_length, value);
#else
            FINISH(row, matrix * p.result_columns + column + lane, value);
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
