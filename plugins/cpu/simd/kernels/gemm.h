/*
 * Template: the GEMM microkernels. Each result is one sum in order of K, so the register tile never changes its bits.
 */
#include "cpu/simd/kernels/strip.h"

typedef struct prefetcher {
    uintptr_t next[2];
    size_t step[2];       /* bytes for each step of K */
    bool is_dense;        /* one prefetch for every two steps of K is not enough */
    const uint32_t *kept; /* the next strip's list of K indices */
} prefetcher;

INLINE void advance_two_k_steps(row_cursor *left, size_t rows) {
    UNROLLED (i, (rows + 2) / 3) {
        left->triples[i] += 2 * sizeof(float);
        OPAQUE(left->triples[i]);
    }
}

INLINE void add_k_step(strip_sums sums, row_cursor *left, size_t k, const float *weights, size_t rows, size_t vectors) {
    OPAQUE(left->stride);
    vec right[MOST_VECTORS];
    UNROLLED (v, vectors) {
        right[v] = vec_load(weights + v * LANES);
        KEEP_IN_REGISTER(right[v]);
    }
    UNROLLED (row, rows) {
        vec factor = vec_splat(((const float *)(left->triples[row / 3] + row % 3 * left->stride))[k]);
        UNROLLED (v, vectors) {
            sums[row][v] = vec_fma(factor, right[v], sums[row][v]);
            KEEP_IN_REGISTER(sums[row][v]);
        }
    }
}

INLINE void add_two_k_steps(strip_sums sums, row_cursor *left, const float *panel, size_t rows, size_t vectors) {
#ifdef HAS_FMA_BY_LANE
    vec right[2 * MOST_VECTORS];
    UNROLLED (v, 2 * vectors) {
        right[v] = vec_load(panel + v * LANES);
    }
    UNROLLED (row, rows) {
        factor_pair factors = load_factor_pair((const float *)(left->triples[row / 3] + row % 3 * left->stride));
        UNROLLED (k, 2) {
            UNROLLED (v, vectors) {
                sums[row][v] = vec_fma_lane(factors, k, right[k * vectors + v], sums[row][v]);
                KEEP_IN_REGISTER(sums[row][v]);
            }
        }
    }
#else
    add_k_step(sums, left, 0, panel, rows, vectors);
    add_k_step(sums, left, 1, panel + vectors * LANES, rows, vectors);
#endif
    advance_two_k_steps(left, rows);
}

/* K is cut into stretches, and one row of the extras is prefetched before each: a burst would stall the loads. */
INLINE void accumulate(strip_sums sums, const gemm_args *work, size_t first_row, prefetcher *prefetch, size_t rows,
                       size_t vectors) {
    row_cursor left = cursor_at(work, first_row, rows);
    const size_t pair = 2 * vectors * LANES;
    const float *panel = work->panel;
    uintptr_t first = prefetch->next[0];
    uintptr_t second = prefetch->next[1];
    for (size_t row = work->extras && work->extras->prefetch_count ? 0 : rows; row <= rows; row++) {
        const float *end = work->panel + work->k_size / 2 * pair;
        if (row < rows) {
            prefetch_row(work->extras, first_row + row);
            end = panel + work->k_size / 2 / (rows + 1) * pair;
        }
        if (prefetch->is_dense) {
            /* With few strips, the next panel needs more prefetches: one that skips lines is worse than none. */
            const size_t lines = larger(2, vectors * sizeof(vec) / 64);
            const size_t gap = 2 * prefetch->step[0] / lines;
            for (; panel != end; panel += pair) {
                UNROLLED (line, lines) {
                    prefetch_into_l2(first + line * gap);
                    if (sizeof(vec) == 64 && gap > 64) {
                        prefetch_into_l2(first + line * gap + 64);
                    }
                }
                prefetch_into_l2(second);
                add_two_k_steps(sums, &left, panel, rows, vectors);
                first += 2 * prefetch->step[0];
                second += 2 * prefetch->step[1];
            }
        }
        for (; panel != end; panel += pair) {
            prefetch_into_l2(first);
            add_two_k_steps(sums, &left, panel, rows, vectors);
            first += 2 * prefetch->step[0];
        }
    }
    if (work->k_size % 2) {
        add_k_step(sums, &left, 0, panel, rows, vectors);
    }
    prefetch->next[0] = first;
    prefetch->next[1] = second;
}

/* The same for a left operand that drop_zeros has compacted. */
INLINE void accumulate_sparse(strip_sums sums, const gemm_args *work, size_t first_row, prefetcher *prefetch,
                              size_t rows, size_t vectors) {
    row_cursor left = cursor_at(work, first_row, rows);
    const size_t count = *prefetch->kept;
    const uint32_t *k = prefetch->kept + 1;
    const float *panel = work->panel;
    uintptr_t next = prefetch->next[0];
    const size_t step = prefetch->step[0];
    for (size_t row = work->extras && work->extras->prefetch_count ? 0 : rows; row <= rows; row++) {
        const uint32_t *end = prefetch->kept + 1 + count / 2 * 2;
        if (row < rows) {
            prefetch_row(work->extras, first_row + row);
            end = k + count / 2 / (rows + 1) * 2;
        }
        for (; k != end; k += 2) {
            UNROLLED (i, 2) {
                const float *weights = panel + k[i] * vectors * LANES;
                OPAQUE(weights);
                prefetch_into_l2(next);
                next += step;
                add_k_step(sums, &left, i, weights, rows, vectors);
            }
            advance_two_k_steps(&left, rows);
        }
    }
    if (count % 2) {
        add_k_step(sums, &left, 0, panel + *k * vectors * LANES, rows, vectors);
    }
    prefetch->next[0] = next;
    prefetch->kept += 1 + count;
}

INLINE void microkernel(const gemm_args *work, size_t first_row, prefetcher *prefetch, size_t rows, size_t vectors,
                        bool is_sparse) {
    strip_sums sums;
    UNROLLED (row, rows) {
        UNROLLED (v, vectors) {
            sums[row][v] = vec_zero();
        }
    }
    if (is_sparse) {
        accumulate_sparse(sums, work, first_row, prefetch, rows, vectors);
    } else {
        accumulate(sums, work, first_row, prefetch, rows, vectors);
    }
    store_strip(sums, work, first_row, rows, vectors);
}

typedef void (*microkernel_fn)(const gemm_args *work, size_t first_row, prefetcher *prefetch);

/* Tiles that exceed this ISA's registers are never called, and compile to nothing. */
#define DEFINE_MICROKERNEL(name, is_sparse, rows, vectors)                                                             \
    static void name##_##rows##x##vectors(const gemm_args *work, size_t first_row, prefetcher *prefetch) {             \
        if ((rows) <= ROWS_BESIDE(vectors) && (vectors) <= MOST_VECTORS) {                                             \
            microkernel(work, first_row, prefetch, rows, vectors, is_sparse);                                          \
        }                                                                                                              \
    }
/* clang-format off */
#define DEFINE_MICROKERNELS(name, is_sparse, rows) \
    DEFINE_MICROKERNEL(name, is_sparse, rows, 1) DEFINE_MICROKERNEL(name, is_sparse, rows, 2) \
    DEFINE_MICROKERNEL(name, is_sparse, rows, 3) DEFINE_MICROKERNEL(name, is_sparse, rows, 4)
#define LIST_MICROKERNELS(name, rows) {name##_##rows##x1, name##_##rows##x2, name##_##rows##x3, name##_##rows##x4},
#define EACH_HEIGHT(X, ...) \
    X(__VA_ARGS__, 1) X(__VA_ARGS__, 2) X(__VA_ARGS__, 3) X(__VA_ARGS__, 4) X(__VA_ARGS__, 5) \
    X(__VA_ARGS__, 6) X(__VA_ARGS__, 7) X(__VA_ARGS__, 8) X(__VA_ARGS__, 9)
/* clang-format on */

EACH_HEIGHT(DEFINE_MICROKERNELS, dense_microkernel, false)

INLINE size_t count_strips(const gemm_args *work) {
    return divide_up(work->rows, ROWS_BESIDE(work->vectors));
}

INLINE void run_microkernels(const gemm_args *work, const microkernel_fn microkernels[][4]) {
    size_t strip_count = count_strips(work);
    size_t k_count = larger(work->kept ? work->kept_count : strip_count * work->k_size, 1);
    prefetcher prefetch = {.kept = work->kept};
    for (size_t i = 0; i < 2; i++) {
        size_t bytes = work->prefetch[i].bytes;
        prefetch.next[i] = (uintptr_t)(bytes ? work->prefetch[i].start : work->panel);
        prefetch.step[i] = bytes ? (uint32_t)(bytes - 1) / (uint32_t)k_count + 1 : 0;
    }
    prefetch.is_dense = prefetch.step[0] > 32 || prefetch.step[1] > 0;
    for (size_t row = 0; strip_count > 0; strip_count--) {
        size_t rows = next_height(work->rows - row, strip_count);
        microkernels[rows - 1][work->vectors - 1](work, row, &prefetch);
        row += rows;
    }
}

static void gemm(const gemm_args *work) {
    static const microkernel_fn microkernels[][4] = {EACH_HEIGHT(LIST_MICROKERNELS, dense_microkernel)};
    run_microkernels(work, microkernels);
}
