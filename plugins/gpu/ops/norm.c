/* Softmax, LayerNormalization and RMSNormalization: each reduces a segment, then rescales its elements. */
#include "gpu/ops/op.h"
#include "gpu/ops/operands.h"
#include "gpu/ops/segmented_reduce.h"
#include "gpu/sources.h"

static void build_softmax(gpu_builder *b, const miai_node *node) {
    gpu_segments segments = gpu_segments_of(b, node->inputs[0], 1U << node->attrs->axis, false);
    gpu_call call = gpu_call_begin(b, "softmax");
    gpu_grid grid = gpu_pass_segments(&call, &segments);
    gpu_pass_flat_epilogue(&call, node, segments.order);
    gpu_call_end(&call, gpu_source_softmax, grid);
}

static void build_norm(gpu_builder *b, const miai_node *node) {
    gpu_segments segments = gpu_segments_of(b, node->inputs[0], ~0U << node->attrs->axis, true);
    gpu_view scale = gpu_dense(b, node->inputs[1], NULL);
    gpu_view bias = gpu_bias_view(b, node->input_count > 2 ? node->inputs[2] : NULL);
    gpu_call call = gpu_call_begin(b, "layer_norm");
    gpu_grid grid = gpu_pass_segments(&call, &segments);
    gpu_define(&call, "CENTRED", node->op == MIAI_OP_LAYER_NORMALIZATION);
    gpu_pass_input(&call, "scale", scale);
    gpu_pass_bias(&call, bias);
    gpu_pass_float(&call, "epsilon", (float)node->attrs->epsilon);
    gpu_pass_flat_epilogue(&call, node, segments.order);
    gpu_call_end(&call, gpu_source_norm, grid);
}

const gpu_op gpu_softmax_op = {.supports = gpu_is_f32, .build = build_softmax};
const gpu_op gpu_norm_op = {.supports = gpu_is_f32, .build = build_norm};
