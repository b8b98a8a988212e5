/*
 * Dft as MatMuls, in time that grows like n log n. A short transform is one MatMul. A longer one is split into two
 * shorter ones (Cooley and Tukey), or becomes a convolution if its length is prime (Bluestein). Signals are
 * [count, length, 1 or 2].
 */
#include "core/passes/lower/rules.h"
#include "plugins/common/math64.h"

#include <math.h>

#define LONGEST_DIRECT 512

/* A constant that is being filled in. `values` is NULL after a failure. */
typedef struct table {
    blob *values;
    miai_dtype dtype;
    int64_t shape[2];
} table;

static table new_table(graph *g, miai_dtype dtype, int64_t rows, int64_t columns) {
    size_t bytes = 0;
    table made = {NULL, dtype, {rows, columns}};
    if (graph_status(g, NULL) == MIAI_OK && shape_check(dtype, 2, made.shape, &bytes, &g->error) == MIAI_OK) {
        made.values = blob_new(bytes);
    }
    return made;
}

static void put_pair(const table *into, int64_t pair, double first, double second) {
    element_set(into->values->data, into->dtype, 2 * (size_t)pair, first);
    element_set(into->values->data, into->dtype, 2 * (size_t)pair + 1, second);
}

static const miai_node *finish_table(graph *g, const table *filled) {
    const miai_node *constant = graph_constant_in(g, filled->dtype, 2, filled->shape, filled->values, 0);
    blob_release(filled->values);
    return constant;
}

/* `window` is [length, 1], or NULL. It scales the matrix, so that no windowed sample is rounded before it is summed. */
static const miai_node *transform_directly(graph *g, const miai_node *x, const miai_node *window, int64_t bins) {
    int64_t length = x->shape[1];
    int64_t parts = x->shape[2];
    math64_phasor roots[LONGEST_DIRECT] = {0};
    for (int64_t i = 0; i < length; i++) {
        roots[i] = math64_root_of_unity(i, length);
    }
    table matrix = new_table(g, x->dtype, length * parts, 2 * bins);
    for (int64_t row = 0; matrix.values && row < length * parts; row++) {
        for (int64_t bin = 0; bin < bins; bin++) {
            math64_phasor root = roots[row / parts * bin % length];
            put_pair(&matrix, row * bins + bin, row % parts ? -root.im : root.re, row % parts ? root.re : root.im);
        }
    }
    const miai_node *factors = finish_table(g, &matrix);
    if (window) {
        factors = build_binary(g, MIAI_OP_MUL, build_reshape(g, factors, INTS(length, -1)), window);
        factors = build_reshape(g, factors, INTS(length * parts, -1));
    }
    const miai_node *rows = build_reshape(g, x, INTS(-1, length * parts));
    return build_reshape(g, build_binary(g, MIAI_OP_MATMUL, rows, factors), INTS(-1, bins, 2));
}

static const miai_node *conjugated(graph *g, const miai_node *x) {
    return x ? build_binary(g, MIAI_OP_MUL, x, build_cast(g, build_ints(g, INTS(1, -1)), x->dtype)) : NULL;
}

/* `factors` is [length, 2], or [1, length, 2]. */
static const miai_node *multiply(graph *g, const miai_node *x, const miai_node *factors) {
    const miai_node *product = build_binary(g, MIAI_OP_MUL, build_slice(g, x, -1, 0, 1, 1), factors);
    if (!product || x->shape[2] == 1) {
        return product;
    }
    const miai_node *turned = build_slice(g, conjugated(g, factors), -1, 1, INT64_MIN, -1);
    return build_binary(g, MIAI_OP_ADD, product, build_binary(g, MIAI_OP_MUL, build_slice(g, x, -1, 1, 2, 1), turned));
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
    table twiddles = new_table(g, x->dtype, length, 2);
    for (int64_t i = 0; twiddles.values && i < length; i++) {
        math64_phasor root = math64_root_of_unity(i / rows * (i % rows), length);
        put_pair(&twiddles, i, root.re, root.im);
    }
    x = build_reshape(g, transform(g, by_columns(g, x, rows, columns, rows), rows), INTS(-1, length, 2));
    x = multiply(g, x, finish_table(g, &twiddles));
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
    table chirps = new_table(g, x->dtype, length, 2);
    for (int64_t i = 0; chirps.values && i < length; i++) {
        math64_phasor chirp = math64_root_of_unity(i * i, 2 * length);
        put_pair(&chirps, i, chirp.re, chirp.im);
    }
    const miai_node *chirp = build_reshape(g, finish_table(g, &chirps), INTS(1, length, 2));
    const miai_node *taps[] = {chirp, zeros(g, x->dtype, 1, padded - 2 * length + 1),
                               build_slice(g, chirp, 1, -1, 0, -1)};
    const miai_node *filter = build_unary(g, MIAI_OP_DFT, conjugated(g, build_concat(g, taps, 3, 1)));
    const miai_node *parts[] = {multiply(g, x, chirp), zeros(g, x->dtype, x->shape[0], padded - length)};
    x = transform(g, build_concat(g, parts, 2, 1), padded);
    x = multiply(g, x, build_with_scalar(g, MIAI_OP_MUL, filter, 1 / (double)padded));
    return multiply(g, conjugated(g, transform(g, conjugated(g, x), length)), chirp);
}

/* Gives the first `bins` of each spectrum. */
static const miai_node *transform(graph *g, const miai_node *x, int64_t bins) {
    if (!x || x->shape[1] <= LONGEST_DIRECT) {
        return x ? transform_directly(g, x, NULL, bins) : NULL;
    }
    int64_t factor = (int64_t)sqrt((double)x->shape[1]);
    while (x->shape[1] % factor != 0) {
        factor--;
    }
    return build_slice(g, factor > 1 ? transform_in_two(g, x, factor) : transform_by_convolution(g, x), 1, 0, bins, 1);
}

const miai_node *lower_dft(graph *g, const miai_node *node, const miai_node *const *inputs) {
    const int64_t *sizes = node->inputs[0]->shape + node->rank - 2;
    const miai_node *signals = build_reshape(g, inputs[0], INTS(-1, sizes[0], sizes[1]));
    const miai_node *window = node->input_count > 1 ? build_reshape(g, inputs[1], INTS(-1, 1)) : NULL;
    int64_t bins = node->shape[node->rank - 2];
    const miai_node *spectra =
        signals && sizes[0] <= LONGEST_DIRECT
            ? transform_directly(g, signals, window, bins)
            : transform(g, window ? build_binary(g, MIAI_OP_MUL, signals, window) : signals, bins);
    return build_reshape_exact(g, spectra, node->rank, node->shape);
}
