/*
 * The int8 kernels, for an ISA's file to include after its f32 vector layer. That file defines KERNELS, WORD_ELEMENTS,
 * PAIR_COST, TILE_ROWS, TILE_VECTORS, the type `words` of LANES times uint32_t, and these:
 *
 *   words add_dots(words sums, words left, words right)        adds to each lane the dot product of its two words
 *   words add_pair_dots(words sums, words left, words right)   the same for words of any two signed 16-bit elements
 *   words load_pairs(const uint8_t *from)                      2 * LANES bytes, widened to 16 bits
 *   words load_signed_pairs(const uint8_t *from)               the same with their signs, if WORD_ELEMENTS is 2
 *
 * It may also define LEFT_TYPE, which is otherwise u8, and FOR_CONSTANTS.
 * With ONLY_GEMM the table has only what a GEMM of bytes needs, and only add_dots is used.
 * With SPLITS_VECTORS, add_dots is right only for weights that fail `bool may_saturate(words weights)`.
 */
#include "cpu/simd/int8/int8.h"
#include "cpu/simd/kernels/bytes.h"

#ifndef LEFT_TYPE
#define LEFT_TYPE MIAI_U8
#endif
#define ELEMENT_BYTES (sizeof(uint32_t) / WORD_ELEMENTS)
#define VECTOR_ELEMENTS ((size_t)LANES * WORD_ELEMENTS)
#define WORD_OF_ONES (WORD_ELEMENTS == 4 ? 0x01010101U : 0x00010001U)

INLINE words load_words(const void *from) {
    words loaded;
    memcpy(&loaded, from, sizeof loaded);
    return loaded;
}

INLINE void store_words(void *to, words value) {
    memcpy(to, &value, sizeof value);
}

INLINE words splat_word(uint32_t word) {
    return (words){0} + word;
}

/* These two read VECTOR_ELEMENTS bytes: of a left operand before it is packed, and of a panel. */
#if WORD_ELEMENTS == 4
#define load_elements load_words
#define load_weights load_words
#else
#define load_elements load_pairs
#define load_weights load_signed_pairs
#endif

#include "cpu/simd/int8/gemm.h"
#include "cpu/simd/int8/packing.h"
#include "cpu/simd/int8/range.h"
#include "cpu/simd/int8/rescale.h"
#ifndef ONLY_GEMM
#include "cpu/simd/int8/lookup.h"
#include "cpu/simd/int8/windows.h"
#include "cpu/simd/int8/winograd.h"
#endif

const int8_kernels KERNELS = {
    .left_type = LEFT_TYPE,
    .lanes = LANES,
    .word_elements = WORD_ELEMENTS,
    .tile_rows = TILE_ROWS,
    .tile_vectors = TILE_VECTORS,
    .pack_rows = pack_rows,
    .pack_panel = pack_panel,
    .sum_rows = sum_rows,
    .gemm = gemm,
    .rescale = rescale,
    .find_range = find_range,
#ifndef ONLY_GEMM
    .pair_cost = PAIR_COST,
    .depthwise = depthwise,
    .max_pool = max_pool,
    .look_up = look_up,
    .winograd = {transform_input, gemm_of_pairs, transform_output},
#endif
#ifdef SPLITS_VECTORS
    .split_vectors = split_vectors,
#endif
#ifdef FOR_CONSTANTS
    .for_constants = &FOR_CONSTANTS,
#endif
};
