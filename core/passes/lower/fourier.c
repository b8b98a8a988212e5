/*
 * Dft as MatMuls, in time that grows like n log n. A short transform is one MatMul. A longer one is split into two
 * shorter ones (Cooley and Tukey), or becomes a convolution if its length is prime (Bluestein). Signals are
 * [count, length, 1 or 2]. In the reproducible mode, all but the shortest take the passes of stockham.c instead.
 */
#include "core/passes/lower/phasors.h"
#include "core/passes/lower/rules.h"
#include "core/passes/lower/stockham.h"
#include "plugins/common/math64.h"

#include <math.h>

#define LONGEST_DIRECT 512
#define LONGEST_REPRODUCIBLE_DIRECT 32

/* `window` is [length, 1], or NULL. It scales the matrix, so that no windowed sample is rounded before it is summed. */
static const miai_node *transform_directly(graph *g, const miai_node *x, const miai_node *window, int64_t bins) {
    int64_t length = x->shape[1];
    int64_t parts = x->shape[2];
    math64_phasor roots[LONGEST_DIRECT] = {0};
    for (int64_t i = 0; i < length; i++) {
        roots[i] = math64_root_of_unity(i, length);
    }
    phasor_table matrix = phasor_table_new(g, x->dtype, length * parts, 2 * bins);
    for (int64_t row = 0; matrix.values && row < length * parts; row++) {
        for (int64_t bin = 0; bin < bins; bin++) {
            math64_phasor root = roots[row / parts * bin % length];
            phasor_table_put(&matrix, row * bins + bin, row % parts ? -root.im : root.re,
                             row % parts ? root.re : root.im);
        }
    }
    const miai_node *factors = phasor_table_finish(g, &matrix);
    if (window) {
        factors = build_binary(g, MIAI_OP_MUL, build_reshape(g, factors, INTS(length, -1)), window);
        factors = build_reshape(g, factors, INTS(length * parts, -1));
    }
    const miai_node *rows = build_reshape(g, x, INTS(-1, length * parts));
    return build_reshape(g, build_binary(g, MIAI_OP_MATMUL, rows, factors), INTS(-1, bins, 2));
}

static const miai_node *transform(graph *g, const miai_node *x, int64_t bins);

/* Reads each signal as a matrix, and makes a signal of `length` from each run of its columns. */
static const miai_node *by_columns(graph *g, const miai_node *x, int64_t rows, int64_t columns, int64_t length) {
    if (!x) {
        return NULL;
    }
    const miai_node *matrices = build_reshape(g, x, INTS(-1, rows, columns, x->shape[2]));
    return build_reshape(g, build_transpose(g, matrices, INTS(0, 2, 1, 3)), INTS(-1, length, x->shape[2]));
}

static const miai_node *transform_in_two(graph *g, const miai_node *x, int64_t rows) {
    int64_t length = x->shape[1];
    int64_t columns = length / rows;
    phasor_table twiddles = phasor_table_new(g, x->dtype, length, 2);
    for (int64_t i = 0; twiddles.values && i < length; i++) {
        math64_phasor root = math64_root_of_unity(i / rows * (i % rows), length);
        phasor_table_put(&twiddles, i, root.re, root.im);
    }
    x = build_reshape(g, transform(g, by_columns(g, x, rows, columns, rows), rows), INTS(-1, length, 2));
    x = build_complex_product(g, x, phasor_table_finish(g, &twiddles));
    x = transform(g, by_columns(g, x, columns, rows, columns), columns);
    return by_columns(g, x, rows, columns, length);
}

static const miai_node *zeros(graph *g, miai_dtype dtype, int64_t count, int64_t length) {
    return build_expand(g, build_scalar(g, dtype, 0), INTS(count, length, 2));
}

/* The filter's own Dft has a constant input, so it is folded. */
static const miai_node *transform_by_convolution(graph *g, const miai_node *x) {
    int64_t length = x->shape[1];
    int64_t padded = 1;
    while (padded < 2 * length - 1) {
        padded *= 2;
    }
    phasor_table chirps = phasor_table_new(g, x->dtype, length, 2);
    for (int64_t i = 0; chirps.values && i < length; i++) {
        math64_phasor chirp = math64_root_of_unity(i * i, 2 * length);
        phasor_table_put(&chirps, i, chirp.re, chirp.im);
    }
    const miai_node *chirp = build_reshape(g, phasor_table_finish(g, &chirps), INTS(1, length, 2));
    const miai_node *taps[] = {chirp, zeros(g, x->dtype, 1, padded - 2 * length + 1),
                               build_slice(g, chirp, 1, -1, 0, -1)};
    const miai_node *filter = build_unary(g, MIAI_OP_DFT, build_conjugate(g, build_concat(g, taps, 3, 1)));
    const miai_node *parts[] = {build_complex_product(g, x, chirp), zeros(g, x->dtype, x->shape[0], padded - length)};
    x = transform(g, build_concat(g, parts, 2, 1), padded);
    x = build_complex_product(g, x, build_with_scalar(g, MIAI_OP_MUL, filter, 1 / (double)padded));
    return build_complex_product(g, build_conjugate(g, transform(g, build_conjugate(g, x), length)), chirp);
}

/* Gives the first `bins` of each spectrum. */
static const miai_node *transform(graph *g, const miai_node *x, int64_t bins) {
    if (x && g->reproducible) {
        x = stockham_takes(x->shape[1]) ? stockham_transform(g, x) : transform_by_convolution(g, x);
        return build_slice(g, x, 1, 0, bins, 1);
    }
    if (!x || x->shape[1] <= LONGEST_DIRECT) {
        return x ? transform_directly(g, x, NULL, bins) : NULL;
    }
    int64_t factor = (int64_t)sqrt((double)x->shape[1]);
    while (x->shape[1] % factor != 0) {
        factor--;
    }
    return build_slice(g, factor > 1 ? transform_in_two(g, x, factor) : transform_by_convolution(g, x), 1, 0, bins, 1);
}

static const miai_node *transform_long(graph *g, const miai_node *x, const miai_node *window, int64_t bins) {
    x = window ? build_binary(g, MIAI_OP_MUL, x, window) : x;
    if (!x || !g->reproducible || x->shape[2] == 2 || x->shape[1] % 2 != 0) {
        return transform(g, x, bins);
    }
    int64_t half = x->shape[1] / 2;
    return stockham_join_halves(g, transform(g, build_reshape(g, x, INTS(-1, half, 2)), half), bins);
}

const miai_node *lower_dft(graph *g, const miai_node *node, const miai_node *const *inputs) {
    const int64_t *sizes = node->inputs[0]->shape + node->rank - 2;
    const miai_node *signals = build_reshape(g, inputs[0], INTS(-1, sizes[0], sizes[1]));
    const miai_node *window = node->input_count > 1 ? build_reshape(g, inputs[1], INTS(-1, 1)) : NULL;
    int64_t bins = node->shape[node->rank - 2];
    const miai_node *spectra = signals && sizes[0] <= (g->reproducible ? LONGEST_REPRODUCIBLE_DIRECT : LONGEST_DIRECT)
                                   ? transform_directly(g, signals, window, bins)
                                   : transform_long(g, signals, window, bins);
    return build_reshape_exact(g, spectra, node->rank, node->shape);
}
