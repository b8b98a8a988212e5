/*
 * The paired GEMM: Winograd's inner product of 1968, which trades multiplications for additions.
 *
 *     a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
 *
 * The two cross terms belong to one row or one column, and are summed only once. So two products cost one FMA and two
 * additions. AMD's Zen 3 and later have two adders beside their two FMA units. Pairing two thirds of K keeps all four
 * busy, which gives 1.5 times the FMA peak. Every other pair uses (a0 - b1) (b0 - a1), so that the cross terms of rows
 * with a large mean cancel.
 *
 * The additions lose the digits of the smaller operand. So each row is first scaled, by a power of two, to the size of
 * the weights. The error then follows the norms of the row and the column, and not the single products. A row or a
 * panel whose norm would misrepresent its products is multiplied unpaired. Rows never affect each other.
 */
#ifndef MIAI_CPU_SIMD_PAIRED_PAIRED_H
#define MIAI_CPU_SIMD_PAIRED_PAIRED_H

#include "cpu/simd/kernels/kernels.h"

#define PAIRED_GROUP 6 /* steps of K: a pair, two single steps, and a pair of the second form */

/* What is known about one chunk of K of a packed matrix. An energy is a sum of squares over the chunk. */
typedef struct paired_terms {
    float *energy;  /* of a typical column */
    float *signs;   /* for each k: 1 or -1 where a pair starts, and otherwise 0 */
    float *shares;  /* for each k: the mean square of its weights, relative to their columns' */
    float *crosses; /* for each column: minus the sum of its cross terms; NaN at the start of an unpaired panel */
} paired_terms;

typedef struct paired_row {
    float factor;   /* undoes the scaling */
    float cross;    /* minus the sum of its cross terms; NaN if the row is unpaired */
    uint32_t alike; /* on the first of a run of rows that are all paired or all unpaired: their number */
} paired_row;

/* A panel's part of a chunk. */
typedef struct panel_piece {
    const float *weights;
    size_t k_count, width;
} panel_piece;

/* One head of attention. Its keys and values are packed as for a key_block, and scaled in place. */
typedef struct paired_head {
    float query_scale, key_scale, value_scale;
    float *crosses; /* for each block of keys: one for each key, and then one for each column of the values */
} paired_head;

typedef struct energy_range {
    float least, most; /* `most` is not finite if an element is not */
} energy_range;

typedef struct paired_kernels {
    /* Writes each column's energy and its entry of `crosses`. */
    void (*measure_columns)(const panel_piece *piece, const float *signs, float *energies, float *crosses);
    /*
     * Multiplies the squares of the weights by their columns' `factors`. Writes their sum for each k, and for each
     * column how many of them are below `tiny`. All count in a column that has eight zeros from a multiple of 4: it
     * ignores a block of the inputs, which may be far larger than the others.
     */
    void (*measure_shares)(const panel_piece *piece, const float *factors, float tiny, float *shares, float *counts);
    /* Scales the left rows into `to`, which may be the same memory, and points `work` there. Writes whole vectors. */
    void (*prepare_rows)(gemm_args *work, const paired_terms *terms, float *to, size_t stride, paired_row *rows);
    /* `crosses` starts at the panel's first column. */
    void (*gemm)(const gemm_args *work, const paired_row *rows, const float *crosses);

    energy_range (*measure_rows)(const block_of_rows *rows);
    /* Like measure_rows, but for the largest square in each column. */
    energy_range (*measure_peaks)(const block_of_rows *rows);
    /* Scales a block's keys and values, and writes its crosses. */
    void (*prepare_keys)(const key_block *block, const paired_head *head, float *crosses);
    void (*attend)(const key_block *block, const paired_head *head, const float *crosses);
} paired_kernels;

extern const paired_kernels paired_avx512;

#endif
