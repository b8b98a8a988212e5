#include "cpu/reference/defined/products.h"

#include "common/sizes.h"
#include "cpu/reference/compressed.h"
#include "cpu/reference/defined/dot.h"
#include "cpu/reference/defined/winograd.h"
#include "cpu/reference/stacks.h"

#define TASK_ROWS 64
#define TASK_COLUMNS 64

/* A stack of matrix products. Where the right operand must be gathered, a task does that for its own columns. */
typedef struct products {
    const reference_job *job;
    size_t rows, terms, columns;
    const float *left;
    float *panels; /* for each worker: `terms` rows of `width` */
    size_t width;
} products;

static void multiply_rows(void *user, size_t task, size_t worker) {
    (void)worker;
    const products *p = user;
    const miai_node *node = p->job->node;
    size_t matrix = task / divide_up(p->rows, TASK_ROWS);
    size_t row = task % divide_up(p->rows, TASK_ROWS) * TASK_ROWS;
    size_t left = (size_t)operand_matrix(node, 0, (int64_t)matrix) * p->rows + row;
    size_t right = (size_t)operand_matrix(node, 1, (int64_t)matrix) * p->terms;
    defined_gemm(&(defined_product){p->left + left * p->terms, (const float *)p->job->inputs[1] + right * p->columns,
                                    (float *)p->job->output + (matrix * p->rows + row) * p->columns, p->terms,
                                    p->columns, p->columns, smaller(TASK_ROWS, p->rows - row), p->terms, p->columns});
}

bool defined_matmul(const reference_job *job) {
    const miai_node *left = job->node->inputs[0];
    const miai_node *right = job->node->inputs[1];
    products p = {.job = job, .terms = (size_t)left->shape[left->rank - 1], .left = job->inputs[0]};
    p.rows = left->rank > 1 ? (size_t)left->shape[left->rank - 2] : 1;
    p.columns = right->rank > 1 ? (size_t)right->shape[right->rank - 1] : 1;
    size_t matrices = miai_node_count(job->node) / (p.rows * p.columns);
    reference_for(job, matrices * divide_up(p.rows, TASK_ROWS), multiply_rows, &p);
    return true;
}

static bool multiply_panels(products *p, size_t matrices, miai_task_fn task) {
    p->width = smaller(TASK_COLUMNS, p->columns);
    p->panels = reference_scratch(p->job, p->terms * p->width);
    if (!p->panels) {
        return false;
    }
    reference_for(p->job, matrices * divide_up(p->columns, p->width), task, p);
    free(p->panels);
    return true;
}

static void multiply_expanded(void *user, size_t task, size_t worker) {
    const products *p = user;
    float *panel = p->panels + worker * p->terms * p->width;
    size_t first = task * p->width;
    size_t count = smaller(p->width, p->columns - first);
    for (size_t k = 0; k < p->terms; k++) {
        for (size_t i = 0; i < count; i++) {
            panel[k * count + i] = reference_weight_at(p->job->node, p->job->inputs, (int64_t)k, (int64_t)(first + i));
        }
    }
    defined_gemm(&(defined_product){p->left, panel, (float *)p->job->output + first, p->terms, count, p->columns,
                                    p->rows, p->terms, count});
}

bool defined_matmul_compressed(const reference_job *job) {
    const miai_node *node = job->node;
    products p = {.job = job, .columns = (size_t)node->shape[node->rank - 1], .left = job->inputs[0]};
    p.rows = miai_node_count(node) / p.columns;
    p.terms = (size_t)node->inputs[0]->shape[node->rank - 1];
    return multiply_panels(&p, 1, multiply_expanded);
}

/* ---- Conv: a product for each image and group, with a row for each filter and a column for each output point ---- */

/* Writes the window of one output point down a column of the panel, tap by tap and then channel by channel. */
static void gather_window(const miai_node *conv, const float *planes, int64_t point, float *column, size_t stride) {
    const miai_attrs *attrs = conv->attrs;
    const int64_t *image = conv->inputs[0]->shape;
    const int64_t *filter = conv->inputs[1]->shape;
    int64_t top = point / conv->shape[3] * attrs->strides.items[0] - attrs->pads.items[0];
    int64_t left = point % conv->shape[3] * attrs->strides.items[1] - attrs->pads.items[1];
    for (int64_t tap = 0; tap < filter[2] * filter[3]; tap++) {
        int64_t y = top + tap / filter[3] * attrs->dilations.items[0];
        int64_t x = left + tap % filter[3] * attrs->dilations.items[1];
        bool is_inside = y >= 0 && y < image[2] && x >= 0 && x < image[3];
        for (int64_t channel = 0; channel < filter[1]; channel++, column += stride) {
            *column = is_inside ? planes[(channel * image[2] + y) * image[3] + x] : 0;
        }
    }
}

static void multiply_windows(void *user, size_t task, size_t worker) {
    const products *p = user;
    const miai_node *conv = p->job->node;
    float *panel = p->panels + worker * p->terms * p->width;
    size_t matrix = task / divide_up(p->columns, p->width);
    size_t first = task % divide_up(p->columns, p->width) * p->width;
    size_t count = smaller(p->width, p->columns - first);
    size_t group_floats = (size_t)conv->inputs[1]->shape[1] * scalar_span(conv->inputs[0], 2, 4);
    for (size_t i = 0; i < count; i++) {
        gather_window(conv, (const float *)p->job->inputs[0] + matrix * group_floats, (int64_t)(first + i), panel + i,
                      count);
    }
    defined_gemm(&(defined_product){p->left + matrix % (size_t)conv->attrs->group * p->rows * p->terms, panel,
                                    (float *)p->job->output + matrix * p->rows * p->columns + first, p->terms, count,
                                    p->columns, p->rows, p->terms, count});
}

static bool convolve_directly(const reference_job *job) {
    const miai_node *conv = job->node;
    size_t channels = (size_t)conv->inputs[1]->shape[1];
    size_t taps = scalar_span(conv->inputs[1], 2, 4);
    size_t count = miai_node_count(conv->inputs[1]);
    float *filters = malloc((count + 1) * sizeof *filters);
    if (!filters) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        size_t within = i % (channels * taps);
        filters[i - within + within % taps * channels + within / taps] = ((const float *)job->inputs[1])[i];
    }
    products p = {.job = job, .terms = channels * taps, .columns = scalar_span(conv, 2, 4), .left = filters};
    p.rows = (size_t)(conv->shape[1] / conv->attrs->group);
    bool is_done = multiply_panels(&p, (size_t)(conv->shape[0] * conv->attrs->group), multiply_windows);
    free(filters);
    return is_done;
}

bool defined_conv(const reference_job *job) {
    const miai_node *conv = job->node;
    if (!(miai_winograd_tile(conv) ? defined_winograd(job) : convolve_directly(job))) {
        return false;
    }
    size_t points = scalar_span(conv, 2, 4);
    for (size_t plane = 0; conv->input_count > 2 && plane < scalar_span(conv, 0, 2); plane++) {
        float bias = ((const float *)job->inputs[2])[plane % (size_t)conv->shape[1]];
        for (size_t i = 0; i < points; i++) {
            ((float *)job->output)[plane * points + i] += bias;
        }
    }
    return true;
}
