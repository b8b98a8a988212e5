/*
 * Matrix products, one for each GROUP_ID(2). A thread sums ROWS rows by VECTORS vectors of columns. If STAGED, its
 * group first brings DEPTH terms of both sides into shared memory. Both forms add the terms in the same order.
 * With MATRIX_UNIT too, each 32 threads sum a band of the group's tile in blocks of 8 by 8, and then deal it out.
 *
 * With WINDOWS the left side is not a matrix but the windows of a channels-last image, which makes it a convolution.
 * Rows and columns past the end are computed from the last ones, and dropped.
 */
#define THREADS (GROUP_X * GROUP_Y)
#define TERMS_ABREAST (THREADS < DEPTH ? THREADS : DEPTH)
#define TILE_ROWS (GROUP_Y * ROWS)
#define TILE_VECTORS (GROUP_X * VECTORS)
#define TILE_COLUMNS (TILE_VECTORS * WIDTH)
#define BAND_ROWS (TILE_ROWS / (THREADS / 32))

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
/*
 * A place in an image, or the distance between two. A row's window is decoded once and a tap once for many rows, and
 * their sum is the element to load. In the padding before the image these wrap around, so x or y lies past its end.
 */
typedef uint place[3];
#define Y 0
#define X 1
#define INDEX 2

#define FIND_WINDOW(window, row)                                                                                       \
    do {                                                                                                               \
        const uint line = DIVIDE(row, out_width);                                                                      \
        const uint image = DIVIDE(line, out_height);                                                                   \
        window[Y] = (line - image * p.out_height) * p.stride_y - p.pad_y;                                              \
        window[X] = ((row) - line * p.out_width) * p.stride_x - p.pad_x;                                               \
        window[INDEX] = left_start + ((image * p.height + window[Y]) * p.width + window[X]) * p.left_row;              \
    } while (0)
#define FIND_TAP(shift, tap)                                                                                           \
    do {                                                                                                               \
        const uint tap_y = DIVIDE(tap, taps_across);                                                                   \
        shift[Y] = tap_y * p.dilation_y;                                                                               \
        shift[X] = ((tap) - tap_y * p.taps_across) * p.dilation_x;                                                     \
        shift[INDEX] = (shift[Y] * p.width + shift[X]) * p.left_row;                                                   \
    } while (0)
#define IS_INSIDE(window, shift) (window[Y] + shift[Y] < p.height && window[X] + shift[X] < p.width)
#endif

/* After `count` more terms: with LONG_SUM, the sums of each block go to the totals. */
#if LONG_SUM
#define COUNT_TERMS(count)                                                                                             \
    summed += (count);                                                                                                 \
    if (summed % SUM_BLOCK == 0) {                                                                                     \
        UNROLL for (int i = 0; i < ROWS; i++) {                                                                        \
            UNROLL for (int j = 0; j < VECTORS; j++) {                                                                 \
                CARRY(floatv, totals[i][j], sums[i][j]);                                                               \
            }                                                                                                          \
        }                                                                                                              \
    }
#else
#define COUNT_TERMS(count)
#endif

/* Without STAGED: adds the next `count` terms, of which row i has `left_term` at position `at`. */
#define ADD_TERMS(count, left_term)                                                                                    \
    for (size_t at = 0; at < (count); at++, right_row += p.right_row) {                                                \
        operandv terms[VECTORS];                                                                                       \
        UNROLL for (int j = 0; j < VECTORS; j++) {                                                                     \
            terms[j] = LOAD_RIGHT(right_row + columns[j]);                                                             \
        }                                                                                                              \
        UNROLL for (int i = 0; i < ROWS; i++) {                                                                        \
            const operandv factor = (operandv)(left_term);                                                             \
            UNROLL for (int j = 0; j < VECTORS; j++) {                                                                 \
                sums[i][j] = ADD_PRODUCT(factor, terms[j], sums[i][j]);                                                \
            }                                                                                                          \
        }                                                                                                              \
        COUNT_TERMS(1)                                                                                                 \
    }

KERNEL_HEAD {
#if STAGED
    SHARED operand left_tile[DEPTH][TILE_ROWS + 4]; /* the padding spreads a column over the memory's banks */
    SHARED operandv right_tile[DEPTH][TILE_VECTORS];
#endif
#if STAGED && WINDOWS
    SHARED place windows[TILE_ROWS];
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
    floatv totals[ROWS][VECTORS];
    uint summed = 0;
    UNROLL for (int i = 0; i < ROWS; i++) {
        UNROLL for (int j = 0; j < VECTORS; j++) {
            sums[i][j] = totals[i][j] = (floatv)(0.0f);
        }
    }

#if STAGED
    const uint member = LOCAL_ID(1) * GROUP_X + LOCAL_ID(0);
#if WINDOWS
    for (uint at = member; at < TILE_ROWS; at += THREADS) {
        FIND_WINDOW(windows[at], min(GROUP_ID(1) * TILE_ROWS + at, p.rows - 1));
    }
    BARRIER();
#endif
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
        /* Neighbouring threads load neighbouring terms, and each keeps its term for all its rows. */
        for (uint at = member % TERMS_ABREAST; at < DEPTH; at += TERMS_ABREAST) {
            const uint term = first_term + at;
#if WINDOWS
            const uint tap = DIVIDE(term, channels);
            place shift;
            FIND_TAP(shift, tap);
            shift[INDEX] += term - tap * p.channels;
#endif
            for (uint row = member / TERMS_ABREAST; row < TILE_ROWS; row += THREADS / TERMS_ABREAST) {
#if WINDOWS
                const bool exists = term < p.depth && IS_INSIDE(windows[row], shift);
                left_tile[at][row] = exists ? LOAD_LEFT(windows[row][INDEX] + shift[INDEX]) : ZERO;
#else
                const uint start = left_start + min(GROUP_ID(1) * TILE_ROWS + row, p.rows - 1) * p.left_row;
                left_tile[at][row] = term < p.depth ? LOAD_LEFT(start + term) : ZERO;
#endif
            }
        }
        for (uint at = member; at < DEPTH * TILE_VECTORS; at += THREADS) {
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
        COUNT_TERMS(DEPTH)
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
    size_t starts[ROWS];
#if WINDOWS
    place windows[ROWS];
    UNROLL for (int i = 0; i < ROWS; i++) {
        FIND_WINDOW(windows[i], min(first_row + i, p.rows - 1));
    }
    for (uint tap = 0; tap < p.taps;) {
        place shift;
        FIND_TAP(shift, tap);
        bool inside[ROWS];
        bool all_inside = true;
        bool all_end_inside = p.taps_abut != 0;
        UNROLL for (int i = 0; i < ROWS; i++) {
            starts[i] = windows[i][INDEX] + shift[INDEX];
            inside[i] = IS_INSIDE(windows[i], shift);
            all_inside = all_inside && inside[i];
            all_end_inside = all_end_inside && windows[i][X] + p.taps_across <= p.width;
        }
        /* Away from the padding nothing is tested, and taps that abut in memory are one run to the window's edge. */
        const uint run = all_inside && all_end_inside ? p.taps_across - shift[X] : 1;
        if (all_inside) {
            ADD_TERMS(run * p.channels, LOAD_LEFT(starts[i] + at))
        } else {
            ADD_TERMS(p.channels, inside[i] ? LOAD_LEFT(starts[i] + at) : ZERO)
        }
        tap += run;
    }
#else
    UNROLL for (int i = 0; i < ROWS; i++) {
        starts[i] = left_start + min(first_row + i, p.rows - 1) * p.left_row;
    }
    ADD_TERMS(p.depth, LOAD_LEFT(starts[i] + at))
#endif
#endif

#if LONG_SUM
    UNROLL for (int i = 0; i < ROWS; i++) {
        UNROLL for (int j = 0; j < VECTORS; j++) {
            sums[i][j] += totals[i][j];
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
