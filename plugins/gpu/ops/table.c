#include "gpu/ops/table.h"

#include "gpu/expression.h"
#include "gpu/gpu.h"

/* clang-format off */
static const gpu_op *const table[] = {
    [MIAI_OP_REDUCE_SUM] = &gpu_reduction_op,
    [MIAI_OP_REDUCE_MEAN] = &gpu_reduction_op,
    [MIAI_OP_REDUCE_PROD] = &gpu_reduction_op,
    [MIAI_OP_REDUCE_MIN] = &gpu_reduction_op,
    [MIAI_OP_REDUCE_MAX] = &gpu_reduction_op,
    [MIAI_OP_REDUCE_AND] = &gpu_bitwise_reduction_op,
    [MIAI_OP_REDUCE_OR] = &gpu_bitwise_reduction_op,
    [MIAI_OP_REDUCE_XOR] = &gpu_bitwise_reduction_op,
    [MIAI_OP_RESHAPE] = &gpu_view_op,
    [MIAI_OP_TRANSPOSE] = &gpu_view_op,
    [MIAI_OP_EXPAND] = &gpu_view_op,
    [MIAI_OP_SLICE] = &gpu_view_op,
    [MIAI_OP_CONCAT] = &gpu_concat_op,
    [MIAI_OP_GATHER] = &gpu_gather_op,
    [MIAI_OP_MATMUL] = &gpu_matmul_op,
    [MIAI_OP_CONV] = &gpu_conv_op,
    [MIAI_OP_MATMUL_INTEGER] = &gpu_matmul_integer_op,
    [MIAI_OP_CONV_INTEGER] = &gpu_conv_integer_op,
    [MIAI_OP_MAX_POOL] = &gpu_pool_op,
    [MIAI_OP_AVERAGE_POOL] = &gpu_pool_op,
    [MIAI_OP_SOFTMAX] = &gpu_softmax_op,
    [MIAI_OP_LAYER_NORMALIZATION] = &gpu_norm_op,
    [MIAI_OP_RMS_NORMALIZATION] = &gpu_norm_op,
    [MIAI_OP_ROTARY_EMBEDDING] = &gpu_rotary_op,
    [MIAI_OP_ATTENTION] = &gpu_attention_op,
    [MIAI_OP_CUM_SUM] = &gpu_cumulative_sum_op,
    [MIAI_OP_ARG_SORT] = &gpu_arg_sort_op,
    [MIAI_OP_SCATTER_ELEMENTS] = &gpu_scatter_op,
    [MIAI_OP_ROI_ALIGN] = &gpu_roi_align_op,
};
/* clang-format on */

const gpu_op *gpu_op_for(miai_op op) {
    return (size_t)op < sizeof table / sizeof(gpu_op *) ? table[op] : NULL;
}

/* Kernels index with 32 bits. */
static bool fits(const gpu_device *device, const miai_node *node) {
    return miai_node_count(node) <= INT32_MAX && miai_node_bytes(node) <= device->limits.buffer_bytes &&
           (device->limits.has_int64 || miai_dtype_size(node->dtype) < sizeof(int64_t));
}

bool gpu_supports(void *device, const miai_node *node) {
    bool all_fit = fits(device, node);
    for (size_t i = 0; i < node->input_count; i++) {
        all_fit = all_fit && fits(device, node->inputs[i]);
    }
    const gpu_op *op = gpu_op_for(node->op);
    return all_fit && (op ? !op->supports || op->supports(device, node) : gpu_has_expression(node));
}
