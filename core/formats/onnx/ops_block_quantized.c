/* com.microsoft's ops on weights of 2, 4 or 8 bits, which have a scale for each block. */
#include "core/formats/onnx/axes.h"
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/quantize.h"

#include "core/base/error.h"
#include "core/base/limit.h"

#include <stdlib.h>

#define SMALLEST_BLOCK 16

typedef struct block_format {
    int bits;
    int64_t block;
} block_format;

static int64_t read_block(onnx_call *call, int64_t usual) {
    int64_t block = onnx_int(call, "block_size", usual);
    if (block < SMALLEST_BLOCK || block > LIMIT_DIMENSION || (block & (block - 1)) != 0) {
        onnx_refuse(call, "block_size is %lld, but must be a power of two from %d on", (long long)block,
                    SMALLEST_BLOCK);
        return SMALLEST_BLOCK;
    }
    return block;
}

static block_format read_format(onnx_call *call, int64_t usual_block) {
    int64_t bits = onnx_int(call, "bits", 4);
    if (bits != 2 && bits != 4 && bits != 8) {
        onnx_refuse(call, "bits is %lld, but must be 2, 4 or 8", (long long)bits);
        bits = 8;
    }
    return (block_format){(int)bits, read_block(call, usual_block)};
}

/* Splits each byte along an axis into its elements, low bits first. */
static const miai_node *unpacked(onnx_call *call, const miai_node *bytes, int axis, int bits) {
    graph *g = call->g;
    if (bytes && bytes->dtype != MIAI_U8) {
        return onnx_refuse(call, "packed weights and zero points must be u8, not %s", miai_dtype_name(bytes->dtype));
    }
    if (!bytes || bits == 8) {
        return bytes;
    }
    const uint8_t places[] = {0, (uint8_t)bits, 4, 6};
    int64_t count = 8 / bits;
    const miai_node *shifts = along_axis(g, graph_constant(g, MIAI_U8, 1, &count, places), axis + 1, bytes->rank + 1);
    const miai_node *x = build_binary(g, MIAI_OP_SHIFT_RIGHT, insert_axes(g, bytes, axis + 1, 1), shifts);
    x = build_with_scalar(g, MIAI_OP_BITWISE_AND, x, (1 << bits) - 1);
    return reshape_to(g, x,
                      NODES(shape_between(g, bytes, 0, axis), scaled_by(g, size_of(g, bytes, axis), (double)count),
                            shape_between(g, bytes, axis + 1, bytes->rank)));
}

static const miai_node *middle_of_range(graph *g, int bits) {
    return build_scalar(g, MIAI_U8, 1 << (bits - 1));
}

/* ---- MatMulNBits ---- */

/* Columns of packed integers, with a scale and a zero point for each block of rows. */
typedef struct packed_matrix {
    int bits;
    int64_t block;
    int64_t rows, columns, blocks; /* K, N, and the blocks of a column */
    const miai_node *weights;      /* u8 */
    const miai_node *scales;       /* floats */
    const miai_node *zeros;        /* packed like the weights, floats like the scales, or NULL */
} packed_matrix;

static int64_t packed_column_bytes(const packed_matrix *m) {
    return m->blocks * m->block * m->bits / 8;
}

static int64_t packed_column_zeros(const packed_matrix *m) {
    return miai_dtype_is_float(m->zeros->dtype) ? m->blocks : (m->blocks * m->bits + 7) / 8;
}

static bool check_sizes(onnx_call *call, int64_t k, int64_t n) {
    if (k < 1 || k > LIMIT_DIMENSION || n < 1 || n > LIMIT_DIMENSION) {
        onnx_refuse(call, "K and N must be from 1 to %lld", (long long)LIMIT_DIMENSION);
    }
    return !onnx_failed(call);
}

static void require_count(onnx_call *call, const miai_node *x, int64_t count, const char *message) {
    graph *g = call->g;
    onnx_require(call, build_binary(g, MIAI_OP_EQUAL, size_product(g, x, 0, x->rank), size_number(g, count)), message);
}

/* Files differ in the tensors' ranks, so only their counts are checked. */
static void require_counts(onnx_call *call, const packed_matrix *m) {
    const miai_node *parts[] = {m->weights, m->scales, m->zeros};
    int64_t lengths[] = {packed_column_bytes(m), m->blocks, m->zeros ? packed_column_zeros(m) : 0};
    static const char *const messages[] = {"B does not fit K, N, bits and block_size",
                                           "the scales do not fit K, N and block_size",
                                           "the zero points do not fit K, N, bits and block_size"};
    for (size_t i = 0; i < 3 && parts[i]; i++) {
        require_count(call, parts[i], lengths[i] * m->columns, messages[i]);
    }
}

/* A tensor that has `length` elements for each column, as [N, length]. */
static const miai_node *by_column(graph *g, const packed_matrix *m, const miai_node *x, int64_t length) {
    return build_reshape_exact(g, x, 2, (const int64_t[]){m->columns, length});
}

/* As f32[N, blocks], or one for all. */
static const miai_node *block_zero_points(onnx_call *call, const packed_matrix *m) {
    graph *g = call->g;
    if (!m->zeros) {
        return build_reshape(g, build_scalar(g, MIAI_F32, 1 << (m->bits - 1)), INTS(1, 1));
    }
    const miai_node *zeros = by_column(g, m, m->zeros, packed_column_zeros(m));
    if (!miai_dtype_is_float(m->zeros->dtype)) {
        zeros = build_slice(g, unpacked(call, zeros, 1, m->bits), 1, 0, m->blocks, 1);
    }
    return as_type(g, zeros, MIAI_F32);
}

static const miai_node *row_groups(onnx_call *call, const packed_matrix *m) {
    graph *g = call->g;
    const miai_node *groups = onnx_input(call, 4);
    if (!groups) {
        return NULL;
    }
    if (groups->rank != 1 || groups->dtype != MIAI_I32) {
        return onnx_refuse(call, "g_idx must be an i32 vector");
    }
    groups = build_reshape_exact(g, build_slice(g, groups, 0, 0, m->rows, 1), 1, &m->rows);
    const miai_node *valid = build_with_scalar(g, MIAI_OP_LESS, as_type(g, groups, MIAI_U32), (double)m->blocks);
    onnx_require(call, valid, "g_idx names a block that does not exist");
    return groups;
}

/* The rows in the order of their blocks. NULL unless `groups` is a constant that fills one block after another. */
static const miai_node *rows_by_group(graph *g, const packed_matrix *m, const miai_node *groups) {
    int32_t *order = groups->data ? calloc((size_t)(m->rows + m->blocks), sizeof *order) : NULL;
    if (!order) {
        return groups->data ? graph_no_memory(g) : NULL;
    }
    int32_t *filled = order + m->rows;
    bool fits = true;
    for (int32_t row = 0; fits && row < m->rows; row++) {
        int64_t group = ((const int32_t *)groups->data)[row];
        fits =
            group >= 0 && group < m->blocks && filled[group] < m->block && group * m->block + filled[group] < m->rows;
        if (fits) {
            order[group * m->block + filled[group]++] = row;
        }
    }
    const miai_node *rows = fits ? graph_constant(g, MIAI_I32, 1, &m->rows, order) : NULL;
    free(order);
    return rows;
}

static const miai_node *cut_to(graph *g, const miai_node *matrix, int64_t width) {
    return matrix && matrix->shape[1] != width ? build_slice(g, matrix, 1, 0, width, 1) : matrix;
}

static const miai_node *require_width(onnx_call *call, const miai_node *x, int64_t width) {
    graph *g = call->g;
    const miai_node *size = build_gather(g, shape_of(g, x), size_number(g, -1), 0);
    onnx_require(call, build_binary(g, MIAI_OP_EQUAL, size, size_number(g, width)), "A does not fit K");
    return x;
}

static const miai_node *multiply_packed(onnx_call *call, const packed_matrix *m, const miai_node *x) {
    static const int64_t bits_of_level[] = {0, 0, 16, 16, 8};
    graph *g = call->g;
    int64_t level = onnx_int(call, "accuracy_level", 0);
    miai_attrs attrs = {.transposed = 1, .block_size = m->block};
    attrs.activation_bits = (uint64_t)level < COUNT_OF(bits_of_level) ? bits_of_level[level] : 0;
    require_counts(call, m);
    const miai_node *groups = row_groups(call, m);
    const miai_node *weights = by_column(g, m, m->weights, packed_column_bytes(m));
    const miai_node *scales = as_type(g, by_column(g, m, m->scales, m->blocks), MIAI_F32);
    const miai_node *zeros = block_zero_points(call, m);
    if (!groups && m->bits < 8 && m->rows * m->bits % 8 == 0) {
        attrs.bits = m->bits;
        weights = cut_to(g, weights, m->rows * m->bits / 8);
    } else {
        weights = cut_to(g, unpacked(call, weights, 1, m->bits), m->rows);
    }
    const miai_node *order = groups ? rows_by_group(g, m, groups) : NULL;
    if (order) {
        x = build_gather(g, require_width(call, x, m->rows), order, -1);
        weights = build_gather(g, weights, order, 1);
    } else if (groups) {
        quantized w = {weights, build_gather(g, scales, groups, 1),
                       m->zeros ? build_gather(g, zeros, groups, 1) : zeros};
        return build_binary(g, MIAI_OP_MATMUL, x, build_transpose(g, dequantized(g, w), INTS(1, 0)));
    }
    return graph_add(g, MIAI_OP_MATMUL_COMPRESSED, NODES(x, weights, scales, zeros), &attrs);
}

static void convert_matmul_nbits(onnx_call *call) {
    graph *g = call->g;
    block_format format = read_format(call, 0);
    packed_matrix m = {format.bits,
                       format.block,
                       onnx_int(call, "K", 0),
                       onnx_int(call, "N", 0),
                       .weights = call->inputs[1],
                       .scales = call->inputs[2],
                       .zeros = onnx_input(call, 3)};
    if (m.weights->dtype != MIAI_U8 || !miai_dtype_is_float(m.scales->dtype) ||
        (m.zeros && m.zeros->dtype != MIAI_U8 && !miai_dtype_is_float(m.zeros->dtype))) {
        onnx_refuse(call, "B must be u8, the scales floats, and the zero points either");
    }
    onnx_ignore_attr(call, "accuracy_level"); /* is read only if there are weights */
    if (onnx_int(call, "weight_prepacked", 0) != 0) {
        onnx_refuse(call, "weights that are prepacked for CUDA are not supported");
    }
    if (!check_sizes(call, m.rows, m.columns)) {
        return;
    }
    m.blocks = (m.rows + m.block - 1) / m.block;
    /* Empty weights stand for a projection that is left out. */
    bool is_left_out = node_is_sized(call->inputs[1]) && miai_node_count(call->inputs[1]) == 0;
    const miai_node *y = as_single(g, call->inputs[0]);
    y = is_left_out
            ? build_binary(g, MIAI_OP_MATMUL, y, build_expand(g, build_scalar(g, MIAI_F32, 0), INTS(m.rows, m.columns)))
            : multiply_packed(call, &m, y);
    if (onnx_input(call, 5)) {
        y = plus(g, y, as_single(g, build_reshape_exact(g, call->inputs[5], 1, &m.columns)));
    }
    call->outputs[0] = as_type(g, y, call->inputs[0]->dtype);
}

/* ---- MatMulBnb4 ---- */

/* What the two halves of each byte stand for, high bits first, as f32[256, 2]. */
static const miai_node *code_pairs(graph *g, bool is_normal) {
    static const float fp4[] = {0,         0.0625F / 12, 8.0F / 12, 1,
                                4.0F / 12, 0.5F,         2.0F / 12, 0.25F}; /* bit 3 is the sign */
    static const float nf4[] = {
        -1,         -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
        0.0795803F, 0.1609302F,  0.2461123F,   0.33791524F, 0.44070983F,  0.562617F,    0.72295684F,   1};
    float pairs[2 * 256];
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        size_t code = i % 2 ? i / 2 % 16 : i / 2 / 16;
        pairs[i] = is_normal ? nf4[code] : code < 8 ? fp4[code] : -fp4[code - 8];
    }
    return graph_constant(g, MIAI_F32, 2, (const int64_t[]){256, 2}, pairs);
}

/* The blocks run through the flattened [N, K], and the last may be short. */
static void convert_matmul_bnb4(onnx_call *call) {
    graph *g = call->g;
    int64_t block = read_block(call, 0);
    int64_t k = onnx_int(call, "K", 0);
    int64_t n = onnx_int(call, "N", 0);
    onnx_ignore_attr(call, "training_mode");
    if (call->inputs[1]->dtype != MIAI_U8) {
        onnx_refuse(call, "B must be u8");
    }
    if (!check_sizes(call, k, n)) {
        return;
    }
    int64_t blocks = (n * k + block - 1) / block;
    require_count(call, call->inputs[1], (n * k + 1) / 2, "B does not fit K and N");
    require_count(call, call->inputs[2], blocks, "absmax does not fit K, N and block_size");
    const miai_node *bytes =
        pad_axis(call, build_reshape(g, call->inputs[1], INTS(-1)), 0, size_number(g, 0),
                 size_number(g, blocks * block / 2 - (n * k + 1) / 2), build_scalar(g, MIAI_U8, 0));
    const miai_node *pairs = code_pairs(g, onnx_flag(call, "quant_type", false));
    const miai_node *w = build_gather(g, pairs, build_reshape(g, bytes, INTS(blocks, -1)), 0);
    w = times(g, w, as_single(g, build_reshape(g, call->inputs[2], INTS(blocks, 1, 1))));
    w = blocks * block == n * k ? w : build_slice(g, build_reshape(g, w, INTS(-1)), 0, 0, n * k, 1);
    w = build_reshape(g, w, INTS(n, k));
    w = onnx_flag(call, "transB", true) ? build_transpose(g, w, INTS(1, 0)) : w;
    const miai_node *y = build_binary(g, MIAI_OP_MATMUL, as_single(g, call->inputs[0]), w);
    call->outputs[0] = as_type(g, y, call->inputs[0]->dtype);
}

/* ---- GatherBlockQuantized ---- */

/* `is_packed` is for a table of u8, which holds several elements in each byte of its last axis. */
static const miai_node *dequantized_table(onnx_call *call, quantized table, int axis, block_format format,
                                          bool is_packed) {
    graph *g = call->g;
    if (onnx_failed(call)) {
        return NULL;
    }
    if (is_packed) {
        table.values = unpacked(call, table.values, table.values->rank - 1, format.bits);
        table.zero = unpacked(call, table.zero, axis, format.bits);
    }
    table.scale = spread_blocks(call, as_single(g, table.scale), table.values, axis, format.block);
    table.zero = spread_blocks(call, table.zero, table.values, axis, format.block);
    table.zero = !table.zero && is_packed ? middle_of_range(g, format.bits) : table.zero;
    return dequantized(g, table);
}

/* The table stays small, since only the gathered part is dequantised. An index out of range gives zeros. */
static void convert_gather(onnx_call *call) {
    graph *g = call->g;
    const miai_node *indices = call->inputs[1];
    quantized table = {call->inputs[0], call->inputs[2], onnx_input(call, 3)};
    int rank = table.values->rank;
    int gather_axis = onnx_axis(call, onnx_int(call, "gather_axis", 0), rank);
    int axis = onnx_axis(call, onnx_int(call, "quantize_axis", 1), rank);
    block_format format = read_format(call, 128);
    bool is_packed = !onnx_narrow_input(call, 0);
    if (table.scale->rank != rank ||
        (table.zero && (table.zero->rank != rank || table.zero->dtype != table.values->dtype))) {
        onnx_refuse(call, "the scales and zero points must have the data's rank, and the zero points its type");
    }
    const miai_node *y = NULL;
    if (axis == gather_axis || (is_packed && gather_axis == rank - 1)) {
        y = build_gather(g, dequantized_table(call, table, axis, format, is_packed), indices, gather_axis);
    } else if (!onnx_failed(call)) {
        const miai_node **parts[] = {&table.values, &table.scale, &table.zero};
        for (size_t i = 0; i < 3 && *parts[i]; i++) {
            const miai_node *size = size_of(g, *parts[i], gather_axis);
            onnx_require(call, build_binary(g, MIAI_OP_EQUAL, size, size_of(g, call->inputs[0], gather_axis)),
                         "the scales and zero points do not fit the data");
            *parts[i] = build_gather(g, *parts[i], indices, gather_axis);
        }
        y = dequantized_table(call, table, axis > gather_axis ? axis + indices->rank - 1 : axis, format, is_packed);
    }
    call->outputs[0] = as_type(g, y, call->inputs[2]->dtype);
}

const onnx_op onnx_block_quantized_ops[] = {
    {"MatMulNBits", 1, 3, 6, convert_matmul_nbits, 0, false},
    {"MatMulBnb4", 1, 3, 3, convert_matmul_bnb4, 0, false},
    {"GatherBlockQuantized", 1, 3, 4, convert_gather, 0, false},
    {0},
};
