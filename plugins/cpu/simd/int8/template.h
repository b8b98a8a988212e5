/*
 * The int8 kernels, for an ISA's file to include. That file defines KERNELS, LANES, WORD_ELEMENTS, TILE_ROWS,
 * TILE_VECTORS, the type `words` of LANES times uint32_t, and these:
 *
 *   words add_dots(words sums, words left, words right)   adds to each lane the dot product of its two words
 *   words load_pairs(const uint8_t *from)                 if WORD_ELEMENTS is 2: 2 * LANES bytes, widened to 16 bits
 *   words load_lanes(const uint8_t *from)                 LANES bytes, widened to 32 bits
 */
#include "cpu/simd/int8/int8.h"

#define VECTOR_ELEMENTS ((size_t)LANES * WORD_ELEMENTS)
#define WORD_OF_ONES (WORD_ELEMENTS == 4 ? 0x01010101U : 0x00010001U)

INLINE words load_words(const void *from) {
    words loaded;
    memcpy(&loaded, from, sizeof loaded);
    return loaded;
}

INLINE words splat_word(uint32_t word) {
    return (words){0} + word;
}

INLINE words load_elements(const uint8_t *from) {
#if WORD_ELEMENTS == 4
    return load_words(from);
#else
    return load_pairs(from);
#endif
}

static uint32_t pack_row(const uint8_t *from, size_t count, uint8_t flip, uint32_t *to) {
    words sums = {0};
    uint8_t last[VECTOR_ELEMENTS];
    for (size_t k = 0; k < count; k += VECTOR_ELEMENTS, to += LANES) {
        const uint8_t *bytes = from + k;
        if (count - k < VECTOR_ELEMENTS) {
            bytes = memcpy(memset(last, flip, sizeof last), bytes, count - k);
        }
        words packed = load_elements(bytes) ^ (flip * WORD_OF_ONES);
        memcpy(to, &packed, sizeof packed);
        sums = add_dots(sums, packed, splat_word(WORD_OF_ONES));
    }
    uint32_t sum = 0;
    UNROLLED (lane, LANES) {
        sum += sums[lane];
    }
    return sum;
}

/* The end of a tile, while its sums are in registers. A fused rescaling belongs here. */
INLINE void store_sums(const int8_gemm_args *work, size_t row, size_t column, words sums, words column_sums) {
    sums -= work->row_zeros[row] * column_sums + work->row_sums[row] * load_words(work->column_zeros + column);
    uint32_t *to = work->result + row * work->result_stride + column;
    if (work->columns - column >= LANES) {
        memcpy(to, &sums, sizeof sums);
    } else {
        words part = sums;
        memcpy(to, &part, (work->columns - column) * sizeof *to);
    }
}

INLINE void multiply_tile(const int8_gemm_args *given, size_t row, size_t column, size_t rows, size_t vectors) {
    const int8_gemm_args work = *given; /* a copy, which the stores cannot alias */
    size_t panel_words = (work.k_words + 1) * LANES;
    const uint32_t *right = work.panels + column / LANES * panel_words;
    const uint32_t *left = work.left + row * work.left_stride;
    words sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED (i, rows) {
        UNROLLED (v, vectors) {
            sums[i][v] = (words){0};
        }
    }
    for (size_t k = 0; k < work.k_words; k++, left++, right += LANES) {
        words columns[TILE_VECTORS];
        UNROLLED (v, vectors) {
            columns[v] = load_words(right + v * panel_words);
        }
        UNROLLED (i, rows) {
            words factors = splat_word(left[i * work.left_stride]);
            UNROLLED (v, vectors) {
                sums[i][v] = add_dots(sums[i][v], factors, columns[v]);
            }
        }
    }
    UNROLLED (i, rows) {
        UNROLLED (v, vectors) {
            store_sums(&work, row + i, column + v * LANES, sums[i][v], load_words(right + v * panel_words));
        }
    }
}

/* All rows of some panels. The rows past the last whole tile go in twos and ones, which keeps the code small. */
INLINE void multiply_panels(const int8_gemm_args *work, size_t column, size_t vectors) {
    size_t row = 0;
    for (; row + TILE_ROWS <= work->rows; row += TILE_ROWS) {
        multiply_tile(work, row, column, TILE_ROWS, vectors);
    }
    for (; row + 2 <= work->rows; row += 2) {
        multiply_tile(work, row, column, 2, vectors);
    }
    if (row < work->rows) {
        multiply_tile(work, row, column, 1, vectors);
    }
}

static void gemm(const int8_gemm_args *work) {
    size_t count = divide_up(work->columns, LANES);
    size_t panel = 0;
    for (; panel + TILE_VECTORS <= count; panel += TILE_VECTORS) {
        multiply_panels(work, panel * LANES, TILE_VECTORS);
    }
    if (TILE_VECTORS > 2 && panel + 2 <= count) {
        multiply_panels(work, panel * LANES, 2);
        panel += 2;
    }
    if (panel < count) {
        multiply_panels(work, panel * LANES, 1);
    }
}

static void depthwise(const int8_window *given) {
    const int8_window window = *given;
    const int8_tap *end = window.taps + window.tap_count;
    size_t channel = 0;
    for (; channel + LANES <= window.channels; channel += LANES) {
        words sums = {0};
        for (const int8_tap *tap = window.taps; tap < end; tap++) {
            words centred = (load_lanes(tap->pixel + channel) ^ (uint32_t)window.flip) - (uint32_t)window.zero;
            sums += centred * load_words(tap->weights + channel);
        }
        memcpy(window.result + channel, &sums, sizeof sums);
    }
    for (; channel < window.channels; channel++) {
        uint32_t sum = 0;
        for (const int8_tap *tap = window.taps; tap < end; tap++) {
            sum += (uint32_t)(((tap->pixel[channel] ^ window.flip) - window.zero) * tap->weights[channel]);
        }
        window.result[channel] = sum;
    }
}

const int8_kernels KERNELS = {LANES, WORD_ELEMENTS, TILE_ROWS, TILE_VECTORS, pack_row, gemm, depthwise};
