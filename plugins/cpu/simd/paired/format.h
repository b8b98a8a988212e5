/* Decides which GEMMs are paired, and keeps what the kernels must know about their weights. The weights stay as packed.
 */
#ifndef MIAI_CPU_SIMD_PAIRED_FORMAT_H
#define MIAI_CPU_SIMD_PAIRED_FORMAT_H

#include "cpu/simd/builder.h"
#include "cpu/simd/panels.h"

#define MAX_PAIRED_K (2 * (size_t)SUM_BLOCK) /* in a chunk */

/* All zeros for an unpaired GEMM. A format does not depend on the rows, so that a row has the same bits in any batch.
 */
typedef struct paired_format {
    const paired_kernels *kernels;
    size_t chunks;
    size_t k_floats, chunk_floats;
    float *terms;
} paired_format;

/* Whether the processor, the node and the shape allow pairing. The weights have the last word. */
bool may_pair(const builder *b, const miai_node *node, const panels *right);
/* Measures the packed f32 `weights`, unless an earlier plan has. */
paired_format paired_format_of(builder *b, const panels *right, size_t matrices, size_t chunk_k,
                               packed_weights *weights);
/* The same, but it pairs fewer rows, since Winograd's transforms magnify the error already. There is one chunk. */
paired_format paired_format_for_winograd(builder *b, const panels *right, size_t frequencies, packed_weights *weights);

/* Writes a panel's f32 weights for a range of K to `to`. */
typedef void (*widen_fn)(const void *user, size_t panel, size_t k, size_t k_count, float *to);
/* The same for one matrix that is stored in fewer bits. */
paired_format paired_format_of_widened(builder *b, const panels *right, size_t chunk_k, packed_weights *weights,
                                       widen_fn widen, const void *user);

static inline paired_terms paired_terms_at(const paired_format *format, size_t matrix, size_t chunk) {
    float *first = format->terms + (matrix * format->chunks + chunk) * format->chunk_floats;
    return (paired_terms){first + format->chunk_floats - 1, first, first + format->k_floats,
                          first + 2 * format->k_floats};
}

/* The scratch for what prepare_rows finds. */
static inline size_t paired_row_floats(size_t rows) {
    return round_up(rows * sizeof(paired_row), MIAI_ALIGNMENT) / sizeof(float);
}

static inline const char *paired_suffix(const paired_format *format) {
    return format->kernels ? "_paired" : "";
}

#endif
