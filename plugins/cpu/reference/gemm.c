/*
 * MatMul and Conv, both as a batch of GEMMs. One task computes one tile of one result matrix, so that each operand is
 * converted to double once for many sums. Every sum runs in order of K.
 *
 * MatMulInteger and ConvInteger are the same with zero points. Their sums stay below 2^47, so they are exact too.
 */
#include "cpu/reference/compressed.h"
#include "cpu/reference/defined/products.h"
#include "cpu/reference/kernels.h"
#include "cpu/reference/stacks.h"

#define TILE_ROWS 64
#define TILE_COLUMNS 64
#define TILE_TERMS 16

typedef struct tile {
    int64_t matrix;
    int64_t row;
    int64_t column;
    int64_t origin; /* start of the tile's right operand: an element for MatMul, a plane for Conv */
    size_t rows;
    size_t columns;
    double row_zeros[TILE_ROWS];
    double column_zeros[TILE_COLUMNS];
    double sums[TILE_ROWS][TILE_COLUMNS];
} tile;

typedef struct gemm gemm;
struct gemm {
    const reference_job *job;
    size_t rows; /* of each matrix of the result */
    size_t columns;
    void (*sum_tile)(const gemm *p, tile *t);
};

void reference_add_gemv(double *restrict sums, const double *factors, const double *values, size_t terms,
                        size_t count) {
    /* Each pass adds four terms, because loading and storing a sum costs more than the addition. */
    for (; terms >= 4; terms -= 4, factors += 4, values += 4 * count) {
        for (size_t i = 0; i < count; i++) {
            sums[i] = sums[i] + factors[0] * values[i] + factors[1] * values[count + i] +
                      factors[2] * values[2 * count + i] + factors[3] * values[3 * count + i];
        }
    }
    for (; terms > 0; terms--, factors++, values += count) {
        for (size_t i = 0; i < count; i++) {
            sums[i] += factors[0] * values[i];
        }
    }
}

static bool is_defined(const reference_job *job) {
    return job->reproducible && job->node->dtype == MIAI_F32;
}

static bool has_zero_points(const gemm *p) {
    return p->job->node->dtype == MIAI_I32;
}

static double number_at(scalar_source source, int64_t index) {
    return miai_dtype_is_integer(source.dtype) ? (double)(int64_t)scalar_integer_at(source, index)
                                               : scalar_real_at(source, index);
}

static void load_numbers(double *values, scalar_source source, int64_t first, size_t count) {
    if (!miai_dtype_is_integer(source.dtype)) {
        scalar_load_reals(values, source, first, 1, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        values[i] = number_at(source, first + (int64_t)i);
    }
}

static void store_sums(const gemm *p, size_t first, const double *sums, size_t count) {
    if (!has_zero_points(p)) {
        scalar_store_reals(p->job->output, p->job->node->dtype, first, sums, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        ((uint32_t *)p->job->output)[first + i] = (uint32_t)(int64_t)sums[i];
    }
}

/* Reads the zero points of rows or columns from `first` on. The input has `size` of them at `start`; one serves all. */
static void load_zeros(double *zeros, scalar_source source, int64_t start, int64_t size, int64_t first, size_t count) {
    for (size_t i = 0; i < count; i++) {
        zeros[i] = number_at(source, start + (size > 1 ? first + (int64_t)i : 0));
    }
}

static size_t tiles_in(size_t size, size_t tile_size) {
    return (size + tile_size - 1) / tile_size;
}

static void compute_tile(void *user, size_t task, size_t worker) {
    (void)worker;
    const gemm *p = user;
    size_t across = tiles_in(p->columns, TILE_COLUMNS);
    size_t down = tiles_in(p->rows, TILE_ROWS);
    size_t column = task % across * TILE_COLUMNS;
    size_t row = task / across % down * TILE_ROWS;
    size_t matrix = task / across / down;
    tile t = {.matrix = (int64_t)matrix, .row = (int64_t)row, .column = (int64_t)column};
    t.rows = p->rows - row < TILE_ROWS ? p->rows - row : TILE_ROWS;
    t.columns = p->columns - column < TILE_COLUMNS ? p->columns - column : TILE_COLUMNS;
    p->sum_tile(p, &t);
    for (size_t i = 0; i < t.rows; i++) {
        size_t first = (matrix * p->rows + row + i) * p->columns + column;
        store_sums(p, first, t.sums[i], t.columns);
    }
}

static bool compute_gemm(const gemm *p) {
    size_t matrices = miai_node_count(p->job->node) / (p->rows * p->columns);
    size_t tiles = tiles_in(p->rows, TILE_ROWS) * tiles_in(p->columns, TILE_COLUMNS);
    reference_for(p->job, matrices * tiles, compute_tile, p);
    return true;
}

/* Puts the tile's part of row `term` of the right-hand matrix in `values`. */
typedef void (*load_row_fn)(double *values, const gemm *p, const tile *t, int64_t term);

/* Adds left * right to the tile. The tile's rows of `left` start at element `first`, and each has `k_size` elements. */
static void add_gemm(const gemm *p, tile *t, scalar_source left, int64_t first, int64_t k_size, load_row_fn load_row) {
    double factors[TILE_TERMS];
    double values[TILE_TERMS * TILE_COLUMNS];
    for (int64_t done = 0; done < k_size; done += TILE_TERMS) {
        size_t terms = k_size - done < TILE_TERMS ? (size_t)(k_size - done) : TILE_TERMS;
        for (size_t k = 0; k < terms; k++) {
            load_row(values + k * t->columns, p, t, done + (int64_t)k);
            for (size_t i = 0; has_zero_points(p) && i < t->columns; i++) {
                values[k * t->columns + i] -= t->column_zeros[i];
            }
        }
        for (size_t i = 0; i < t->rows; i++) {
            load_numbers(factors, left, first + (int64_t)i * k_size + done, terms);
            for (size_t k = 0; has_zero_points(p) && k < terms; k++) {
                factors[k] -= t->row_zeros[i];
            }
            reference_add_gemv(t->sums[i], factors, values, terms, t->columns);
        }
    }
}

/* ---- MatMul ---- */

static void load_matrix_row(double *values, const gemm *p, const tile *t, int64_t term) {
    load_numbers(values, reference_input(p->job, 1), t->origin + term * (int64_t)p->columns, t->columns);
}

static void load_matrix_zeros(double *zeros, const gemm *p, size_t position, int64_t matrix, int64_t first,
                              size_t count) {
    const miai_node *input = p->job->node->inputs[position];
    int64_t size = (int64_t)scalar_span(input, stack_rank(input), input->rank);
    int64_t start = operand_matrix(p->job->node, position, matrix) * size;
    load_zeros(zeros, reference_input(p->job, position), start, size, first, count);
}

static void sum_matmul_tile(const gemm *p, tile *t) {
    const miai_node *node = p->job->node;
    int64_t k_size = node->inputs[0]->shape[node->inputs[0]->rank - 1];
    int64_t row = operand_matrix(node, 0, t->matrix) * (int64_t)p->rows + t->row;
    t->origin = operand_matrix(node, 1, t->matrix) * k_size * (int64_t)p->columns + t->column;
    if (has_zero_points(p)) {
        load_matrix_zeros(t->row_zeros, p, 2, t->matrix, t->row, t->rows);
        load_matrix_zeros(t->column_zeros, p, 3, t->matrix, t->column, t->columns);
    }
    add_gemm(p, t, reference_input(p->job, 0), row * k_size, k_size, load_matrix_row);
}

/* A vector is one row on the left, and one column on the right. */
bool reference_matmul(const reference_job *job) {
    if (is_defined(job)) {
        return defined_matmul(job);
    }
    const miai_node *left = job->node->inputs[0];
    const miai_node *right = job->node->inputs[1];
    size_t rows = left->rank > 1 ? (size_t)left->shape[left->rank - 2] : 1;
    size_t columns = right->rank > 1 ? (size_t)right->shape[right->rank - 1] : 1;
    return compute_gemm(&(gemm){job, rows, columns, sum_matmul_tile});
}

/* ---- MatMulCompressed ---- */

static void load_weights(double *values, const gemm *p, const tile *t, int64_t term) {
    for (size_t i = 0; i < t->columns; i++) {
        values[i] = reference_weight_at(p->job->node, p->job->inputs, term, t->column + (int64_t)i);
    }
}

static void sum_compressed_tile(const gemm *p, tile *t) {
    int64_t k_size = p->job->node->inputs[0]->shape[p->job->node->rank - 1];
    add_gemm(p, t, reference_input(p->job, 0), t->row * k_size, k_size, load_weights);
}

bool reference_matmul_compressed(const reference_job *job) {
    if (is_defined(job)) {
        return defined_matmul_compressed(job);
    }
    size_t columns = (size_t)job->node->shape[job->node->rank - 1];
    return compute_gemm(&(gemm){job, miai_node_count(job->node) / columns, columns, sum_compressed_tile});
}

/* ---- Conv: one GEMM for each image and group, with a row for each filter and a column for each output point ---- */

/* One row of im2col: the input under one filter tap of one channel, at each of the tile's points. Padding is the zero
 * point. */
static void load_tap(double *values, const gemm *p, const tile *t, int64_t term) {
    const reference_job *job = p->job;
    const miai_attrs *attrs = job->node->attrs;
    int64_t taps = attrs->kernel_shape.items[0] * attrs->kernel_shape.items[1];
    int64_t plane = t->origin + term / taps;
    int64_t tap = term % taps;
    scalar_source image = reference_input(job, 0);
    int64_t height = job->node->inputs[0]->shape[2];
    int64_t width = job->node->inputs[0]->shape[3];
    int64_t top = tap / attrs->kernel_shape.items[1] * attrs->dilations.items[0] - attrs->pads.items[0];
    int64_t left = tap % attrs->kernel_shape.items[1] * attrs->dilations.items[1] - attrs->pads.items[1];
    int64_t out_y = t->column / job->node->shape[3];
    int64_t out_x = t->column % job->node->shape[3];
    for (size_t i = 0; i < t->columns; i++) {
        int64_t y = top + out_y * attrs->strides.items[0];
        int64_t x = left + out_x * attrs->strides.items[1];
        bool inside = y >= 0 && y < height && x >= 0 && x < width;
        values[i] = inside ? number_at(image, (plane * height + y) * width + x) : t->column_zeros[i];
        if (++out_x == job->node->shape[3]) {
            out_x = 0;
            out_y++;
        }
    }
}

/* The bias is one more term, on an input of ones. */
static void load_ones(double *values, const gemm *p, const tile *t, int64_t term) {
    (void)p;
    (void)term;
    for (size_t i = 0; i < t->columns; i++) {
        values[i] = 1;
    }
}

static void sum_conv_tile(const gemm *p, tile *t) {
    const miai_node *node = p->job->node;
    int64_t k_size = (int64_t)scalar_span(node->inputs[1], 1, 4);
    int64_t filter = t->matrix % node->attrs->group * (int64_t)p->rows + t->row;
    t->origin = t->matrix * node->inputs[1]->shape[1];
    if (has_zero_points(p)) {
        load_zeros(t->row_zeros, reference_input(p->job, 3), 0, (int64_t)miai_node_count(node->inputs[3]), filter,
                   t->rows);
        load_zeros(t->column_zeros, reference_input(p->job, 2), 0, 1, 0, t->columns);
    }
    add_gemm(p, t, reference_input(p->job, 1), filter * k_size, k_size, load_tap);
    if (node->input_count == 3) {
        add_gemm(p, t, reference_input(p->job, 2), filter, 1, load_ones);
    }
}

bool reference_conv(const reference_job *job) {
    if (is_defined(job)) {
        return defined_conv(job);
    }
    size_t filters = (size_t)(job->node->shape[1] / job->node->attrs->group);
    return compute_gemm(&(gemm){job, filters, scalar_span(job->node, 2, 4), sum_conv_tile});
}
