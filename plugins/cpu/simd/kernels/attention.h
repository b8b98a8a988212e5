/* Template: attention of a few queries to one block of keys. */
#include "cpu/simd/kernels/online_softmax.h"

#define SCORE_GROUP ((size_t)MIAI_DOT_GROUP * SUM_BLOCK) /* terms, as in a GEMM */

INLINE void clear_attend_tile(attend_tile sums, size_t vectors) {
    UNROLLED (row, ATTEND_ROWS) {
        UNROLLED (v, vectors) {
            sums[row][v] = vec_zero();
        }
    }
}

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
        clear_attend_tile(sums, vectors);
        add_to_tile(sums, block->keys + key, ATTEND_KEYS, block->queries, block->key_size, vectors);
        store_scores(block, sums, key, maxima, vectors);
    }
}

static void add_attend_tiles(attend_tile sums, attend_tile terms) {
    for (size_t row = 0; row < ATTEND_ROWS; row++) {
        for (size_t v = 0; v < ATTEND_VECTORS; v++) {
            sums[row][v] += terms[row][v];
        }
    }
}

/* score_keys for a head that is too large for one sum. It takes whole lines, whose padding is zeros. */
static void score_long_keys(const key_block *block, vec *maxima) {
    for (size_t key = 0; key < block->count; key += ATTEND_ROWS) {
        attend_tile sums = {0};
        for (size_t first = 0; first < block->key_size; first += SCORE_GROUP) {
            attend_tile group = {0};
            for (size_t k = first; k < smaller(first + SCORE_GROUP, block->key_size); k += SUM_BLOCK) {
                attend_tile chains = {0};
                add_to_tile(chains, block->keys + k * ATTEND_KEYS + key, ATTEND_KEYS, block->queries + k * ATTEND_WIDTH,
                            smaller(SUM_BLOCK, block->key_size - k), ATTEND_VECTORS);
                add_attend_tiles(group, chains);
            }
            add_attend_tiles(sums, group);
        }
        store_scores(block, sums, key, maxima, ATTEND_VECTORS);
    }
}

INLINE void weigh_values(const key_block *block, const vec *rescales, size_t vectors) {
    for (size_t column = 0; column < block->value_size; column += ATTEND_ROWS) {
        float *weighted = block->weighted + column * ATTEND_WIDTH;
        attend_tile sums;
        clear_attend_tile(sums, vectors);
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

static __attribute__((noinline)) void attend_long_keys(const key_block *block) {
    vec maxima[ATTEND_VECTORS];
    vec rescales[ATTEND_VECTORS];
    memcpy(maxima, block->maxima, sizeof maxima);
    score_long_keys(block, maxima);
    update_softmax(block, maxima, 1, rescales, ATTEND_VECTORS);
    weigh_values(block, rescales, ATTEND_VECTORS);
}

static void attend(const key_block *given) {
    const key_block block = *given; /* a local copy, which no store can alias */
    if (block.key_size > SUM_BLOCK) {
        attend_long_keys(given);
    } else if (block.query_count <= LANES) {
        attend_vectors(&block, 1);
    } else if (block.query_count <= ATTEND_WIDTH - LANES) {
        attend_vectors(&block, ATTEND_VECTORS - 1);
    } else {
        attend_vectors(&block, ATTEND_VECTORS);
    }
}
