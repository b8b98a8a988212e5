/* Each function gives the bits of its counterpart in plugins/cpu/scalar/fourier_passes.h. */
#include "core/passes/lower/stockham.h"

#include "core/passes/lower/phasors.h"
#include "plugins/common/math64.h"

#define LARGEST_RADIX 61
#define TERMS 2 /* the axis of a butterfly's terms, in [signals, count, radix, stride, 2] */

/* 0 if no radix divides the count. */
static int64_t radix_for(int64_t count) {
    for (int64_t radix = count % 4 == 0 ? 4 : 2; radix <= LARGEST_RADIX; radix++) {
        if (count % radix == 0) {
            return radix;
        }
    }
    return 0;
}

bool stockham_takes(int64_t length) {
    for (int64_t radix; (radix = radix_for(length)) != 0;) {
        length /= radix;
    }
    return length == 1;
}

static const miai_node *add(graph *g, const miai_node *left, const miai_node *right) {
    return build_binary(g, MIAI_OP_ADD, left, right);
}

static const miai_node *subtract(graph *g, const miai_node *left, const miai_node *right) {
    return build_binary(g, MIAI_OP_SUB, left, right);
}

static const miai_node *reversed(graph *g, const miai_node *x, int64_t axis) {
    return build_slice(g, x, axis, -1, INT64_MIN, -1);
}

static const miai_node *times_minus_i(graph *g, const miai_node *x) {
    return build_conjugate(g, reversed(g, x, -1));
}

static const miai_node *term(graph *g, const miai_node *x, int64_t index) {
    return build_slice(g, x, TERMS, index, index + 1, 1);
}

/* [rows, columns, 1, 2]: the roots of unity for row * (column + 1) steps of `steps`. */
static const miai_node *roots(graph *g, miai_dtype dtype, int64_t rows, int64_t columns, int64_t steps) {
    phasor_table table = phasor_table_new(g, dtype, rows * columns, 2);
    for (int64_t i = 0; table.values && i < rows * columns; i++) {
        math64_phasor root = math64_root_of_unity((uint64_t)(i / columns * (i % columns + 1)), (uint64_t)steps);
        phasor_table_put(&table, i, root.re, root.im);
    }
    return build_reshape(g, phasor_table_finish(g, &table), INTS(rows, columns, 1, 2));
}

/* A butterfly's first result, and the others, which are yet to be turned. */
typedef struct butterfly {
    const miai_node *first, *others;
} butterfly;

static butterfly butterfly_of_two(graph *g, const miai_node *x) {
    const miai_node *even = term(g, x, 0);
    const miai_node *odd = term(g, x, 1);
    const miai_node *sum = add(g, even, odd);
    return (butterfly){sum, subtract(g, even, odd)};
}

static butterfly butterfly_of_four(graph *g, const miai_node *x) {
    butterfly even = butterfly_of_two(g, build_slice(g, x, TERMS, 0, 4, 2));
    butterfly odd = butterfly_of_two(g, build_slice(g, x, TERMS, 1, 4, 2));
    const miai_node *odd_gap = times_minus_i(g, odd.others);
    const miai_node *others[3];
    others[0] = add(g, even.others, odd_gap);
    others[1] = subtract(g, even.first, odd.first);
    others[2] = subtract(g, even.others, odd_gap);
    const miai_node *sum = add(g, even.first, odd.first);
    return (butterfly){sum, build_concat(g, others, 3, TERMS)};
}

/* `total` plus x times one part of the roots in a row of `turns`. */
static const miai_node *add_scaled(graph *g, const miai_node *total, const miai_node *x, const miai_node *turns,
                                   int64_t row, int64_t part) {
    const miai_node *factors = build_slice(g, build_slice(g, turns, 0, row, row + 1, 1), -1, part, part + 1, 1);
    return add(g, total, build_binary(g, MIAI_OP_MUL, x, factors));
}

static butterfly odd_butterfly(graph *g, const miai_node *x, miai_dtype dtype, int64_t radix) {
    int64_t half = radix / 2;
    const miai_node *lower = build_slice(g, x, TERMS, 1, half + 1, 1);
    const miai_node *upper = build_slice(g, x, TERMS, -1, half, -1);
    const miai_node *sums = add(g, lower, upper);
    const miai_node *gaps = subtract(g, lower, upper);
    const miai_node *turns = roots(g, dtype, half + 1, half, radix);
    const miai_node *first = term(g, x, 0);
    const miai_node *cosines = first;
    const miai_node *sines = build_scalar(g, dtype, 0);
    for (int64_t j = 1; j <= half; j++) {
        const miai_node *sum = term(g, sums, j - 1);
        first = add(g, first, sum);
        cosines = add_scaled(g, cosines, sum, turns, j, 0);
        sines = add_scaled(g, sines, term(g, gaps, j - 1), turns, j, 1);
    }
    sines = times_minus_i(g, sines);
    const miai_node *others[2];
    others[0] = subtract(g, cosines, sines);
    others[1] = reversed(g, add(g, cosines, sines), TERMS);
    return (butterfly){first, build_concat(g, others, 2, TERMS)};
}

/* The complex number with this real part. */
static const miai_node *from_real(graph *g, const miai_node *x) {
    if (!x) {
        return NULL;
    }
    const miai_node *zeros = build_expand(g, build_scalar(g, x->dtype, 0), (miai_ints){(size_t)x->rank, x->shape});
    return build_concat(g, (const miai_node *[]){x, zeros}, 2, -1);
}

const miai_node *stockham_transform(graph *g, const miai_node *x) {
    miai_dtype dtype = x->dtype;
    int64_t length = x->shape[1];
    x = x->shape[2] == 1 ? from_real(g, x) : x;
    for (int64_t count = length, radix; (radix = radix_for(count)) != 0; count /= radix) {
        x = build_reshape(g, x, INTS(-1, radix, count / radix, length / count, 2));
        x = build_transpose(g, x, INTS(0, 2, 1, 3, 4));
        butterfly made = radix == 2   ? butterfly_of_two(g, x)
                         : radix == 4 ? butterfly_of_four(g, x)
                                      : odd_butterfly(g, x, dtype, radix);
        made.others = build_complex_product(g, made.others, roots(g, dtype, count / radix, radix - 1, count));
        x = build_concat(g, (const miai_node *[]){made.first, made.others}, 2, TERMS);
    }
    return build_reshape(g, x, INTS(-1, length, 2));
}

const miai_node *stockham_join_halves(graph *g, const miai_node *mixed, int64_t bins) {
    if (!mixed) {
        return NULL;
    }
    int64_t half = mixed->shape[1];
    const miai_node *turns = build_reshape(g, roots(g, mixed->dtype, half, 1, 2 * half), INTS(1, half, 2));
    turns = build_slice(g, turns, 1, 1, half, 1);
    const miai_node *inner = build_slice(g, mixed, 1, 1, half, 1);
    const miai_node *mirrored = build_conjugate(g, reversed(g, inner, 1));
    const miai_node *odd = build_complex_product(g, times_minus_i(g, subtract(g, inner, mirrored)), turns);
    butterfly ends = butterfly_of_two(g, build_slice(g, mixed, 1, 0, 1, 1)); /* of the real and the imaginary part */
    const miai_node *parts[4];
    parts[0] = from_real(g, ends.first);
    parts[1] = build_with_scalar(g, MIAI_OP_MUL, add(g, add(g, inner, mirrored), odd), 0.5);
    parts[2] = from_real(g, ends.others);
    parts[3] = build_conjugate(g, reversed(g, parts[1], 1));
    return build_concat(g, parts, bins > half + 1 ? 4 : 3, 1);
}
