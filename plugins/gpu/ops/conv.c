/* Conv: chooses between Winograd's method, the depthwise kernel and a GEMM with implicit im2col. All use NHWC. */
#include "gpu/ops/conv_filters.h"
#include "gpu/ops/defined_winograd.h"
#include "gpu/ops/depthwise.h"
#include "gpu/ops/matrix_gemm.h"
#include "gpu/ops/op.h"
#include "gpu/ops/operands.h"
#include "gpu/ops/vector_width.h"
#include "gpu/ops/winograd.h"

enum {
    KNOB_WINOGRAD_TILE = GEMM_KNOB_COUNT,
    KNOB_TRANSFORM_WIDTH,
    WINOGRAD_KNOB_COUNT
};

/* With fewer input or output channels, the transforms cost more than they save. */
#define WINOGRAD_MIN_CHANNELS 16

static const int64_t winograd_tiles[] = {0, 2, 4};
static const char *const winograd_labels[] = {"none", "2x2", "4x4"};

static bool is_pointwise(const miai_node *node) {
    const miai_attrs *attrs = node->attrs;
    bool pointwise = attrs->group == 1;
    for (size_t side = 0; side < 2; side++) {
        pointwise = pointwise && attrs->kernel_shape.items[side] == 1 && attrs->strides.items[side] == 1 &&
                    attrs->pads.items[side] == 0 && attrs->pads.items[2 + side] == 0;
    }
    return pointwise;
}

static void build_im2col(gpu_builder *b, const miai_node *node, gemm_knob_set *set) {
    const miai_node *weights = node->inputs[1];
    gpu_gemm gemm = gpu_conv_as_gemm(node, (size_t)node->attrs->group);
    bool as_half = gpu_gemm_needs_half(b, set->values);
    gemm.lhs = gpu_dense_operand(b, node->inputs[0], gpu_nhwc, as_half);
    gemm.lhs_row_stride = (size_t)node->inputs[0]->shape[1];
    gemm.lhs_batch_stride = gemm.channels;
    gemm.im2col_of = is_pointwise(node) ? NULL : node;
    gpu_conv_filters(b, &gemm, weights, as_half);
    if (!weights->data) {
        set->values[KNOB_WIDTH] = (int64_t)gpu_width_dividing(set->values[KNOB_WIDTH], gemm.columns);
    }
    gpu_name_step(b, "conv_%s_%s", gemm.im2col_of ? "im2col" : "1x1", gpu_gemm_algorithm_name(b, set->values));
    gpu_gemm_with_epilogue(b, &gemm, set->values);
}

static int64_t default_tile(const gpu_builder *b, const miai_node *node) {
    /* Tensor cores do the whole convolution sooner than memory can carry Winograd's points. */
    gpu_gemm direct = gpu_conv_as_gemm(node, 1);
    if (b->device->limits.matrix_unit == GPU_TENSOR_CORES && gpu_matrix_gemm_applies(b, &direct)) {
        return 0;
    }
    if (node->shape[1] < WINOGRAD_MIN_CHANNELS || node->inputs[0]->shape[1] < WINOGRAD_MIN_CHANNELS) {
        return 0;
    }
    return node->shape[2] > 2 && node->shape[3] > 2 ? 4 : 2;
}

/* Whether the depthwise kernel sums in the order of docs/arithmetic.md. */
static bool is_one_chain(const miai_node *weights) {
    return weights->shape[1] == 1 && weights->shape[2] * weights->shape[3] <= MIAI_DOT_BLOCK;
}

static void build_conv(gpu_builder *b, const miai_node *node) {
    bool is_defined = b->device->host->reproducible;
    if (gpu_depthwise_applies(node) && (!is_defined || is_one_chain(node->inputs[1]))) {
        gpu_build_depthwise(b, node);
        return;
    }
    bool applies = !is_defined && gpu_winograd_applies(node);
    int64_t usual_tile = applies ? default_tile(b, node) : 0;
    gpu_gemm sizes = usual_tile ? gpu_winograd_as_gemm(node, (size_t)usual_tile)
                                : gpu_conv_as_gemm(node, (size_t)node->attrs->group);
    gemm_knob_set set;
    gpu_gemm_knobs(b, &sizes, &set);
    set.knobs[KNOB_WINOGRAD_TILE] = (miai_knob){"winograd_tile", 3, winograd_tiles, winograd_labels};
    set.knobs[KNOB_TRANSFORM_WIDTH] = gpu_width_knob(b, "transform_width");
    set.values[KNOB_WINOGRAD_TILE] = usual_tile;
    set.values[KNOB_TRANSFORM_WIDTH] = gpu_default_width(b, 1);
    gpu_choose(b, set.knobs, applies ? WINOGRAD_KNOB_COUNT : GEMM_KNOB_COUNT, set.values);
    if (is_defined && miai_winograd_tile(node)) {
        gpu_build_defined_winograd(b, node, set.values);
        return;
    }
    size_t tile = (size_t)set.values[KNOB_WINOGRAD_TILE];
    if (tile == 0) {
        build_im2col(b, node, &set);
        return;
    }
    gpu_name_step(b, "conv_winograd_f%zux%zu_%s", tile, tile, gpu_gemm_algorithm_name(b, set.values));
    gpu_build_winograd(b, node, tile, set.values[KNOB_TRANSFORM_WIDTH], set.values);
}

const gpu_op gpu_conv_op = {.supports = gpu_is_f32, .build = build_conv};
