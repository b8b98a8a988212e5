#include "core/formats/onnx/packed_matrix.h"

#include "core/passes/fold.h"

#define STRIP 16 /* columns that are written together, so that each cache line is filled at once */

int64_t packed_column_bytes(const packed_matrix *m) {
    return m->blocks * m->block * m->bits / 8;
}

int64_t packed_column_zeros(const packed_matrix *m) {
    return miai_dtype_is_float(m->zeros->dtype) ? m->blocks : (m->blocks * m->bits + 7) / 8;
}

static float unpack(const uint8_t *bytes, int bits, int64_t index) {
    size_t bit = (size_t)(index * bits);
    return (float)((bytes[bit / 8] >> bit % 8) & ((1 << bits) - 1));
}

static float zero_at(const packed_matrix *m, int64_t column, int64_t block) {
    if (!m->zeros) {
        return (float)(1 << (m->bits - 1));
    }
    int64_t first = column * packed_column_zeros(m);
    return miai_dtype_is_float(m->zeros->dtype)
               ? (float)element_get(m->zeros->data, m->zeros->dtype, (size_t)(first + block))
               : unpack((const uint8_t *)m->zeros->data + first, m->bits, block);
}

static void dequantize_block(const packed_matrix *m, int64_t first_column, int64_t block, float *result) {
    int64_t count = m->columns - first_column < STRIP ? m->columns - first_column : STRIP;
    int64_t stride = packed_column_bytes(m);
    const uint8_t *bytes = (const uint8_t *)m->weights->data + first_column * stride;
    float scales[STRIP];
    float zeros[STRIP];
    for (int64_t i = 0; i < count; i++) {
        scales[i] =
            (float)element_get(m->scales->data, m->scales->dtype, (size_t)((first_column + i) * m->blocks + block));
        zeros[i] = zero_at(m, first_column + i, block);
    }
    for (int64_t row = block * m->block; row < (block + 1) * m->block && row < m->rows; row++) {
        float *line = result + row * m->columns + first_column;
        for (int64_t i = 0; i < count; i++) {
            line[i] = (unpack(bytes + i * stride, m->bits, row) - zeros[i]) * scales[i];
        }
    }
}

static const miai_node *fold_anew(graph *g, const packed_matrix *m, size_t bytes) {
    blob *values = blob_new(bytes);
    for (int64_t column = 0; values && column < m->columns; column += STRIP) {
        for (int64_t block = 0; block < m->blocks; block++) {
            dequantize_block(m, column, block, (float *)values->data);
        }
    }
    return fold_constant(g, MIAI_F32, 2, (const int64_t[]){m->rows, m->columns}, values);
}

/* The branches of a merged decoder read the same weights, so the result is remembered. */
const miai_node *packed_matrix_fold(graph *g, const packed_matrix *m) {
    if (!m->weights->data || !m->scales->data || (m->zeros && !m->zeros->data)) {
        return NULL;
    }
    const uint64_t parts[] = {m->weights->content_id, m->scales->content_id, m->zeros ? m->zeros->content_id : 0,
                              (uint64_t)m->bits,      (uint64_t)m->block,    (uint64_t)m->rows};
    uint64_t key = hash_bytes(parts, sizeof parts, 0);
    const miai_node *earlier = map_get(&g->folded, &key, sizeof key);
    size_t bytes = (size_t)(m->rows * m->columns) * sizeof(float);
    if (earlier || !fold_can_afford(g, bytes)) {
        return earlier;
    }
    const miai_node *matrix = fold_anew(g, m, bytes);
    const uint64_t *kept = arena_copy(&g->memory, &key, sizeof key);
    return matrix && kept && map_put(&g->folded, kept, sizeof key, matrix) ? matrix : graph_no_memory(g);
}
