/* Template: packs the two operands of a GEMM. */

#define SHORT_ROW 8 /* elements that are packed at a time in a row that fills no vector */

#if WORD_ELEMENTS == 4
typedef uint8_t row_element;
typedef uint32_t panel_word;
#else
typedef uint16_t row_element;
typedef uint16_t panel_word;
#endif
typedef uint8_t short_row_bytes __attribute__((vector_size(SHORT_ROW)));
typedef row_element short_row_elements __attribute__((vector_size(SHORT_ROW * sizeof(row_element))));
typedef panel_word panel_vector __attribute__((vector_size(LANES * sizeof(panel_word))));

/* Packs `count` elements, which is VECTOR_ELEMENTS, SHORT_ROW or 1. */
INLINE void pack_elements(const uint8_t *from, size_t count, uint8_t flip, uint8_t *to) {
    if (count == VECTOR_ELEMENTS) {
        store_words(to, load_elements(from) ^ (flip * WORD_OF_ONES));
    } else if (count == SHORT_ROW) {
        short_row_bytes bytes;
        memcpy(&bytes, from, sizeof bytes);
        short_row_elements elements = __builtin_convertvector(bytes ^ flip, short_row_elements);
        memcpy(to, &elements, sizeof elements);
    } else {
        row_element element = *from ^ flip;
        memcpy(to, &element, sizeof element);
    }
}

/* A row's last piece overlaps the one before it. */
INLINE void pack_in_pieces(int8_rows rows, size_t piece, uint8_t *to, size_t to_stride) {
    const size_t last = rows.elements - piece;
    for (size_t row = 0; row < rows.count; row++, to += to_stride) {
        const uint8_t *from = rows.first + (ptrdiff_t)row * rows.stride;
        for (size_t at = 0; at < last; at += piece) {
            pack_elements(from + at, piece, rows.flip, to + at * ELEMENT_BYTES);
        }
        pack_elements(from + last, piece, rows.flip, to + last * ELEMENT_BYTES);
    }
}

static void pack_rows(const int8_rows *rows, uint8_t *to, size_t to_stride) {
    if (rows->elements >= VECTOR_ELEMENTS) {
        pack_in_pieces(*rows, VECTOR_ELEMENTS, to, to_stride);
    } else if (rows->elements >= SHORT_ROW) {
        pack_in_pieces(*rows, SHORT_ROW, to, to_stride);
    } else if (rows->elements > 0) {
        pack_in_pieces(*rows, 1, to, to_stride);
    }
}

/* Packs one word of K for all columns. `from` points to the first column's elements, of which there are `count`. */
INLINE void pack_word(const int8_columns *columns, const uint8_t *const *from, size_t count, uint8_t *to) {
    const panel_word flips = (panel_word)(columns->flip * 0x01010101U);
    const ptrdiff_t stride = columns->column_stride;
    const size_t end = columns->count;
    size_t column = 0;
    for (; count == WORD_ELEMENTS && stride == 1 && column + LANES <= end; column += LANES) {
        words joined = {0};
        UNROLLED (i, WORD_ELEMENTS) {
            joined |= (words)load_whole_bytes(from[i] + column) << (8 * i);
        }
        panel_vector packed = __builtin_convertvector(joined, panel_vector) ^ flips;
        memcpy(to + column * WORD_ELEMENTS, &packed, sizeof packed);
    }
    bool is_contiguous = count == WORD_ELEMENTS && columns->taps == 1 && columns->channel_stride == 1;
    for (; is_contiguous && column < end; column++) {
        panel_word word;
        memcpy(&word, from[0] + (ptrdiff_t)column * stride, sizeof word);
        word ^= flips;
        memcpy(to + column * WORD_ELEMENTS, &word, sizeof word);
    }
    for (size_t i = 0; i < count && column < end; i++) {
        for (size_t each = column; each < end; each++) {
            to[each * WORD_ELEMENTS + i] = from[i][(ptrdiff_t)each * stride] ^ (uint8_t)flips;
        }
    }
}

static void sum_columns(const uint8_t *elements, size_t k_words, size_t vectors, uint8_t *sums) {
    for (size_t v = 0; v < vectors; v++) {
        words sum = {0};
        for (size_t k = 0; k < k_words; k++) {
            words weights = load_weights(elements + (k * vectors + v) * VECTOR_ELEMENTS);
            sum += add_dots((words){0}, splat_word(WORD_OF_ONES), weights);
        }
        store_words(sums + v * sizeof sum, sum);
    }
}

static void pack_panel(const int8_columns *given, uint8_t *panel) {
    const int8_columns columns = *given; /* a copy, which the stores cannot alias */
    const size_t vectors = divide_up(columns.count, LANES);
    const size_t run_elements = columns.taps * columns.channels;
    uint8_t *to = panel + vectors * sizeof(words);
    for (size_t run = 0; run < columns.runs; run++) {
        ptrdiff_t tap_start = (ptrdiff_t)run * columns.run_stride;
        for (size_t k = 0, channel = 0; k < run_elements; k += WORD_ELEMENTS, to += vectors * VECTOR_ELEMENTS) {
            const uint8_t *from[WORD_ELEMENTS] = {NULL};
            size_t count = smaller(WORD_ELEMENTS, run_elements - k);
            for (size_t i = 0; i < count; i++) {
                from[i] = columns.first + tap_start + (ptrdiff_t)channel * columns.channel_stride;
                channel = channel + 1 == columns.channels ? 0 : channel + 1;
                tap_start += channel == 0 ? columns.tap_stride : 0;
            }
            for (size_t v = count < WORD_ELEMENTS ? 0 : columns.count / LANES; v < vectors; v++) {
                memset(to + v * VECTOR_ELEMENTS, 0, VECTOR_ELEMENTS);
            }
            pack_word(&columns, from, count, to);
        }
    }
    sum_columns(panel + vectors * sizeof(words), columns.runs * divide_up(run_elements, WORD_ELEMENTS), vectors, panel);
}

#ifdef SPLITS_VECTORS
static size_t split_vectors(uint8_t *first, size_t stride, size_t runs, size_t run_words, int8_rest *rests) {
    const uint32_t even_bytes = 0x00ff00ffU;
    size_t count = 0;
    for (size_t run = 0; run < runs; run++) {
        for (size_t word = 0; word < run_words; word++, first += stride) {
            words weights = load_words(first);
            bool splits = may_saturate(weights);
            if (rests && splits) {
                rests[count] = (int8_rest){.run = (uint32_t)run, .word = (uint32_t)word};
                store_words(rests[count].weights, weights & ~even_bytes);
                store_words(first, weights & even_bytes);
            }
            count += splits;
        }
    }
    return count;
}
#endif
