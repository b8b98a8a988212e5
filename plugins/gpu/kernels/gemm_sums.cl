/* The accumulators of a thread of gemm.cl or tiled_gemm.cl, ROWS by VECTORS vectors, and their order of summation. */
#define DECLARE_SUMS \
    floatv sums[ROWS][VECTORS]; \
    floatv totals[ROWS][VECTORS]; \
    floatv grand_totals[ROWS][VECTORS]; \
    UNROLL for (int i = 0; i < ROWS; i++) { \
        UNROLL for (int j = 0; j < VECTORS; j++) { \
            sums[i][j] = totals[i][j] = grand_totals[i][j] = (floatv)(0.0f); \
        } \
    } \
    uint summed = 0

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

/* Leaves the whole sums in `sums`. */
#if DOT_GROUP
#define FINISH_SUMS MOVE_SUMS(totals, sums) MOVE_SUMS(grand_totals, sums)
#elif COMPENSATED || DOT_BLOCK
#define FINISH_SUMS MOVE_SUMS(totals, sums)
#else
#define FINISH_SUMS
#endif
