#include "core/passes/lower/lower.h"

#include "core/graph/ops.h"
#include "core/passes/lower/rules.h"

#define MOST_ARITHMETIC_INPUTS 5 /* BatchNormalization */

static const lowering_fn lowerings[OP_CAPACITY] = {
    [MIAI_OP_ABS] = lower_abs,
    [MIAI_OP_NEG] = lower_neg,
    [MIAI_OP_RELU] = lower_relu,
    [MIAI_OP_SIGMOID] = lower_sigmoid,
    [MIAI_OP_SOFTPLUS] = lower_softplus,
    [MIAI_OP_SILU] = lower_silu,
    [MIAI_OP_MISH] = lower_mish,
    [MIAI_OP_GELU] = lower_gelu,
    [MIAI_OP_LESS_OR_EQUAL] = lower_less_or_equal,
    [MIAI_OP_GREATER] = lower_greater,
    [MIAI_OP_GREATER_OR_EQUAL] = lower_greater_or_equal,
    [MIAI_OP_TRAILING_ZEROS] = lower_trailing_zeros,
    [MIAI_OP_REDUCE_MEAN] = lower_reduce_mean,
    [MIAI_OP_REDUCE_PROD] = lower_reduce_prod,
    [MIAI_OP_REDUCE_AND] = lower_bitwise_reduction,
    [MIAI_OP_REDUCE_OR] = lower_bitwise_reduction,
    [MIAI_OP_REDUCE_XOR] = lower_bitwise_reduction,
    [MIAI_OP_CONV] = lower_conv,
    [MIAI_OP_CONV_INTEGER] = lower_conv_integer,
    [MIAI_OP_MATMUL_COMPRESSED] = lower_matmul_compressed,
    [MIAI_OP_MAX_POOL] = lower_max_pool,
    [MIAI_OP_AVERAGE_POOL] = lower_average_pool,
    [MIAI_OP_SOFTMAX] = lower_softmax,
    [MIAI_OP_BATCH_NORMALIZATION] = lower_batch_normalization,
    [MIAI_OP_LAYER_NORMALIZATION] = lower_row_normalization,
    [MIAI_OP_RMS_NORMALIZATION] = lower_row_normalization,
    [MIAI_OP_ROTARY_EMBEDDING] = lower_rotary_embedding,
    [MIAI_OP_ATTENTION] = lower_attention,
    [MIAI_OP_CUM_SUM] = lower_cumulative_sum,
    [MIAI_OP_THREEFRY] = lower_threefry,
    [MIAI_OP_DFT] = lower_dft,
    [MIAI_OP_DET] = lower_determinant,
    [MIAI_OP_LSTM] = lower_recurrent,
    [MIAI_OP_GRU] = lower_recurrent,
    [MIAI_OP_RNN] = lower_recurrent,
};

/* Whether the op computes on its elements, and does not just move, choose or convert them. */
static bool is_arithmetic(miai_family family) {
    return family == MIAI_FAMILY_UNARY || family == MIAI_FAMILY_BINARY || family == MIAI_FAMILY_COMPARISON ||
           family == MIAI_FAMILY_REDUCTION || family == MIAI_FAMILY_NETWORK || family == MIAI_FAMILY_AXIS;
}

bool computes_in_16_bits(const miai_node *node) {
    return is_arithmetic(node->family) && dtype_is_half(node_operand_type(node));
}

static const miai_node *lower_through_f32(graph *g, const miai_node *node, const miai_node *const *inputs) {
    const miai_node *wide[MOST_ARITHMETIC_INPUTS];
    if (node->input_count > MOST_ARITHMETIC_INPUTS) {
        return graph_fail(g, MIAI_ERROR_LIMIT, "%s has too many inputs to be lowered", op_name(node->op));
    }
    for (size_t i = 0; i < node->input_count; i++) {
        wide[i] = dtype_is_half(node->inputs[i]->dtype) ? build_cast(g, inputs[i], MIAI_F32) : inputs[i];
    }
    const miai_node *result = graph_add(g, node->op, wide, node->input_count, node->attrs);
    return dtype_is_half(node->dtype) ? build_cast(g, result, node->dtype) : result;
}

lowering_fn lowering_for(const miai_node *node, miai_precision precision) {
    miai_dtype dtype = node_operand_type(node);
    switch (node->op) {
    case MIAI_OP_BITWISE_AND:
    case MIAI_OP_BITWISE_OR:
    case MIAI_OP_BITWISE_XOR:
    case MIAI_OP_BITWISE_NOT:
        return dtype == MIAI_BOOL ? lower_logic : NULL;
    case MIAI_OP_COUNT_ONES:
    case MIAI_OP_REVERSE_BITS:
    case MIAI_OP_LEADING_ZEROS:
    case MIAI_OP_FIND_FIRST_SET:
        return miai_dtype_size(dtype) != sizeof(uint32_t) ? lower_through_words : NULL;
    case MIAI_OP_MATMUL_INTEGER: /* at half precision a float MatMul is not exact */
        return precision == MIAI_PRECISION_FULL ? lower_matmul_integer : lower_matmul_integer_without_floats;
    default:
        return computes_in_16_bits(node) ? lower_through_f32 : lowerings[node->op];
    }
}

/* For floats. A test must show each: see tests/reproducible. */
static const bool keeps_float_bits[OP_CAPACITY] = {
    [MIAI_OP_ABS] = true,
    [MIAI_OP_NEG] = true,
    [MIAI_OP_RELU] = true,
    [MIAI_OP_SILU] = true,
    [MIAI_OP_LESS_OR_EQUAL] = true,
    [MIAI_OP_GREATER] = true,
    [MIAI_OP_GREATER_OR_EQUAL] = true,
    [MIAI_OP_MATMUL_COMPRESSED] = true,
    [MIAI_OP_MAX_POOL] = true,
    [MIAI_OP_REDUCE_MEAN] = true,
    [MIAI_OP_SOFTMAX] = true,
    [MIAI_OP_BATCH_NORMALIZATION] = true,
    [MIAI_OP_ROTARY_EMBEDDING] = true,
};

bool lowering_keeps_bits(const miai_node *node) {
    if (op_is_recurrent(node->op) || node->op == MIAI_OP_DFT || node->op == MIAI_OP_DET) {
        return node->dtype != MIAI_F64; /* which keeps the ordinary loops of `reference` */
    }
    if (node->op == MIAI_OP_ATTENTION && node->dtype == MIAI_F64) {
        return true;
    }
    return !miai_dtype_is_float(node_operand_type(node)) || computes_in_16_bits(node) || keeps_float_bits[node->op];
}
