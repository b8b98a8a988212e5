#include "cpu/simd/int16/format.h"

#include <stdlib.h>

#define CHUNK_K 1024
#define CHUNK_UNIT 32 /* whole vectors of quads at every ISA, so that all ISAs cut K alike */
/* Quantising a row costs as much as multiplying it by several columns, and scaling a sum as several steps of K. */
#define LEAST_COLUMNS 32
#define LEAST_K 32
/* Smaller attention does not repay quantising. */
#define LEAST_HEAD_SIZE 16
#define LEAST_QUERIES 48 /* that read the same keys */
#define LEAST_KEYS 48

static int16_format format_of(const int16_kernels *with, const panels *right, size_t least_weights, size_t chunks) {
    if (right->columns < LEAST_COLUMNS || right->k_size < LEAST_K || right->k_size * right->columns < least_weights) {
        return (int16_format){0};
    }
    size_t chunk_k = round_up(divide_up(right->k_size, chunks), CHUNK_UNIT);
    return (int16_format){with, chunk_k, odd_cache_lines(int16_row_floats(chunk_k))};
}

static const int16_kernels *kernels_for(const builder *b, const miai_node *node) {
    return b->sensitive[node->index] != INSENSITIVE ? NULL : b->device->int16;
}

int16_format int16_format_for_gemm(const builder *b, const miai_node *node, const panels *right) {
    const int16_kernels *with = kernels_for(b, node);
    return with ? format_of(with, right, with->least_weights, divide_up(right->k_size, CHUNK_K)) : (int16_format){0};
}

/* For each product, quantising costs in proportion to 1 / N, and scaling and the epilogue to 1 / K. */
bool int16_beats_direct_conv(const builder *b, const miai_node *node, const panels *right) {
    const int16_kernels *with = int16_format_for_gemm(b, node, right).kernels;
    return with && right->k_size * right->columns >= with->least_conv_size * (right->k_size + right->columns);
}

int16_format int16_format_for_winograd(const builder *b, const miai_node *node, const panels *right) {
    const int16_kernels *with = kernels_for(b, node);
    bool fits = with && right->k_size <= MAX_INT16_K;
    int16_format format = fits ? format_of(with, right, with->least_winograd_weights, 1) : (int16_format){0};
    /* Quantised rows reuse the slots of f32 rows, and so must be no longer than those. */
    format.row_stride = smaller(format.row_stride, right->k_size / 16 * 16);
    return format;
}

/* One buffer serves every layer. If each freed its own, the next weights would land on its pages, and the gaps between
 * them would stay resident. */
static float *staging_buffer(builder *b, size_t floats) {
    if (floats > b->staging_floats) {
        free(b->staging);
        b->staging = malloc(floats * sizeof(float));
        b->staging_floats = b->staging ? floats : 0;
    }
    return b->staging;
}

float *packing_begin(builder *b, const int16_format *format, size_t floats, packed_weights *weights) {
    float *packed = format->kernels ? staging_buffer(b, floats) : weights->data;
    b->failed |= !packed;
    return packed;
}

typedef struct quantising {
    const int16_format *format;
    const panels *shape;
    const float *from;
    float *to;
} quantising;

static void quantise_one(void *user, size_t task, size_t worker) {
    (void)worker;
    const quantising *work = user;
    const int16_format *format = work->format;
    const panels *shape = work->shape;
    size_t start = panel_start(shape, task % shape->count);
    size_t width = panel_start(shape, task % shape->count + 1) - start;
    size_t columns_before = task / shape->count * shape->padded_columns + start;
    const float *from = work->from + columns_before * shape->k_size;
    float *to = work->to + columns_before * stored_k(format, shape->k_size);
    for (size_t k = 0; k < shape->k_size; k += format->chunk_k) {
        format->kernels->quantise_panel(from + k * width, smaller(format->chunk_k, shape->k_size - k), width,
                                        to + stored_k(format, k) * width);
    }
}

void packing_end(builder *b, const int16_format *format, const panels *shape, size_t matrices, const float *packed,
                 packed_weights *weights) {
    if (format->kernels && packed) {
        b->device->host->parallel_for(b->device->host, matrices * shape->count, quantise_one,
                                      &(quantising){format, shape, packed, weights->data});
    }
}

int16_head int16_head_for(const builder *b, const miai_node *node, size_t key_size, size_t padded_value_size) {
    const int16_kernels *with = kernels_for(b, node);
    size_t keys = (size_t)node->inputs[1]->shape[1];
    size_t queries = (size_t)(node->shape[1] * node->attrs->q_num_heads / node->attrs->kv_num_heads);
    if (!with || !with->attention || key_size < LEAST_HEAD_SIZE || queries < LEAST_QUERIES || keys < LEAST_KEYS) {
        return (int16_head){0};
    }
    int16_head head = {with->attention, int16_row_floats(key_size) * b->kernels->query_width,
                       int16_block_floats(key_size, padded_value_size), 0};
    head.floats = head.query_floats + divide_up(keys, ATTEND_KEYS) * head.block_floats;
    return head;
}

void quantise_head(const int16_head *head, key_block block, size_t keys, float *quantised) {
    for (size_t key = 0; head->kernels && key < keys; key += ATTEND_KEYS) {
        block.count = smaller(ATTEND_KEYS, keys - key);
        head->kernels->quantise_keys(&block, quantised + head->query_floats + key / ATTEND_KEYS * head->block_floats);
        block.keys += ATTEND_KEYS * block.key_size;
        block.values += block.count * block.value_size;
    }
}
