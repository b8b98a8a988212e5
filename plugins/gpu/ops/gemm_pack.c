/* Packs a GEMM's constant right-hand side: as float32, or as float16 with a scale for each column. */
#include "gpu/ops/gemm.h"

#include "gpu/half/precision.h"
#include "gpu/half/weight_range.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Each column is scaled so that its largest weight is just below 2 to this power, at the top of float16's range. */
#define TOP_EXPONENT 15

typedef struct packing {
    const gpu_gemm *gemm;
    size_t matrices;
    size_t matrix_size;
    const miai_node *weights;
    rhs_element_fn element;
    float *scratch; /* for one matrix, zeroed */
} packing;

static void fill_matrix(const packing *job, size_t matrix, float *row) {
    const gpu_gemm *gemm = job->gemm;
    for (size_t k = 0; k < gemm->taps * gemm->channels; k++, row += gemm->rhs_row_stride) {
        for (size_t column = 0; column < gemm->columns; column++) {
            row[column] = job->element(job->weights, gemm, matrix, k, column);
        }
    }
}

static void pack_floats(void *packed, const void *user) {
    const packing *job = user;
    for (size_t matrix = 0; matrix < job->matrices; matrix++) {
        fill_matrix(job, matrix, (float *)packed + matrix * job->matrix_size);
    }
}

/* Scales are powers of two, so that scaling is exact, and normal numbers, so that no device flushes them to 0. */
static void find_scales(const packing *job, float *scales) {
    size_t columns = job->gemm->rhs_row_stride;
    for (const float *row = job->scratch; row < job->scratch + job->matrix_size; row += columns) {
        for (size_t column = 0; column < columns; column++) {
            float size = fabsf(row[column]);
            scales[column] = size > scales[column] && isfinite(size) ? size : scales[column];
        }
    }
    for (size_t column = 0; column < columns; column++) {
        int exponent = 0;
        (void)frexpf(scales[column], &exponent);
        scales[column] = fminf(fmaxf(ldexpf(1, exponent - TOP_EXPONENT), FLT_MIN), 0x1p127F);
    }
}

/* A weight never becomes 0, as sums of 0 would look right to the notes (half/notes.h). */
static uint16_t nonzero_half(float weight, float scale) {
    uint16_t half = miai_f32_to_f16(weight / scale);
    return weight != 0 && (half & 0x7fffU) == 0 ? (uint16_t)(half | 1U) : half;
}

/* The scales follow the last matrix. */
static void pack_halves(void *packed, const void *user) {
    const packing *job = user;
    size_t columns = job->gemm->rhs_row_stride;
    uint16_t *next = packed;
    float *scales = (float *)packed + job->matrices * job->matrix_size / 2;
    for (size_t matrix = 0; matrix < job->matrices; matrix++, scales += columns) {
        fill_matrix(job, matrix, job->scratch);
        find_scales(job, scales);
        for (const float *row = job->scratch; row < job->scratch + job->matrix_size; row += columns) {
            for (size_t column = 0; column < columns; column++) {
                *next++ = nonzero_half(row[column], scales[column]);
            }
        }
    }
}

/* A weight that loses its digits matters only if it meets an input that is too large for float16. */
static bool packs_halves(gpu_builder *b, const gpu_gemm *gemm) {
    const miai_node *node = gpu_step_node(b);
    bool meets_halves = gemm->lhs.is_f16 || b->is_f16[gpu_owner_of(node->inputs[0])->index];
    return gpu_takes_half(b, node, 1) && (meets_halves || !gpu_weight_range(b, node).loses_digits);
}

void gpu_gemm_pack_rhs(gpu_builder *b, gpu_gemm *gemm, size_t matrices, const miai_node *weights,
                       rhs_element_fn element, const char *layout) {
    gemm->rhs_row_stride = round_up(gemm->columns, GEMM_COLUMN_MULTIPLE);
    packing job = {gemm, matrices, gemm->taps * gemm->channels * gemm->rhs_row_stride, weights, element, NULL};
    size_t count = matrices * job.matrix_size;
    gemm->rhs_batch_stride = matrices > 1 ? job.matrix_size : 0;
    uint64_t key = gpu_hash(layout, strlen(layout), gpu_hash(&matrices, sizeof matrices, weights->content_id));
    if (!packs_halves(b, gemm)) {
        gemm->rhs = gpu_weights(b, key, false, count, pack_floats, &job);
        return;
    }
    b->is_f16[weights->index] = true;
    job.scratch = calloc(job.matrix_size + 1, sizeof *job.scratch);
    if (!job.scratch) {
        gpu_fail(b, MIAI_ERROR_MEMORY, "out of memory");
    }
    gemm->rhs = gpu_weights(b, key, true, count + 2 * matrices * gemm->rhs_row_stride, pack_halves, &job);
    gemm->scales = (gpu_view){.storage = gemm->rhs.storage, .dtype = MIAI_F32, .offset = (int64_t)count / 2};
    free(job.scratch);
}
