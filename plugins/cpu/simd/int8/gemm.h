/* Template: the GEMM of bytes, and that of 16-bit pairs. */

#define CACHE_LINE 64
#define PREFETCHING_TILES 4 /* that share the prefetches of the next panel */
#define LEAST_PREFETCHED 16 /* bytes for each word of K. The processor follows a slower stream by itself */
#define STREAM_AHEAD 2048   /* bytes, for a panel that is used only once */

typedef words tile_sums[TILE_ROWS][TILE_VECTORS];

/* One panel of a GEMM. */
typedef struct panel_work {
    size_t column;
    const uint8_t *column_sums; /* NULL for pairs */
    const uint8_t *elements;
    size_t run_words, bytes; /* of the elements */
} panel_work;

/* The address is an integer because it may lie past the last panel. */
INLINE void prefetch_line(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

/* The sums start from the terms of the zero points. */
INLINE void start_sums(const int8_gemm_args *work, const panel_work *panel, size_t row, size_t rows, size_t vectors,
                       tile_sums sums) {
    UNROLLED (v, vectors) {
        words column_terms = (0U - work->zero) * load_words(panel->column_sums + v * sizeof(words));
        UNROLLED (i, rows) {
            sums[i][v] = column_terms;
        }
    }
    if (work->row_terms) {
        UNROLLED (i, rows) {
            UNROLLED (v, vectors) {
                sums[i][v] += work->row_terms[row + i];
            }
        }
    }
}

static void subtract_varying_zeros(const int8_gemm_args *work, const panel_work *panel, size_t vectors) {
    for (size_t v = 0; v < vectors; v++) {
        words column_sums = load_words(panel->column_sums + v * sizeof(words));
        words zeros = load_words(work->column_zeros + panel->column + v * LANES);
        uint32_t *to = work->sums + panel->column + v * LANES;
        for (size_t row = 0; row < work->rows; row++) {
            uint32_t *sums = to + row * work->sums_stride;
            store_words(sums, load_words(sums) - work->row_zeros[row] * column_sums - work->row_sums[row] * zeros);
        }
    }
}

INLINE words splat_word_at(const uint8_t *from) {
    uint32_t word;
    memcpy(&word, from, sizeof word);
    return splat_word(word);
}

INLINE words add_either_dots(bool of_pairs, words sums, words left, words right) {
#ifndef ONLY_GEMM
    if (of_pairs) {
        return add_pair_dots(sums, left, right);
    }
#endif
    (void)of_pairs;
    return add_dots(sums, left, right);
}

INLINE void add_word(const uint8_t *const *left, size_t at, const uint8_t *right, size_t rows, size_t vectors,
                     bool of_pairs, tile_sums sums) {
    words columns[TILE_VECTORS];
    UNROLLED (v, vectors) {
        columns[v] = of_pairs ? load_words(right + v * sizeof(words)) : load_weights(right + v * VECTOR_ELEMENTS);
    }
    UNROLLED (i, rows) {
        words word = splat_word_at(left[i] + at);
        UNROLLED (v, vectors) {
            sums[i][v] = add_either_dots(of_pairs, sums[i][v], word, columns[v]);
        }
    }
}

#ifdef SPLITS_VECTORS
INLINE void add_rests(const int8_gemm_args *work, const uint8_t *const *left, size_t column, size_t rows,
                      size_t vectors, tile_sums sums) {
    const size_t *starts = work->rest_starts + column / LANES;
    UNROLLED (v, vectors) {
        for (const int8_rest *rest = work->rests + starts[v], *end = work->rests + starts[v + 1]; rest < end; rest++) {
            size_t at = rest->run * work->run_stride + rest->word * sizeof(uint32_t);
            UNROLLED (i, rows) {
                sums[i][v] = add_dots(sums[i][v], splat_word_at(left[i] + at), load_words(rest->weights));
            }
        }
    }
}
#endif

/* A whole tile prefetches its share of the next panel. A lower one may be the only tile, and prefetches for itself. */
INLINE void multiply_tile(const int8_gemm_args *work, const panel_work *panel, size_t row, size_t rows, size_t vectors,
                          bool of_pairs) {
    const size_t step = vectors * (of_pairs ? sizeof(words) : VECTOR_ELEMENTS);
    const size_t prefetched = rows == TILE_ROWS ? step / PREFETCHING_TILES : step;
    const size_t lines = prefetched < LEAST_PREFETCHED ? 0 : divide_up(prefetched, CACHE_LINE);
    const uint8_t *right = panel->elements;
    size_t share = panel->bytes + row / TILE_ROWS % PREFETCHING_TILES * (panel->bytes / PREFETCHING_TILES);
    uintptr_t ahead = (uintptr_t)right + (rows == TILE_ROWS ? share : STREAM_AHEAD);
    const uint8_t *left[TILE_ROWS];
    tile_sums sums;
    UNROLLED (i, rows) {
        left[i] = work->left + work->row_offsets[row + i];
        UNROLLED (v, vectors) {
            sums[i][v] = (words){0};
        }
    }
    if (!of_pairs) {
        start_sums(work, panel, row, rows, vectors, sums);
    }
    size_t runs = of_pairs ? 1 : work->runs;
    for (size_t start = 0; runs > 0; runs--, start += work->run_stride) {
        const size_t end = start + panel->run_words * sizeof(uint32_t);
        for (size_t at = start; at < end; at += sizeof(uint32_t), right += step, ahead += prefetched) {
            UNROLLED (line, lines) {
                prefetch_line(ahead + line * CACHE_LINE);
            }
            add_word(left, at, right, rows, vectors, of_pairs, sums);
        }
    }
#ifdef SPLITS_VECTORS
    add_rests(work, left, panel->column, rows, vectors, sums);
#endif
    const size_t stride = work->sums_stride;
    uint32_t *to = work->sums + row * stride + panel->column;
    UNROLLED (i, rows) {
        UNROLLED (v, vectors) {
            store_words(to + i * stride + v * LANES, sums[i][v]);
        }
    }
}

/* The rows past the last whole tile go in threes, twos and ones, which keeps the code small. */
INLINE void multiply_panel(const int8_gemm_args *work, const panel_work *panel, size_t vectors, bool of_pairs) {
    size_t row = 0;
    for (; row + TILE_ROWS <= work->rows; row += TILE_ROWS) {
        multiply_tile(work, panel, row, TILE_ROWS, vectors, of_pairs);
    }
    if (work->rows - row >= 3 && work->rows - row != 4) {
        multiply_tile(work, panel, row, 3, vectors, of_pairs);
        row += 3;
    }
    for (; row + 2 <= work->rows; row += 2) {
        multiply_tile(work, panel, row, 2, vectors, of_pairs);
    }
    if (row < work->rows) {
        multiply_tile(work, panel, row, 1, vectors, of_pairs);
    }
}

INLINE void multiply_panels(const int8_gemm_args *work, bool of_pairs) {
    const uint8_t *next = work->panels;
    panel_work panel = {.run_words = divide_up(work->run_elements, WORD_ELEMENTS == 4 && !of_pairs ? 4 : 2)};
    for (; panel.column < work->columns; panel.column += (size_t)TILE_VECTORS * LANES) {
        size_t vectors = smaller(TILE_VECTORS, divide_up(work->columns - panel.column, LANES));
        panel.column_sums = of_pairs ? NULL : next;
        panel.elements = of_pairs ? next : next + vectors * sizeof(words);
        panel.bytes = work->runs * panel.run_words * vectors * (of_pairs ? sizeof(words) : VECTOR_ELEMENTS);
        next = panel.elements + panel.bytes;
        if (vectors == TILE_VECTORS) {
            multiply_panel(work, &panel, TILE_VECTORS, of_pairs);
#if TILE_VECTORS == 4
        } else if (vectors == 3) {
            multiply_panel(work, &panel, 3, of_pairs);
        } else if (vectors == 2) {
            multiply_panel(work, &panel, 2, of_pairs);
#endif
        } else {
            multiply_panel(work, &panel, 1, of_pairs);
        }
        if (!of_pairs && work->row_zeros) {
            subtract_varying_zeros(work, &panel, vectors);
        }
    }
}

static void gemm(const int8_gemm_args *work) {
    multiply_panels(work, false);
}

static void sum_rows(const int8_gemm_args *work, uint32_t *sums) {
    const size_t whole = work->run_elements / VECTOR_ELEMENTS;
    uint8_t ones[VECTOR_ELEMENTS] = {0};
    memset(ones, 1, work->run_elements % VECTOR_ELEMENTS);
    const words last_ones = load_weights(ones);
    for (size_t row = 0; row < work->rows; row++) {
        words lanes = {0};
        for (size_t run = 0; run < work->runs; run++) {
            const uint8_t *from = work->left + work->row_offsets[row] + run * work->run_stride;
            words part = add_dots((words){0}, load_words(from + whole * sizeof(words)), last_ones);
            for (size_t i = 0; i < whole; i++) {
                part = add_dots(part, load_words(from + i * sizeof(words)), splat_word(WORD_OF_ONES));
            }
            lanes += part;
        }
        UNROLLED (round, (size_t)__builtin_ctz(LANES)) {
            lanes += (words)vec_swap_lanes((vec)lanes, (size_t)1 << round);
        }
        sums[row] = lanes[0];
    }
}
