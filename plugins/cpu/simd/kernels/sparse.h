/*
 * Template: sparse GEMM. After a Relu, or on a game board, neighbouring points are often zero in the same channels. The
 * GEMM skips each K index at which a whole strip of rows is zero. The vector layer must provide:
 *
 *   vec_nonzero_lanes  a bit for each lane that is not 0 or -0
 *   vec_keep_lanes     the chosen lanes, moved to the front; the others may hold anything
 */

/* Of the next `lanes` K indices, appends those that are not all zero to the rows at `to`. Returns their mask. */
INLINE unsigned keep_nonzero(strided_rows from, size_t rows, size_t lanes, float *to, size_t stride) {
    vec x[STRIP_ROWS];
    vec_bits any = {0};
    UNROLLED (row, rows) {
        x[row] = load_some(row_of(from, row), lanes, 0.0F);
        any |= (vec_bits)x[row];
    }
    unsigned chosen = vec_nonzero_lanes((vec)any);
    UNROLLED (row, rows) {
        vec_store(to + row * stride, vec_keep_lanes(x[row], chosen));
    }
    return chosen;
}

/* Returns how many K indices remain. */
INLINE size_t drop_strip_zeros(strided_rows from, size_t rows, size_t k_size, float *to, size_t stride,
                               uint32_t *kept) {
    vec_bits indices;
    UNROLLED (lane, LANES) {
        indices[lane] = (uint32_t)lane;
    }
    size_t count = 0;
    for (size_t k = 0; k < k_size; k += LANES, indices += LANES) {
        strided_rows part = {from.first + k, from.stride};
        unsigned chosen = k_size - k >= LANES ? keep_nonzero(part, rows, LANES, to + count, stride)
                                              : keep_nonzero(part, rows, k_size - k, to + count, stride);
        vec chosen_indices = vec_keep_lanes((vec)indices, chosen);
        memcpy(kept + count, &chosen_indices, sizeof chosen_indices);
        count += (size_t)__builtin_popcount(chosen);
    }
    return count;
}

#define DROP_AT_HEIGHT(count, rows)                                                                                    \
    case rows:                                                                                                         \
        (count) = (rows) > STRIP_ROWS ? 0 : drop_strip_zeros(from, rows, work->k_size, to, stride, kept + 1);          \
        break;

static void drop_zeros(gemm_args *work, float *rows, size_t stride, uint32_t *kept) {
    work->kept = kept;
    work->kept_count = 0;
    for (size_t row = 0, strip_count = count_strips(work); strip_count > 0; strip_count--) {
        size_t height = next_height(work->rows - row, strip_count);
        strided_rows from = {work->left + row * work->left_stride, (ptrdiff_t)work->left_stride};
        float *to = rows + row * stride;
        size_t count = 0;
        switch (height) { EACH_HEIGHT(DROP_AT_HEIGHT, count) }
        *kept = (uint32_t)count;
        kept += 1 + count;
        work->kept_count += count;
        row += height;
    }
    work->left = rows;
    work->left_stride = stride;
}

EACH_HEIGHT(DEFINE_MICROKERNELS, sparse_microkernel, true)

static void gemm_sparse(const gemm_args *work) {
    static const microkernel_fn microkernels[][4] = {EACH_HEIGHT(LIST_MICROKERNELS, sparse_microkernel)};
    run_microkernels(work, microkernels);
}
