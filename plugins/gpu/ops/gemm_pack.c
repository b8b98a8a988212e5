/* A product's constant right side in the kernel's layout: as floats, or as float16 with a scale for each column. */
#include "gpu/ops/gemm.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A column's weights end just below 2 to this power: the top of float16, unless a product must fit there too. */
#define TOP_EXPONENT 15
#define TOP_EXPONENT_OF_HALF_PRODUCTS 0

typedef struct packing {
    const product *work;
    size_t matrices;
    size_t matrix_size;
    const miai_node *weights;
    right_element_fn element;
    int top_exponent;
    float *scratch; /* for one matrix, zeroed */
} packing;

static void fill_matrix(const packing *job, size_t matrix, float *row) {
    const product *work = job->work;
    for (size_t term = 0; term < work->taps * work->channels; term++, row += work->right_row) {
        for (size_t column = 0; column < work->columns; column++) {
            row[column] = job->element(job->weights, work, matrix, term, column);
        }
    }
}

static void pack_floats(void *packed, const void *user) {
    const packing *job = user;
    for (size_t matrix = 0; matrix < job->matrices; matrix++) {
        fill_matrix(job, matrix, (float *)packed + matrix * job->matrix_size);
    }
}

/* Powers of two, so that scaling rounds nothing, and normal numbers, which no device flushes. */
static void find_scales(const packing *job, float *scales) {
    size_t columns = job->work->right_row;
    for (const float *row = job->scratch; row < job->scratch + job->matrix_size; row += columns) {
        for (size_t column = 0; column < columns; column++) {
            float size = fabsf(row[column]);
            scales[column] = size > scales[column] && isfinite(size) ? size : scales[column];
        }
    }
    for (size_t column = 0; column < columns; column++) {
        int exponent = 0;
        (void)frexpf(scales[column], &exponent);
        scales[column] = fminf(fmaxf(ldexpf(1, exponent - job->top_exponent), FLT_MIN), 0x1p127F);
    }
}

/* The scales follow the last matrix. */
static void pack_halves(void *packed, const void *user) {
    const packing *job = user;
    size_t columns = job->work->right_row;
    uint16_t *next = packed;
    float *scales = (float *)packed + job->matrices * job->matrix_size / 2;
    for (size_t matrix = 0; matrix < job->matrices; matrix++, scales += columns) {
        fill_matrix(job, matrix, job->scratch);
        find_scales(job, scales);
        for (const float *row = job->scratch; row < job->scratch + job->matrix_size; row += columns) {
            for (size_t column = 0; column < columns; column++) {
                *next++ = miai_f32_to_f16(row[column] / scales[column]);
            }
        }
    }
}

void gpu_product_pack(gpu_builder *b, product *work, size_t matrices, const miai_node *weights,
                      right_element_fn element, const char *layout) {
    work->right_row = round_up(work->columns, PRODUCT_COLUMN_MULTIPLE);
    packing job = {work, matrices, work->taps * work->channels * work->right_row, weights, element, 0, NULL};
    size_t count = matrices * job.matrix_size;
    work->right_matrix = matrices > 1 ? job.matrix_size : 0;
    uint64_t key = gpu_hash(layout, strlen(layout), gpu_hash(&matrices, sizeof matrices, weights->content_id));
    if (!b->halved[weights->index]) {
        work->right = gpu_weights(b, key, false, count, pack_floats, &job);
        return;
    }
    work->has_half_products = work->left.halved && b->device->limits.has_half_arithmetic;
    job.top_exponent = work->has_half_products ? TOP_EXPONENT_OF_HALF_PRODUCTS : TOP_EXPONENT;
    job.scratch = calloc(job.matrix_size + 1, sizeof *job.scratch);
    if (!job.scratch) {
        gpu_fail(b, MIAI_ERROR_MEMORY, "out of memory");
    }
    key = gpu_hash(&job.top_exponent, sizeof job.top_exponent, key);
    work->right = gpu_weights(b, key, true, count + 2 * matrices * work->right_row, pack_halves, &job);
    work->scales = (gpu_view){.storage = work->right.storage, .dtype = MIAI_F32, .offset = (int64_t)count / 2};
    free(job.scratch);
}
