/* Decides which GEMMs are quantised to int16 at half precision, and hides the difference from their planners. */
#ifndef MIAI_CPU_SIMD_INT16_FORMAT_H
#define MIAI_CPU_SIMD_INT16_FORMAT_H

#include "cpu/simd/builder.h"
#include "cpu/simd/panels.h"

/* All zeros for a GEMM in f32. An int16 format depends only on the weights' shape, so all plans can share them. */
typedef struct int16_format {
    const int16_kernels *kernels;
    size_t chunk_k;    /* each chunk of K has its own scales */
    size_t row_stride; /* floats that hold a quantised chunk of a row */
} int16_format;

int16_format int16_format_for_gemm(const builder *b, const miai_node *node, const panels *right);
int16_format int16_format_for_winograd(const builder *b, const miai_node *node,
                                       const panels *right); /* has one chunk */

/*
 * packing_begin returns room for `floats` of f32 panels, or NULL if memory runs out. Once the caller has filled them,
 * packing_end turns them into `weights`.
 */
float *packing_begin(builder *b, const int16_format *format, size_t floats, packed_weights *weights);
void packing_end(builder *b, const int16_format *format, const panels *shape, size_t matrices, const float *packed,
                 packed_weights *weights);

/* The rows that a stored panel needs for `k_size` elements of K, counted from the start of a chunk. */
static inline size_t stored_k(const int16_format *format, size_t k_size) {
    return format->kernels ? divide_up(k_size, 2) + divide_up(k_size, format->chunk_k) : k_size;
}

static inline size_t stored_floats(const int16_format *format, const panels *shape) {
    return stored_k(format, shape->k_size) * shape->padded_columns;
}

static inline const char *int16_suffix(const int16_format *format) {
    return format->kernels ? "_i16" : "";
}

/* For an int16 GEMM, quantises the left operand into `spare`. */
static inline void quantise_left(const int16_format *format, gemm_args *work, float *spare) {
    if (format->kernels) {
        strided_rows rows = {work->left, (ptrdiff_t)work->left_stride};
        format->kernels->quantise_rows(rows, work->rows, work->k_size, spare, format->row_stride);
        work->left = spare;
        work->left_stride = format->row_stride;
    }
}

static inline void gemm_in_format(const int16_format *format, const kernels *full, const gemm_args *work) {
    (format->kernels ? format->kernels->gemm : work->kept ? full->gemm_sparse : full->gemm)(work);
}

#endif
