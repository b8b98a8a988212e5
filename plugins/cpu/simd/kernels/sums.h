/* Template: reductions of rows and columns. A sum has the order of cpu/scalar/sums.h, whatever the vector's width. */
#include "cpu/scalar/sums.h"

#define PART_VECTORS ((size_t)PARTIAL_SUMS / LANES)

/* Runs the statement for each vector of a row. `at` is the vector's first index, and `lanes` is its length. */
#define EACH_VECTOR(count, statement)                                                                                  \
    do {                                                                                                               \
        size_t at = 0;                                                                                                 \
        for (const size_t lanes = LANES; at + lanes <= (count); at += lanes) {                                         \
            statement;                                                                                                 \
        }                                                                                                              \
        const size_t lanes = (count) % LANES;                                                                          \
        if (lanes > 0) {                                                                                               \
            statement;                                                                                                 \
        }                                                                                                              \
    } while (0)

/* The same, and `part` says which vector of partial sums it belongs to. */
#define EACH_PART(count, statement)                                                                                    \
    do {                                                                                                               \
        size_t start = 0;                                                                                              \
        for (const size_t lanes = LANES; start + PARTIAL_SUMS <= (count); start += PARTIAL_SUMS) {                     \
            UNROLLED (part, PART_VECTORS) {                                                                            \
                const size_t at = start + part * LANES;                                                                \
                statement;                                                                                             \
            }                                                                                                          \
        }                                                                                                              \
        UNROLLED (part, PART_VECTORS) {                                                                                \
            const size_t at = start + part * LANES;                                                                    \
            if (at < (count)) {                                                                                        \
                const size_t lanes = smaller(LANES, (count)-at);                                                       \
                statement;                                                                                             \
            }                                                                                                          \
        }                                                                                                              \
    } while (0)

INLINE float reduce_identity(reduce_kind kind) {
    return kind == REDUCE_SUM ? 0.0F : kind == REDUCE_MIN ? INFINITY : -INFINITY;
}

INLINE vec reduce_pair(reduce_kind kind, vec a, vec b) {
    return kind == REDUCE_SUM ? a + b : kind == REDUCE_MIN ? vec_min_or_nan(a, b) : vec_max_or_nan(a, b);
}

/* These two combine the upper half with the lower, until one is left. */
INLINE float reduce_lanes(reduce_kind kind, vec x) {
    UNROLLED (round, (size_t)__builtin_ctz(LANES)) {
        x = reduce_pair(kind, x, vec_swap_lanes(x, (size_t)LANES >> (round + 1)));
    }
    return x[0];
}

INLINE vec add_halves(vec *parts, size_t count) {
    UNROLLED (round, (size_t)__builtin_ctzll(count)) {
        UNROLLED (i, count >> (round + 1)) {
            parts[i] += parts[i + (count >> (round + 1))];
        }
    }
    return parts[0];
}

/* Adds the block that starts at term `first`. The first block takes a short cut, since most rows have no other. */
INLINE compensated add_block(compensated sum, vec *parts, size_t first) {
    float block = reduce_lanes(REDUCE_SUM, add_halves(parts, PART_VECTORS));
    return first == 0 ? (compensated){block, 0} : add_compensated(sum, block);
}

INLINE vec add_term(vec part, vec x, bool squared) {
    return squared ? vec_fma(x, x, part) : part + x;
}

/* The sum of row - centre, or of its squares. */
INLINE float sum_about(const float *row, size_t count, float centre, bool squared) {
    compensated sum = {0};
    for (size_t first = 0; first < count; first += REDUCED_BLOCK) {
        const size_t length = smaller(REDUCED_BLOCK, count - first);
        vec parts[PART_VECTORS] = {0};
        EACH_PART(length, {
            vec x = load_some(row + first + at, lanes, centre) - centre;
            parts[part] = add_term(parts[part], x, squared);
        });
        sum = add_block(sum, parts, first);
    }
    return sum.total;
}

static float reduce_row(reduce_kind kind, const float *row, size_t count) {
    if (kind == REDUCE_SUM) {
        return sum_about(row, count, 0.0F, false);
    }
    float identity = reduce_identity(kind);
    vec total = vec_splat(identity);
    EACH_VECTOR(count, total = reduce_pair(kind, total, load_some(row + at, lanes, identity)));
    return reduce_lanes(kind, total);
}

/* Partial sums that no row reaches are zero, so `part_count` need only be a power of two that covers the rows. */
INLINE vec sum_column(const block_of_rows *block, size_t at, size_t lanes, vec centre, bool squared,
                      size_t part_count) {
    vec parts[PARTIAL_SUMS];
    UNROLLED (i, part_count) {
        parts[i] = vec_zero();
    }
    const float *first = block->rows.first;
    ptrdiff_t offset = (ptrdiff_t)at;
    size_t left = block->count;
    for (; part_count == PARTIAL_SUMS && left > PARTIAL_SUMS; left -= PARTIAL_SUMS) {
        UNROLLED (i, part_count) {
            parts[i] = add_term(parts[i], load_some(first + offset, lanes, 0.0F) - centre, squared);
            offset += block->rows.stride;
            OPAQUE(offset);
        }
    }
    UNROLLED (i, part_count) {
        if (i < left) {
            parts[i] = add_term(parts[i], load_some(first + offset, lanes, 0.0F) - centre, squared);
            offset += block->rows.stride;
        }
    }
    return add_halves(parts, part_count);
}

INLINE void sum_columns_about(const block_of_rows *block, const float *centres, bool squared, size_t part_count,
                              float *sums) {
    EACH_VECTOR(block->floats, {
        vec centre = centres ? load_some(centres + at, lanes, 0.0F) : vec_zero();
        store_some(sums + at, lanes, sum_column(block, at, lanes, centre, squared, part_count));
    });
}

static void sum_columns(const block_of_rows *given, const float *centres, bool squared, float *sums) {
    const block_of_rows block = *given; /* a local copy, which no store can alias */
    const size_t few = 4;
    if (squared) {
        sum_columns_about(&block, centres, true, PARTIAL_SUMS, sums);
    } else if (centres) {
        sum_columns_about(&block, centres, false, PARTIAL_SUMS, sums);
    } else if (block.count <= few) {
        sum_columns_about(&block, NULL, false, few, sums);
    } else {
        sum_columns_about(&block, NULL, false, PARTIAL_SUMS, sums);
    }
}

/* add_compensated, for each column. */
static void add_to_compensated(const float *terms, size_t count, float *totals, float *errors) {
    EACH_VECTOR(count, {
        vec a = load_some(totals + at, lanes, 0.0F);
        vec b = load_some(terms + at, lanes, 0.0F) + load_some(errors + at, lanes, 0.0F);
        vec total = a + b;
        vec kept = total - a;
        vec error = (a - (total - kept)) + (b - kept);
        store_some(totals + at, lanes, total);
        store_some(errors + at, lanes, vec_if_less(vec_abs(error), vec_splat(INFINITY), error, vec_zero()));
    });
}

static void add_to_totals(const float *sums, size_t count, double *totals) {
    size_t at = 0;
    for (; at + LANES <= count; at += LANES) {
        for (size_t lane = 0; lane < LANES; lane++) { /* a fixed count, which the compiler vectorises */
            totals[at + lane] += sums[at + lane];
        }
    }
    for (; at < count; at++) {
        totals[at] += sums[at];
    }
}

INLINE vec extreme_of_column(reduce_kind kind, const block_of_rows *block, size_t at, size_t lanes) {
    vec even = vec_splat(reduce_identity(kind));
    vec odd = block->count % 2 ? load_some(row_of(block->rows, block->count - 1) + at, lanes, 0.0F) : even;
    for (size_t row = 0; row + 1 < block->count; row += 2) {
        even = reduce_pair(kind, even, load_some(row_of(block->rows, row) + at, lanes, 0.0F));
        odd = reduce_pair(kind, odd, load_some(row_of(block->rows, row + 1) + at, lanes, 0.0F));
    }
    return reduce_pair(kind, even, odd);
}

static void reduce_columns(reduce_kind kind, const block_of_rows *given, float *results) {
    const block_of_rows block = *given;
    if (kind == REDUCE_SUM) {
        sum_columns(given, NULL, false, results);
    } else {
        EACH_VECTOR(block.floats, store_some(results + at, lanes, extreme_of_column(kind, &block, at, lanes)));
    }
}
