/*
 * Builds the int16 kernels on an x86 vector layer, whose `vec` also carries integers. They need these functions too:
 *
 *   splat_word             repeats an int32. Zen loads that without a vector pipe, unlike a float
 *   pairs_multiply_add     multiplies the two int16 pairs in each lane, and adds both results to the lane's int32 sum
 *   narrow_low_halves      packs the low halves of the lanes of two vectors into one vector of int16, in order
 *   eight_of               one half of sixteen floats
 *   join_low_halves        makes a pair of int16 from the low halves of the same lane of two vectors
 *   high_products          the high halves of the products of uint16
 *   shift_and_halve        x / 2^(count + 1), rounded, for uint16 below 2^15 and counts up to 14
 */
#include <float.h>

#include "cpu/simd/int16/int16.h"
#include "cpu/simd/kernels/vector_math.h"

#include "cpu/simd/int16/quads.h"
#include "cpu/simd/int16/quantise.h"

#define SUM_PARTS 1
typedef strip_sums quad_sums;

/* Only pairing needs both of the panel's lines in registers at once. */
INLINE void add_row_quads(quad_sums sums, const float *const *quads, const float *panel, size_t rows, size_t vectors) {
    vec right[2 * MOST_VECTORS];
    if (IS_PAIRING) {
        load_words(right, panel, 2 * vectors);
        UNROLLED (row, rows) {
            add_quad(sums[row], splat_at(quads[row]), splat_at(quads[row] + 1), right, vectors);
        }
        return;
    }
    UNROLLED (word, 2) {
        load_words(right, panel + word * vectors * LANES, vectors);
        UNROLLED (row, rows) {
            add_word(sums[row], splat_at(quads[row] + word), right, vectors);
        }
    }
}

INLINE vec scaled_sum(const vec *sums, const float *row, const float *columns, size_t v, size_t vectors) {
    vec sum = sums[v];
    if (is_paired(v, vectors)) {
        sum = add_words(sum, add_words(splat_at(row + 1), vec_load(columns + (vectors + v) * LANES)));
    }
    return vec_from_integers(sum) * vec_load(columns + v * LANES) * splat_at(row);
}

#include "cpu/simd/int16/gemm.h"

#if QUANTISES_ATTENTION
#include "cpu/simd/int16/attention.h"
#endif

const int16_kernels KERNELS = {
    .name = KERNELS_NAME,
    .least_weights = LEAST_WEIGHTS,
    .least_winograd_weights = LEAST_WINOGRAD_WEIGHTS,
    .least_conv_size = LEAST_CONV_SIZE,
    .beats_line_winograd = IS_PAIRING,
    .quantise_rows = quantise_rows,
    .quantise_panel = quantise_panel,
    .gemm = gemm_int16,
#if QUANTISES_ATTENTION
    .attention = &(const int16_attention){quantise_queries, quantise_keys, attend_int16},
#endif
};
