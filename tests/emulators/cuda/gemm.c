/* The work that cublasLtMatmul puts in a stream. */
#include "driver.h"

#include <immintrin.h>
#include <string.h>

#define USER "cublasLtMatmul"

typedef struct queued_gemm {
    work base;
    library_gemm given;
    void *storage[3];
    void *workspace;
} queued_gemm;

static size_t index_in(const device_matrix *matrix, size_t batch, size_t row, size_t column) {
    return batch * matrix->batch_stride + column * matrix->column_stride + row;
}

static float value_at(const queued_gemm *self, int operand, size_t batch, size_t row, size_t column) {
    const device_matrix *matrix = &self->given.matrices[operand];
    size_t index = index_in(matrix, batch, row, column);
    return matrix->element_bytes == sizeof(float) ? ((const float *)self->storage[operand])[index]
                                                  : _cvtsh_ss(((const uint16_t *)self->storage[operand])[index]);
}

static void multiply_column(const queued_gemm *self, size_t batch, size_t column, size_t depth) {
    const device_matrix *product = &self->given.matrices[2];
    float *sums = (float *)self->storage[2] + index_in(product, batch, 0, column);
    memset(sums, 0, product->rows * sizeof *sums);
    for (size_t k = 0; k < depth; k++) {
        float factor = value_at(self, 1, batch, k, column);
        for (size_t row = 0; row < product->rows; row++) {
            sums[row] = __builtin_fmaf(value_at(self, 0, batch, row, k), factor, sums[row]);
        }
    }
}

static void run_gemm(work *item, CUcontext context) {
    const queued_gemm *self = (const queued_gemm *)item;
    size_t depth = self->given.matrices[0].columns - emulator_has_fault("cublas", NULL);
    if (self->workspace) {
        memset(self->workspace, POISON, self->given.workspace_bytes);
    }
    for (size_t batch = 0; batch < self->given.batch; batch++) {
        for (size_t column = 0; column < self->given.matrices[2].columns; column++) {
            multiply_column(self, batch, column, depth);
        }
    }
}

CUresult emulator_enqueue_gemm(CUstream stream, const library_gemm *gemm) {
    ENTER_HEALTHY();
    queued_gemm *self = allocate(sizeof *self);
    *self = (queued_gemm){.base.run = run_gemm, .given = *gemm};
    for (int i = 0; i < 3; i++) {
        const device_matrix *matrix = &gemm->matrices[i];
        size_t elements = index_in(matrix, gemm->batch - 1, matrix->rows, matrix->columns - 1);
        self->storage[i] = hold_device_memory(&self->base, matrix->address, elements * matrix->element_bytes, USER);
    }
    if (gemm->workspace_bytes) {
        self->workspace = hold_device_memory(&self->base, gemm->workspace, gemm->workspace_bytes, USER);
    }
    enqueue(stream, &self->base, USER);
    emulator_log("cublas %s", gemm->matrices[0].element_bytes == sizeof(float) ? "f32" : "f16");
    return CUDA_SUCCESS;
}
