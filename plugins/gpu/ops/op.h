/* How each op that is not elementwise becomes launches. */
#ifndef MIAI_GPU_OPS_OP_H
#define MIAI_GPU_OPS_OP_H

#include "gpu/builder.h"

typedef struct gpu_op {
    /* The op's own limits, beyond those of size and type that hold for all ops. NULL accepts every node. */
    bool (*supports)(const gpu_device *device, const miai_node *node);

    /* Adds the step's launches. The last one must call gpu_pass_epilogue, unless has_no_epilogue is set. */
    gpu_build_fn build;

    /* If true, nothing is fused into the node, and `build` must give the node its view. */
    bool has_no_epilogue;
} gpu_op;

extern const gpu_op gpu_view_op;
extern const gpu_op gpu_concat_op;
extern const gpu_op gpu_gather_op;
extern const gpu_op gpu_matmul_op;
extern const gpu_op gpu_conv_op;
extern const gpu_op gpu_matmul_integer_op;
extern const gpu_op gpu_conv_integer_op;
extern const gpu_op gpu_reduction_op;
extern const gpu_op gpu_bitwise_reduction_op;
extern const gpu_op gpu_pool_op;
extern const gpu_op gpu_roi_align_op;
extern const gpu_op gpu_softmax_op;
extern const gpu_op gpu_norm_op;
extern const gpu_op gpu_rotary_op;
extern const gpu_op gpu_attention_op;
extern const gpu_op gpu_cumulative_sum_op;
extern const gpu_op gpu_arg_sort_op;
extern const gpu_op gpu_scatter_op;

/* For `supports`: other float types are declined, and the core lowers them through Cast. */
static inline bool gpu_is_f32(const gpu_device *device, const miai_node *node) {
    (void)device;
    return node->dtype == MIAI_F32;
}

#endif
