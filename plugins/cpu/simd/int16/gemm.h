/*
 * Template: the int16 GEMM's microkernels. The ISA defines these first:
 *
 *   add_row_quads    adds the products of each row's quad and the panel's two lines to the integer sums
 *   scaled_sum       turns one vector of those into f32, given the trailers of the row and of the columns
 *   quad_sums        the type of a strip's integer sums, with SUM_PARTS registers for each vector
 */
#include "cpu/simd/kernels/strip.h"

/* For each quad, `count` prefetches that lie `gap` bytes apart. */
typedef struct spread_prefetch {
    uintptr_t next;
    size_t count, gap;
} spread_prefetch;

typedef struct quad_work {
    const gemm_args *args;
    size_t quads;
    spread_prefetch prefetches[2];
} quad_work;

INLINE void add_quad_to_strip(quad_sums sums, row_cursor *left, const float *panel, size_t rows, size_t vectors) {
    OPAQUE(left->stride);
    const float *quads[STRIP_ROWS];
    UNROLLED (row, rows) {
        quads[row] = (const float *)(left->triples[row / 3] + row % 3 * left->stride);
    }
    add_row_quads(sums, quads, panel, rows, vectors);
    UNROLLED (i, (rows + 2) / 3) {
        left->triples[i] += 2 * sizeof(float);
        OPAQUE(left->triples[i]);
    }
}

INLINE void prefetch_for_quad(spread_prefetch *range, size_t count) {
    for (size_t i = count; i > 0; i--, range->next += range->gap) {
        prefetch_into_l2(range->next);
    }
}

#define ADD_QUADS(weights_count, other_count)                                                                          \
    for (; panel != end; panel += quad) {                                                                              \
        prefetch_for_quad(&weights, weights_count);                                                                    \
        prefetch_for_quad(&other, other_count);                                                                        \
        add_quad_to_strip(sums, &left, panel, rows, vectors);                                                          \
    }

/* K is cut into stretches, and one row of the extras is prefetched before each: a burst would stall the loads. */
INLINE void accumulate_quads(quad_sums sums, quad_work *work, size_t first_row, size_t rows, size_t vectors) {
    const gemm_args *args = work->args;
    const size_t quad = 2 * vectors * LANES;
    const float *panel = args->panel;
    row_cursor left = cursor_at(args, first_row, rows);
    spread_prefetch weights = work->prefetches[0];
    spread_prefetch other = work->prefetches[1];
    for (size_t row = args->extras && args->extras->prefetch_count ? 0 : rows; row <= rows; row++) {
        const float *end = args->panel + work->quads * quad;
        if (row < rows) {
            prefetch_row(args->extras, first_row + row);
            end = panel + work->quads / (rows + 1) * quad;
        }
        /* The usual counts have loops of their own, since AVX2's kernel has no instruction to spare. */
        if (weights.count + other.count == 1) {
            ADD_QUADS(1, 0)
        } else if (weights.count == 1 && other.count == 1) {
            ADD_QUADS(1, 1)
        } else {
            ADD_QUADS(weights.count, other.count)
        }
    }
    work->prefetches[0].next = weights.next;
    work->prefetches[1].next = other.next;
}

INLINE void quad_microkernel(quad_work *work, size_t first_row, size_t rows, size_t vectors) {
    const gemm_args *args = work->args;
    quad_sums sums;
    UNROLLED (row, rows) {
        UNROLLED (v, SUM_PARTS * vectors) {
            sums[row][v] = vec_zero();
        }
    }
    accumulate_quads(sums, work, first_row, rows, vectors);
    strip_sums scaled;
    const float *columns = args->panel + work->quads * 2 * vectors * LANES;
    UNROLLED (row, rows) {
        const float *trailer = args->left + (first_row + row) * args->left_stride + work->quads * 2;
        UNROLLED (v, vectors) {
            scaled[row][v] = scaled_sum(sums[row], trailer, columns, v, vectors);
            KEEP_IN_REGISTER(scaled[row][v]);
        }
    }
    store_strip(scaled, args, first_row, rows, vectors);
}

/* Tiles that exceed this ISA's registers are never called, and compile to nothing. */
#define DEFINE_TILE(rows, vectors)                                                                                     \
    static void int16_microkernel_##rows##x##vectors(quad_work *work, size_t first_row) {                              \
        if ((rows) <= ROWS_BESIDE(vectors) && (vectors) <= MOST_VECTORS) {                                             \
            quad_microkernel(work, first_row, rows, vectors);                                                          \
        }                                                                                                              \
    }
#define DEFINE_TILES(rows) DEFINE_TILE(rows, 1) DEFINE_TILE(rows, 2) DEFINE_TILE(rows, 3) DEFINE_TILE(rows, 4)
#define LIST_TILES(rows)                                                                                               \
    {int16_microkernel_##rows##x1, int16_microkernel_##rows##x2, int16_microkernel_##rows##x3,                         \
     int16_microkernel_##rows##x4},
#define EACH_TILE_HEIGHT(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9)

EACH_TILE_HEIGHT(DEFINE_TILES)

static spread_prefetch spread_over(prefetch_range range, size_t quads) {
    uint32_t bytes = range.bytes ? (uint32_t)(range.bytes - 1) / (uint32_t)quads + 1 : 0;
    uint32_t count = (bytes + 63) / 64;
    return (spread_prefetch){(uintptr_t)range.start, count, count > 1 ? (bytes - 1) / count + 1 : bytes};
}

/* The first range always gets a prefetch for each quad. If it needs two and is alone, it becomes two ranges. */
static void spread_prefetches(quad_work *work, size_t quads) {
    const gemm_args *args = work->args;
    prefetch_range first = args->prefetch[0].bytes ? args->prefetch[0] : (prefetch_range){args->panel, 1};
    spread_prefetch *spread = work->prefetches;
    spread[0] = spread_over(first, quads);
    spread[1] = spread_over(args->prefetch[1], quads);
    if (spread[0].count == 2 && spread[1].count == 0) {
        spread[1] = (spread_prefetch){spread[0].next + spread[0].gap, 1, 2 * spread[0].gap};
        spread[0] = (spread_prefetch){spread[0].next, 1, 2 * spread[0].gap};
    }
}

static void gemm_int16(const gemm_args *args) {
    static void (*const microkernels[][4])(quad_work *, size_t) = {EACH_TILE_HEIGHT(LIST_TILES)};
    size_t strips = divide_up(args->rows, ROWS_BESIDE(args->vectors));
    quad_work work = {.args = args, .quads = divide_up(args->k_size, 4)};
    spread_prefetches(&work, larger(strips, 1) * work.quads);
    for (size_t row = 0; strips > 0; strips--) {
        size_t rows = next_height(args->rows - row, strips);
        microkernels[rows - 1][args->vectors - 1](&work, row);
        row += rows;
    }
}
