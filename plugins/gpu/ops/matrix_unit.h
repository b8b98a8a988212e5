/* What the host code of the kernels on the matrix unit shares (kernels/matrix.cl). */
#ifndef MIAI_GPU_OPS_MATRIX_UNIT_H
#define MIAI_GPU_OPS_MATRIX_UNIT_H

#include "gpu/call.h"

#define MATRIX_SIDE 16
#define MATRIX_SUB_GROUP 32
#define MATRIX_CHUNK_BYTES 16
#define MATRIX_BAND_PADDING 8

/* Operands are float16 at half precision, and otherwise float32. */
static inline size_t gpu_matrix_operand_bytes(const gpu_builder *b) {
    return b->device->precision == MIAI_PRECISION_HALF ? sizeof(uint16_t) : sizeof(float);
}

/* The bytes of a tile of operands in local memory, whose rows are padded. */
static inline size_t gpu_matrix_tile_bytes(const gpu_builder *b, size_t rows, size_t columns) {
    return rows * (columns * gpu_matrix_operand_bytes(b) + MATRIX_CHUNK_BYTES);
}

static inline size_t gpu_matrix_band_bytes(size_t rows, size_t columns) {
    return rows * (columns + MATRIX_BAND_PADDING) * sizeof(float);
}

/* Whether the family passed its known-answer test, and the step's first `operand_count` inputs may be its operands. */
bool gpu_matrix_unit_applies(const gpu_builder *b, gpu_matrix_family family, size_t operand_count);

/* Like gpu_call_begin and gpu_call_end, with the driver's matrix prelude and kernels/matrix.cl. */
gpu_call gpu_matrix_call_begin(gpu_builder *b, const char *name);
void gpu_matrix_call_end(gpu_call *call, const char *source, gpu_grid grid);

/* The elements that one copy moves: a chunk if that divides `starts`, as it must each row's start, and otherwise 1. */
int64_t gpu_matrix_copy_step(const gpu_builder *b, size_t starts);

#endif
