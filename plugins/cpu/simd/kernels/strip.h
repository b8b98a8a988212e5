/* Template: what all GEMM microkernels share. Each computes one strip of rows, whose sums stay in registers. */

/* Three rows share one pointer, by indexed addressing, because a pointer for each row would not stay in registers. */
#define TRIPLES ((STRIP_ROWS + 2) / 3)

typedef struct row_cursor {
    const char *triples[TRIPLES];
    size_t stride; /* in bytes */
} row_cursor;

INLINE row_cursor cursor_at(const gemm_args *work, size_t first_row, size_t rows) {
    row_cursor left = {.stride = work->left_stride * sizeof(float)};
    UNROLLED (i, (rows + 2) / 3) {
        left.triples[i] = (const char *)work->left + (first_row + i * 3) * left.stride;
    }
    return left;
}

INLINE void prefetch_row(const gemm_extras *extras, size_t row) {
    for (size_t i = 0; i < extras->prefetch_count; i++) {
        uintptr_t start =
            (uintptr_t)extras->prefetches[i].first + row * (size_t)extras->prefetches[i].stride * sizeof(float);
        prefetch_floats(start, extras->prefetch_floats[i]);
    }
}

/* Adds a matrix to the sums, or multiplies them by it. */
INLINE void combine_rows(strip_sums sums, stage_kind kind, strided_rows matrix, size_t first_row, size_t rows,
                         size_t vectors) {
    UNROLLED (row, rows) {
        const float *from = row_of(matrix, first_row + row);
        UNROLLED (v, vectors) {
            vec x = vec_load(from + v * LANES);
            sums[row][v] = kind == STAGE_ADD ? sums[row][v] + x : sums[row][v] * x;
            KEEP_IN_REGISTER(sums[row][v]);
        }
    }
}

INLINE void bound_sums(strip_sums sums, stage_kind kind, vec bound, size_t rows, size_t vectors) {
    UNROLLED (row, rows) {
        UNROLLED (v, vectors) {
            sums[row][v] = kind == STAGE_MAX ? vec_max(bound, sums[row][v]) : vec_min(bound, sums[row][v]);
            KEEP_IN_REGISTER(sums[row][v]);
        }
    }
}

INLINE void apply_extras(strip_sums sums, const gemm_extras *extras, size_t first_row, size_t rows, size_t vectors) {
    if (extras->initial.first) {
        combine_rows(sums, STAGE_ADD, extras->initial, first_row, rows, vectors);
    }
    if (extras->factors.first) {
        combine_rows(sums, STAGE_MUL, extras->factors, first_row, rows, vectors);
    }
    for (size_t i = 0; i < extras->addend_count; i++) {
        combine_rows(sums, STAGE_ADD, extras->addends[i], first_row, rows, vectors);
    }
    if (extras->clamp.apply) {
        bound_sums(sums, STAGE_MAX, vec_splat(extras->clamp.low), rows, vectors);
        if (extras->clamp.high < INFINITY) {
            bound_sums(sums, STAGE_MIN, vec_splat(extras->clamp.high), rows, vectors);
        }
    }
}

INLINE void store_strip(strip_sums sums, const gemm_args *work, size_t first_row, size_t rows, size_t vectors) {
    if (work->extras) {
        apply_extras(sums, work->extras, first_row, rows, vectors);
    }
    const size_t result_stride = work->result_stride;
    float *result = work->result + first_row * result_stride;
    UNROLLED (row, rows) {
        UNROLLED (v, vectors) {
            vec_store(result + row * result_stride + v * LANES, sums[row][v]);
        }
    }
}

/* Strips get nearly equal heights, because a short one could not keep the FMA units busy. */
INLINE size_t next_height(size_t rows_left, size_t strips_left) {
    return strips_left == 1 ? rows_left : (uint32_t)rows_left / (uint32_t)strips_left;
}
