/* MaxPool and AveragePool, on NHWC images. */
#include "gpu/epilogue.h"
#include "gpu/ops/op.h"
#include "gpu/ops/operands.h"
#include "gpu/sources.h"

static int64_t padded_size(const miai_node *node, size_t side) {
    const int64_t *pads = node->attrs->pads.items;
    return pads[side] + node->inputs[0]->shape[2 + side] + pads[2 + side];
}

/* With ceil_mode, the last window may end up to a stride past the padding. Its coordinates must fit 32 bits. */
static bool supports_pool(const gpu_device *device, const miai_node *node) {
    bool fits = gpu_is_f32(device, node);
    for (size_t side = 0; side < 2; side++) {
        fits = fits && padded_size(node, side) <= INT32_MAX && node->attrs->strides.items[side] <= INT32_MAX;
    }
    return fits;
}

static void build_pool(gpu_builder *b, const miai_node *node) {
    gpu_view image = gpu_dense(b, node->inputs[0], gpu_nhwc);
    gpu_call call = gpu_call_begin(b, "pool");
    gpu_define(&call, "IS_MAX", node->op == MIAI_OP_MAX_POOL);
    size_t taps = miai_shape_count(2, node->attrs->kernel_shape.items);
    gpu_define(&call, "COMPENSATED", node->op == MIAI_OP_AVERAGE_POOL && taps > GPU_MAX_UNCOMPENSATED_TERMS);
    gpu_pass_input(&call, "image", image);
    gpu_pass_windows(&call, node);
    gpu_pass_uint(&call, "taps_down", node->attrs->kernel_shape.items[0]);
    gpu_pass_uint(&call, "counted_height", node->attrs->count_include_pad ? padded_size(node, 0) : 0);
    gpu_pass_uint(&call, "counted_width", node->attrs->count_include_pad ? padded_size(node, 1) : 0);
    gpu_pass_uint(&call, "count", (int64_t)miai_node_count(node));
    gpu_pass_divisor(&call, "channels", node->shape[1]);
    gpu_pass_epilogue(&call, gpu_nhwc);
    gpu_call_end(&call, gpu_source_pool, gpu_grid_1d(b, miai_node_count(node)));
}

const gpu_op gpu_pool_op = {.supports = supports_pool, .build = build_pool};
