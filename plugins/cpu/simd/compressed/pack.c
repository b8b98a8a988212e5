#include "cpu/simd/compressed/pack.h"

#define SCANNED 256 /* elements at a time */

typedef struct packer {
    const builder *b;
    const miai_node *node;
    const miai_node *source;
    bool transposed;
    size_t columns, group_columns;
    int bias; /* is subtracted from each integer and zero point, so that no integer is negative */
    weight_format format;
    char *groups;
} packer;

/* ---- Choosing the format ---- */

static bool is_exact_in(const builder *b, const miai_node *floats, miai_dtype half) {
    uint16_t narrow[SCANNED];
    uint32_t again[SCANNED];
    for (size_t first = 0, total = miai_node_count(floats); first < total; first += SCANNED) {
        const float *values = (const float *)floats->data + first;
        size_t count = smaller(SCANNED, total - first);
        b->integer[MIAI_F32]->casts[half](values, NULL, NULL, count, narrow);
        b->integer[half]->casts[MIAI_F32](narrow, NULL, NULL, count, again);
        if (memcmp((const void *)values, again, count * sizeof(float)) != 0) {
            return false;
        }
    }
    return true;
}

/* ONNX's 4-bit integers arrive as bytes. */
static bool bytes_fit_4_bits(const miai_node *bytes, int bias) {
    const uint8_t *values = bytes->data;
    uint8_t seen = 0;
    for (size_t first = 0, total = miai_node_count(bytes); first < total && seen < 16; first += SCANNED) {
        for (size_t i = first; i < smaller(first + SCANNED, total); i++) {
            seen |= (uint8_t)(values[i] - bias);
        }
    }
    return seen < 16;
}

static bool choose_type(packer *work) {
    miai_dtype dtype = work->source->dtype;
    if (dtype == MIAI_F32) {
        dtype = is_exact_in(work->b, work->source, MIAI_BF16)  ? MIAI_BF16
                : is_exact_in(work->b, work->source, MIAI_F16) ? MIAI_F16
                                                               : MIAI_F32;
    }
    if (miai_dtype_is_float(dtype)) {
        work->format.type = dtype == MIAI_F16 ? WEIGHT_F16 : WEIGHT_BF16;
        return dtype != MIAI_F32;
    }
    bool is_small = work->node->attrs->bits != 0 || bytes_fit_4_bits(work->source, dtype == MIAI_I8 ? -8 : 0);
    work->format.type = is_small ? WEIGHT_U4 : WEIGHT_U8;
    work->bias = dtype == MIAI_U8 ? 0 : is_small ? -8 : INT8_MIN;
    return true;
}

static bool is_uniform(const miai_node *floats) {
    return memcmp(floats->data, (const float *)floats->data + 1, miai_node_bytes(floats) - sizeof(float)) == 0;
}

static void lay_out(packer *work) {
    weight_format *format = &work->format;
    size_t lanes = work->b->kernels->lanes;
    format->block_k = format->k_size;
    if (weight_is_integer(format->type)) {
        size_t whole = round_up(format->k_size, DIGIT_K);
        size_t block = (size_t)work->node->attrs->block_size;
        format->block_k = block == 0 || block >= format->k_size ? whole : block;
        format->has_zeros = !is_uniform(work->node->inputs[3]);
        format->zero = *(const float *)work->node->inputs[3]->data - (float)work->bias;
        format->header_bytes = (1 + format->has_zeros) * work->group_columns * sizeof(float);
    }
    format->block_bytes =
        format->header_bytes + format->block_k / weight_step_k(format->type) * weight_step_bytes(format->type, lanes);
    format->group_bytes = divide_up(format->k_size, format->block_k) * format->block_bytes;
}

/* ---- Packing one group, whose memory is zeroed ---- */

static void pack_floats(const packer *work, size_t first, size_t count, uint16_t *to) {
    size_t k_size = work->format.k_size;
    const uint16_t *halves = work->source->data;
    map_fn narrow = work->b->integer[MIAI_F32]->casts[work->format.type == WEIGHT_F16 ? MIAI_F16 : MIAI_BF16];
    for (size_t k = 0; k < k_size; k++, to += work->group_columns) {
        if (work->source->dtype == MIAI_F32) {
            narrow((const float *)work->source->data + k * work->columns + first, NULL, NULL, count, to);
        } else if (!work->transposed) {
            memcpy(to, halves + k * work->columns + first, count * sizeof *to);
        } else {
            for (size_t i = 0; i < count; i++) {
                to[i] = halves[(first + i) * k_size + k];
            }
        }
    }
}

static void pack_parameters(const packer *work, size_t position, size_t block, size_t first, size_t count, float *to) {
    const miai_node *values = work->node->inputs[position];
    const size_t strides[] = {values->shape[0] > 1 ? (size_t)values->shape[1] : 0, values->shape[1] > 1};
    const float *line = (const float *)values->data + block * strides[work->transposed];
    for (size_t i = 0; i < count; i++) {
        to[i] = line[(first + i) * strides[!work->transposed]] - (float)(position == 3 ? work->bias : 0);
    }
}

/* Moves the halves of two bytes to the low halves of four. */
static uint32_t spread_halves(const uint8_t *pair) {
    uint32_t apart = pair[0] | (uint32_t)pair[1] << 16;
    return (apart | apart << 4) & 0x0f0f0f0fU;
}

/* Adds the integers at one K to a step. */
static void pack_one_k(const packer *work, size_t k, size_t first, size_t count, uint32_t *words) {
    size_t bits = work->node->attrs->bits ? (size_t)work->node->attrs->bits : 8;
    size_t line_bytes = (size_t)work->source->shape[1];
    size_t stride = work->transposed ? line_bytes : 1;
    const uint8_t *from = (const uint8_t *)work->source->data + first * stride;
    from += work->transposed ? k * bits / 8 : k * line_bytes;
    unsigned shift = weight_shift(work->format.type, k % weight_step_k(work->format.type));
    unsigned skipped = (unsigned)(k * bits % 8);
    unsigned mask = (1U << bits) - 1;
    unsigned bias = (unsigned)work->bias;
    for (size_t i = 0; i < count; i++) {
        words[i] |= ((((unsigned)from[i * stride] >> skipped) - bias) & mask) << shift;
    }
}

static void pack_step(const packer *work, size_t k, size_t first, size_t count, uint32_t *words) {
    size_t end = k + weight_step_k(work->format.type);
    if (work->node->attrs->bits == 4 && end <= work->format.k_size) {
        size_t stride = work->format.k_size / 2;
        const uint8_t *from = (const uint8_t *)work->source->data + first * stride + k / 2;
        for (size_t i = 0; i < count; i++, from += stride) {
            words[i] = spread_halves(from) | spread_halves(from + 2) << 4;
        }
        return;
    }
    for (; k < smaller(end, work->format.k_size); k++) {
        pack_one_k(work, k, first, count, words);
    }
}

static void pack_integers(const packer *work, size_t first, size_t count, char *to) {
    const weight_format *format = &work->format;
    for (size_t block = 0, k = 0; k < format->k_size; block++, to += format->block_bytes) {
        pack_parameters(work, 2, block, first, count, (float *)to);
        if (format->has_zeros) {
            pack_parameters(work, 3, block, first, count, (float *)to + work->group_columns);
        }
        uint32_t *words = (uint32_t *)(to + format->header_bytes);
        for (size_t end = smaller(k + format->block_k, format->k_size); k < end; k += weight_step_k(format->type)) {
            pack_step(work, k, first, count, words);
            words += work->group_columns;
        }
    }
}

static void pack_group(void *user, size_t group, size_t worker) {
    (void)worker;
    const packer *work = user;
    size_t first = group * work->group_columns;
    size_t count = smaller(work->group_columns, work->columns - first);
    char *to = memset(work->groups + group * work->format.group_bytes, 0, work->format.group_bytes);
    if (weight_is_integer(work->format.type)) {
        pack_integers(work, first, count, to);
    } else {
        pack_floats(work, first, count, (uint16_t *)to);
    }
}

static weights_key key_of(const miai_node *node) {
    const uint64_t odd = 0x9e3779b97f4a7c15U;
    const miai_attrs *attrs = node->attrs;
    uint64_t id = (uint64_t)(attrs->block_size * 32 + attrs->bits * 2 + attrs->transposed + 1);
    for (size_t i = 1; i < node->input_count; i++) {
        id = (id * odd) ^ node->inputs[i]->content_id;
    }
    return (weights_key){.content_id = id, .op = MIAI_OP_MATMUL_COMPRESSED};
}

packed_weights *compressed_pack(builder *b, const miai_node *node) {
    packed_weights *weights = weights_find(b->device, key_of(node));
    packer work = {b, node, node->inputs[1], node->attrs->transposed != 0,
                   .columns = (size_t)node->shape[node->rank - 1]};
    if (weights || b->failed || !choose_type(&work)) {
        return weights;
    }
    work.group_columns = GROUP_VECTORS * b->kernels->lanes;
    work.format.k_size = (size_t)node->inputs[0]->shape[node->rank - 1];
    lay_out(&work);
    size_t groups = divide_up(work.columns, work.group_columns);
    size_t bytes = sizeof(compressed_matrix) + groups * work.format.group_bytes;
    weights = weights_acquire(b->device, key_of(node), bytes / sizeof(float));
    b->failed |= !weights;
    if (weights) {
        compressed_matrix *matrix = (compressed_matrix *)weights->data;
        matrix->format = work.format;
        work.groups = matrix->groups;
        b->device->host->parallel_for(b->device->host, groups, pack_group, &work);
        for (size_t i = 1; i < node->input_count; i++) {
            b->device->host->constant_is_packed(b->device->host, node->inputs[i]);
        }
    }
    return weights;
}
