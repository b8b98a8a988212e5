/*
 * MatMul and Conv. Both give a stack of matrices in which each element is a sum of products. One task computes one
 * tile of one matrix, taking the terms in order, so that an operand is converted to double once for many sums.
 */
#include "cpu/reference/kernels.h"

#define TILE_ROWS 32
#define TILE_COLUMNS 64

typedef struct tile {
    int64_t matrix;
    int64_t row;
    int64_t column;
    size_t rows;
    size_t columns;
    double sums[TILE_ROWS][TILE_COLUMNS];
} tile;

typedef struct product product;
struct product {
    const reference_job *job;
    size_t rows; /* of each matrix of the result */
    size_t columns;
    void (*sum_tile)(const product *p, tile *t);
};

static size_t tiles_in(size_t size, size_t tile_size) {
    return (size + tile_size - 1) / tile_size;
}

static void compute_tile(void *user, size_t task, size_t worker) {
    (void)worker;
    const product *p = user;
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
        plain_store_reals(p->job->output, p->job->node->dtype, first, t.sums[i], t.columns);
    }
}

static bool compute_product(const product *p) {
    size_t matrices = miai_node_count(p->job->node) / (p->rows * p->columns);
    size_t tiles = tiles_in(p->rows, TILE_ROWS) * tiles_in(p->columns, TILE_COLUMNS);
    reference_for(p->job, matrices * tiles, compute_tile, p);
    return true;
}

/* Adds one term to each sum: its row's factor, from a column of `left`, times its column's value. */
static void add_term(tile *t, plain_source left, int64_t first, int64_t step, const double *values) {
    double factors[TILE_ROWS];
    plain_load_reals(factors, left, first, step, t->rows);
    for (size_t i = 0; i < t->rows; i++) {
        reference_add_scaled(t->sums[i], factors[i], values, t->columns);
    }
}

/* ---- MatMul ---- */

static int stack_rank(const miai_node *operand) {
    return operand->rank > 2 ? operand->rank - 2 : 0;
}

/* Which of an operand's matrices goes into this one of the result, by broadcasting. */
static int64_t operand_matrix(const miai_node *node, size_t position, int64_t matrix) {
    const miai_node *operand = node->inputs[position];
    int other_rank = stack_rank(node->inputs[1 - position]);
    int rank = stack_rank(operand) > other_rank ? stack_rank(operand) : other_rank;
    plain_strides strides = plain_strides_of(stack_rank(operand), operand->shape, rank);
    int64_t index = 0;
    for (int axis = rank - 1; axis >= 0; axis--) {
        index += matrix % node->shape[axis] * strides.along[axis];
        matrix /= node->shape[axis];
    }
    return index;
}

static void sum_matmul_tile(const product *p, tile *t) {
    const miai_node *node = p->job->node;
    int64_t depth = node->inputs[0]->shape[node->inputs[0]->rank - 1];
    int64_t columns = (int64_t)p->columns;
    int64_t left = (operand_matrix(node, 0, t->matrix) * (int64_t)p->rows + t->row) * depth;
    int64_t right = operand_matrix(node, 1, t->matrix) * depth * columns + t->column;
    for (int64_t k = 0; k < depth; k++) {
        double values[TILE_COLUMNS];
        plain_load_reals(values, reference_input(p->job, 1), right + k * columns, 1, t->columns);
        add_term(t, reference_input(p->job, 0), left + k, depth, values);
    }
}

/* A vector is one row on the left, and one column on the right. */
bool reference_matmul(const reference_job *job) {
    const miai_node *left = job->node->inputs[0];
    const miai_node *right = job->node->inputs[1];
    size_t rows = left->rank > 1 ? (size_t)left->shape[left->rank - 2] : 1;
    size_t columns = right->rank > 1 ? (size_t)right->shape[right->rank - 1] : 1;
    return compute_product(&(product){job, rows, columns, sum_matmul_tile});
}

/* ---- Conv: a matrix for each image and group, with a row for each filter and a column for each place ---- */

/* What one tap of the kernel meets in one plane of the input, at each of the tile's places. Padding is zeros. */
static void load_tap(double *values, const reference_job *job, const tile *t, int64_t plane, int64_t tap) {
    const miai_attrs *attrs = job->node->attrs;
    plain_source image = reference_input(job, 0);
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
        values[i] = inside ? plain_real_at(image, (plane * height + y) * width + x) : 0;
        if (++out_x == job->node->shape[3]) {
            out_x = 0;
            out_y++;
        }
    }
}

static void sum_conv_tile(const product *p, tile *t) {
    const miai_node *node = p->job->node;
    int64_t channels = node->inputs[1]->shape[1]; /* of one group */
    int64_t taps = node->attrs->kernel_shape.items[0] * node->attrs->kernel_shape.items[1];
    int64_t depth = channels * taps;
    int64_t filter = t->matrix % node->attrs->group * (int64_t)p->rows + t->row;
    double values[TILE_COLUMNS];
    for (int64_t k = 0; k < depth; k++) {
        load_tap(values, p->job, t, t->matrix * channels + k / taps, k % taps);
        add_term(t, reference_input(p->job, 1), filter * depth + k, depth, values);
    }
    if (node->input_count > 2) { /* the bias is one more term, on an input of ones */
        for (size_t i = 0; i < t->columns; i++) {
            values[i] = 1;
        }
        add_term(t, reference_input(p->job, 2), filter, 1, values);
    }
}

bool reference_conv(const reference_job *job) {
    size_t filters = (size_t)(job->node->shape[1] / job->node->attrs->group);
    return compute_product(&(product){job, filters, plain_span(job->node, 2, 4), sum_conv_tile});
}
