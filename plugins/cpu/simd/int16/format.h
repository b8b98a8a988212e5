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
bool int16_beats_direct_conv(const builder *b, const miai_node *node, const panels *right);

/*
 * packing_begin returns room for `floats` of f32 panels, or NULL if memory runs out. Once the caller has filled them,
 * packing_end turns them into `weights`.
 */
float *packing_begin(builder *b, const int16_format *format, size_t floats, packed_weights *weights);
void packing_end(builder *b, const int16_format *format, const panels *shape, size_t matrices, const float *packed,
                 packed_weights *weights);

/* The rows that a stored panel needs for `k_size` elements of K, counted from the start of a chunk. */
static inline size_t stored_k(const int16_format *format, size_t k_size) {
    return format->kernels ? int16_quad_floats(k_size) + INT16_TRAILER * divide_up(k_size, format->chunk_k) : k_size;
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

/* ---- Attention ---- */

/* How a task keeps its quantised operands: the current queries, then each block of keys. All zeros for f32. */
typedef struct int16_head {
    const int16_attention *kernels;
    size_t query_floats, block_floats;
    size_t floats; /* in all */
} int16_head;

/* The choice does not depend on the batch, so a sample has the same bits in any. */
int16_head int16_head_for(const builder *b, const miai_node *node, size_t key_size, size_t padded_value_size);

/* `block` points to the first of a head's packed keys and values. */
void quantise_head(const int16_head *head, key_block block, size_t keys, float *quantised);

static inline void quantise_head_queries(const int16_head *head, const key_block *block, float *quantised) {
    if (head->kernels) {
        head->kernels->quantise_queries(block, quantised);
    }
}

/* False if the block, which starts at `key`, is left to the f32 kernel. */
static inline bool attend_in_int16(const int16_head *head, const key_block *block, size_t key, const float *quantised) {
    return head->kernels &&
           head->kernels->attend(block, quantised,
                                 quantised + head->query_floats + key / ATTEND_KEYS * head->block_floats);
}

#endif
