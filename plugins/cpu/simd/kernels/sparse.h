/*
 * Template: after a Relu or on a board, neighbouring points are often zero in the same channels. A product can leave
 * those out, on a vector layer with these functions:
 *
 *   vec_nonzero_lanes  a bit for each lane that is not 0 or -0
 *   vec_keep_lanes     the chosen lanes, moved to the front; the others may hold anything
 */

/* Appends what is left of `lanes` levels to the rows at `to`, and returns a bit for each level that stays. */
INLINE unsigned keep_levels(strided_rows from, size_t rows, size_t lanes, float *to, size_t stride) {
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

/* Returns how many levels are left. */
INLINE size_t drop_strip_zeros(strided_rows from, size_t rows, size_t depth, float *to, size_t stride, uint32_t *kept) {
    vec_bits levels;
    UNROLLED (lane, LANES) {
        levels[lane] = (uint32_t)lane;
    }
    size_t count = 0;
    for (size_t level = 0; level < depth; level += LANES, levels += LANES) {
        strided_rows part = {from.first + level, from.stride};
        unsigned chosen = depth - level >= LANES ? keep_levels(part, rows, LANES, to + count, stride)
                                                 : keep_levels(part, rows, depth - level, to + count, stride);
        vec chosen_levels = vec_keep_lanes((vec)levels, chosen);
        memcpy(kept + count, &chosen_levels, sizeof chosen_levels);
        count += (size_t)__builtin_popcount(chosen);
    }
    return count;
}

#define DROP_AT_HEIGHT(count, rows)                                                                                    \
    case rows:                                                                                                         \
        (count) = (rows) > STRIP_ROWS ? 0 : drop_strip_zeros(from, rows, work->depth, to, stride, kept + 1);           \
        break;

static void drop_zeros(product *work, float *rows, size_t stride, uint32_t *kept) {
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

EACH_HEIGHT(DEFINE_STRIPS, shortened_strip, true)

static void multiply_shortened(const product *work) {
    static const strip_fn strips[][4] = {EACH_HEIGHT(LIST_STRIPS, shortened_strip)};
    multiply_strips(work, strips);
}
