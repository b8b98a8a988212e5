/* Template: the paired microkernels. Each result is one sum in order of K, so the tile never changes its bits. */

/* For each group of K, `count` prefetches that lie `gap` bytes apart. */
typedef struct prefetch_stream {
    uintptr_t next;
    size_t count, gap;
} prefetch_stream;

typedef struct paired_work {
    const gemm_args *args;
    const paired_row *rows;
    const float *crosses;
    size_t groups; /* 0 for unpaired rows */
    prefetch_stream streams[2];
} paired_work;

INLINE const float *factor_at(const row_cursor *left, size_t row, size_t k) {
    return (const float *)(left->triples[row / 3] + row % 3 * left->stride) + k;
}

INLINE void advance(row_cursor *left, size_t k_count, size_t rows) {
    UNROLLED (i, (rows + 2) / 3) {
        left->triples[i] += k_count * sizeof(float);
        OPAQUE(left->triples[i]);
    }
}

INLINE void single_step(strip_sums sums, row_cursor *left, const float *panel, size_t k, size_t rows, size_t vectors) {
    OPAQUE(left->stride);
    vec line[MOST_VECTORS];
    load_line(line, panel + k * vectors * LANES, vectors);
    UNROLLED (row, rows) {
        add_single(sums[row], factor_at(left, row, k), line, vectors);
    }
}

INLINE void paired_step(strip_sums sums, row_cursor *left, const float *panel, size_t k, size_t rows, size_t vectors) {
    OPAQUE(left->stride);
    vec lines[2][MOST_VECTORS];
    UNROLLED (i, 2) {
        load_line(lines[i], panel + (k + i) * vectors * LANES, vectors);
    }
    UNROLLED (row, rows) {
        add_pair(sums[row], factor_at(left, row, k), factor_at(left, row, k + 1), lines, k > 0, vectors);
    }
}

/* A pair comes between any two single steps. A short strip waits for memory, so it still loads the panel in order. */
INLINE void last_steps(strip_sums sums, row_cursor *left, const float *panel, size_t rows, size_t vectors) {
    const bool has_registers = rows <= 3;
    vec line[MOST_VECTORS];
    if (has_registers) {
        load_line(line, panel + 3 * vectors * LANES, vectors);
    }
    paired_step(sums, left, panel, 4, rows, vectors);
    if (!has_registers) {
        load_line(line, panel + 3 * vectors * LANES, vectors);
    }
    UNROLLED (row, rows) {
        add_single(sums[row], factor_at(left, row, 3), line, vectors);
    }
}

INLINE void prefetch_some(prefetch_stream *stream) {
    for (size_t i = stream->count; i > 0; i--, stream->next += stream->gap) {
        prefetch_into_l2(stream->next);
    }
}

/* As in the unpaired kernel, one row of the extras is prefetched before each stretch of K. */
INLINE void accumulate(strip_sums sums, paired_work *work, size_t first_row, size_t rows, size_t vectors) {
    const gemm_args *args = work->args;
    const size_t line = vectors * LANES;
    const float *panel = args->panel;
    row_cursor left = cursor_at(args, first_row, rows);
    prefetch_stream weights = work->streams[0];
    prefetch_stream other = work->streams[1];
    for (size_t row = args->extras && args->extras->prefetch_count ? 0 : rows; row <= rows; row++) {
        const float *end = args->panel + work->groups * PAIRED_GROUP * line;
        if (row < rows) {
            prefetch_row(args->extras, first_row + row);
            end = panel + work->groups / (rows + 1) * PAIRED_GROUP * line;
        }
        for (; panel != end; panel += PAIRED_GROUP * line) {
            prefetch_some(&weights);
            paired_step(sums, &left, panel, 0, rows, vectors);
            single_step(sums, &left, panel, 2, rows, vectors);
            prefetch_some(&other);
            last_steps(sums, &left, panel, rows, vectors);
            advance(&left, PAIRED_GROUP, rows);
        }
    }
    work->streams[0].next = weights.next;
    work->streams[1].next = other.next;
    for (const float *end = args->panel + args->k_size * line; panel != end; panel += line) {
        single_step(sums, &left, panel, 0, rows, vectors);
        advance(&left, 1, rows);
    }
}

INLINE void microkernel(paired_work *work, size_t first_row, size_t rows, size_t vectors) {
    const paired_row *known = work->rows + first_row;
    strip_sums sums;
    UNROLLED (row, rows) {
        UNROLLED (v, vectors) {
            sums[row][v] = vec_zero();
        }
    }
    if (work->groups) {
        UNROLLED (row, rows) {
            vec cross = load_splat(&known[row].cross);
            UNROLLED (v, vectors) {
                sums[row][v] = cross + vec_load(work->crosses + v * LANES);
            }
        }
    }
    accumulate(sums, work, first_row, rows, vectors);
    UNROLLED (row, rows) {
        vec factor = load_splat(&known[row].factor);
        UNROLLED (v, vectors) {
            sums[row][v] = vec_fma(sums[row][v], factor, vec_zero()); /* a row of zeros gives +0 */
            KEEP_IN_REGISTER(sums[row][v]);
        }
    }
    store_strip(sums, work->args, first_row, rows, vectors);
}

/* Tiles that exceed this ISA's registers are never called, and compile to nothing. */
#define DEFINE_TILE(rows, vectors)                                                                                     \
    static void paired_##rows##x##vectors(paired_work *work, size_t first_row) {                                       \
        if ((rows) <= ROWS_BESIDE(vectors) && (vectors) <= MOST_VECTORS) {                                             \
            microkernel(work, first_row, rows, vectors);                                                               \
        }                                                                                                              \
    }
/* clang-format off */
#define DEFINE_TILES(rows) DEFINE_TILE(rows, 1) DEFINE_TILE(rows, 2) DEFINE_TILE(rows, 3) DEFINE_TILE(rows, 4)
#define LIST_TILES(rows) {paired_##rows##x1, paired_##rows##x2, paired_##rows##x3, paired_##rows##x4},
#define EACH_HEIGHT(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
/* clang-format on */

EACH_HEIGHT(DEFINE_TILES)

INLINE prefetch_stream stream_over(prefetch_range range, size_t groups) {
    if (range.bytes == 0 || groups == 0) {
        return (prefetch_stream){0};
    }
    uint32_t each = (uint32_t)(range.bytes - 1) / (uint32_t)groups + 1;
    uint32_t count = (each + 63) / 64;
    return (prefetch_stream){(uintptr_t)range.start, count, (each - 1) / count + 1};
}

/* Neighbours share a strip only if all are paired or none is. */
static void gemm(const gemm_args *args, const paired_row *rows, const float *crosses) {
    static void (*const tiles[][4])(paired_work *, size_t) = {EACH_HEIGHT(LIST_TILES)};
    const size_t height = ROWS_BESIDE(args->vectors);
    const size_t groups = isnan(crosses[0]) ? 0 : args->k_size / PAIRED_GROUP;
    paired_work work = {.args = args, .rows = rows, .crosses = crosses};
    for (size_t i = 0; i < 2; i++) {
        work.streams[i] = stream_over(args->prefetch[i], divide_up(args->rows, height) * groups);
    }
    for (size_t row = 0; row < args->rows;) {
        size_t end = row + rows[row].alike;
        work.groups = isnan(rows[row].cross) ? 0 : groups;
        for (size_t strips = divide_up(end - row, height); strips > 0; strips--) {
            size_t count = next_height(end - row, strips);
            tiles[count - 1][args->vectors - 1](&work, row);
            row += count;
        }
    }
}
