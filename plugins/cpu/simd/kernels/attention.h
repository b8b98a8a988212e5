/* Template: attention of a few queries to one block of keys. */
#include "cpu/simd/kernels/online_softmax.h"

/* A GEMM microkernel. The factors for one step of K are adjacent, and those for the next are `stride` floats later. */
INLINE void add_to_tile(attend_tile sums, const float *factors, size_t stride, const float *lines, size_t k_count,
                        size_t vectors) {
    const float *end = lines + k_count * ATTEND_WIDTH;
    _Pragma("GCC unroll 2") for (; lines != end; lines += ATTEND_WIDTH, factors += stride) {
        vec line[ATTEND_VECTORS];
        UNROLLED (v, vectors) {
            line[v] = vec_load(lines + v * LANES);
        }
        UNROLLED (row, ATTEND_ROWS) {
            vec factor = vec_splat(factors[row]);
            UNROLLED (v, vectors) {
                sums[row][v] = vec_fma(factor, line[v], sums[row][v]);
                KEEP_IN_REGISTER(sums[row][v]);
            }
        }
    }
}

/* Writes the scores of the block's keys, and raises `maxima` to them. */
INLINE void score_keys(const key_block *block, vec *maxima, size_t vectors) {
    for (size_t key = 0; key < block->count; key += ATTEND_ROWS) {
        attend_tile sums;
        UNROLLED (row, ATTEND_ROWS) {
            UNROLLED (v, vectors) {
                sums[row][v] = vec_zero();
            }
        }
        add_to_tile(sums, block->keys + key, ATTEND_KEYS, block->queries, block->key_size, vectors);
        store_scores(block, sums, key, maxima, vectors);
    }
}

INLINE void weigh_values(const key_block *block, const vec *rescales, size_t vectors) {
    for (size_t column = 0; column < block->value_size; column += ATTEND_ROWS) {
        float *weighted = block->weighted + column * ATTEND_WIDTH;
        attend_tile sums;
        UNROLLED (row, ATTEND_ROWS) {
            UNROLLED (v, vectors) {
                sums[row][v] = vec_zero();
            }
        }
        add_to_tile(sums, block->values + column, block->value_size, block->scores, block->count, vectors);
        add_to_rescaled(sums, rescales, weighted, vectors);
    }
}

INLINE void attend_vectors(const key_block *block, size_t vectors) {
    vec maxima[ATTEND_VECTORS];
    vec rescales[ATTEND_VECTORS];
    UNROLLED (v, vectors) {
        maxima[v] = vec_load(block->maxima + v * LANES);
    }
    score_keys(block, maxima, vectors);
    update_softmax(block, maxima, 1, rescales, vectors);
    weigh_values(block, rescales, vectors);
}

static void attend(const key_block *given) {
    const key_block block = *given; /* a local copy, which no store can alias */
    if (block.query_count <= LANES) {
        attend_vectors(&block, 1);
    } else if (block.query_count <= ATTEND_WIDTH - LANES) {
        attend_vectors(&block, ATTEND_VECTORS - 1);
    } else {
        attend_vectors(&block, ATTEND_VECTORS);
    }
}
