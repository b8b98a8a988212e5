/* MaxPool, AveragePool and RoiAlign, on NHWC images. */
#include "gpu/epilogue.h"
#include "gpu/ops/op.h"
#include "gpu/ops/operands.h"
#include "gpu/ops/vector_width.h"
#include "gpu/sources.h"

#define PLAIN_TAPS 1024 /* a larger window is summed in blocks, as docs/arithmetic.md says */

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
    size_t width = !b->device->limits.is_cpu && gpu_is_aligned(image, (size_t)node->shape[1], 4) ? 4 : 1;
    gpu_call call = gpu_call_begin(b, "pool");
    gpu_define_width(&call, width, image.offset);
    gpu_define(&call, "IS_MAX", node->op == MIAI_OP_MAX_POOL);
    size_t taps = miai_shape_count(2, node->attrs->kernel_shape.items);
    gpu_define(&call, "COMPENSATED", node->op == MIAI_OP_AVERAGE_POOL && taps > PLAIN_TAPS);
    text_add(&call.definitions, "%s", gpu_source_sums);
    gpu_pass_input(&call, "image", image);
    gpu_pass_windows(&call, node);
    gpu_pass_uint(&call, "taps_down", node->attrs->kernel_shape.items[0]);
    gpu_pass_uint(&call, "counted_height", node->attrs->count_include_pad ? padded_size(node, 0) : 0);
    gpu_pass_uint(&call, "counted_width", node->attrs->count_include_pad ? padded_size(node, 1) : 0);
    gpu_pass_uint(&call, "count", (int64_t)miai_node_count(node));
    gpu_pass_divisor(&call, "channels", node->shape[1]);
    gpu_pass_vector_epilogue(&call, gpu_nhwc, width);
    gpu_call_end(&call, gpu_source_pool, gpu_grid_1d(b, miai_node_count(node) / width));
}

static void build_roi_align(gpu_builder *b, const miai_node *node) {
    const miai_node *x = node->inputs[0];
    gpu_view images = gpu_dense(b, x, gpu_nhwc);
    gpu_view indices = gpu_dense(b, node->inputs[1], NULL);
    gpu_view boxes = gpu_dense(b, node->inputs[2], NULL);
    gpu_call call = gpu_call_begin(b, "roi_align");
    gpu_define(&call, "AVERAGE", node->attrs->pooling == MIAI_POOLING_AVERAGE);
    gpu_define(&call, "MAX_PIXEL", node->attrs->pooling == MIAI_POOLING_MAX_PIXEL);
    gpu_define(&call, "SIGNED_INDICES", miai_dtype_is_signed(indices.dtype));
    text_add(&call.definitions, "#define WIDE_INDEX %s\n", b->device->limits.has_int64 ? "ulong" : "uint");
    gpu_pass_input(&call, "images", images);
    gpu_pass_input(&call, "indices", indices);
    gpu_pass_input(&call, "boxes", boxes);
    gpu_pass_uint(&call, "count", (int64_t)miai_node_count(node));
    gpu_pass_uint(&call, "batch", x->shape[0]);
    gpu_pass_uint(&call, "height", x->shape[2]);
    gpu_pass_uint(&call, "width", x->shape[3]);
    gpu_pass_float(&call, "ratio", (float)node->attrs->sampling_ratio);
    gpu_pass_divisor(&call, "channels", node->shape[1]);
    gpu_pass_divisor(&call, "bins_down", node->shape[2]);
    gpu_pass_divisor(&call, "bins_across", node->shape[3]);
    gpu_pass_epilogue(&call, gpu_nhwc);
    gpu_call_end(&call, gpu_source_roi_align, gpu_grid_1d(b, miai_node_count(node)));
}

const gpu_op gpu_roi_align_op = {.supports = gpu_is_f32, .build = build_roi_align};
const gpu_op gpu_pool_op = {.supports = supports_pool, .build = build_pool};
