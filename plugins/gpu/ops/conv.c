/* Conv: by Winograd's method, depthwise, or as a product of windows and filters. Images are channels last. */
#include "gpu/ops/conv_filters.h"
#include "gpu/ops/depthwise.h"
#include "gpu/ops/op.h"
#include "gpu/ops/operands.h"
#include "gpu/ops/vector_width.h"
#include "gpu/ops/winograd.h"

enum {
    KNOB_WINOGRAD_TILE = PRODUCT_KNOB_COUNT,
    KNOB_TRANSFORM_WIDTH,
    WINOGRAD_KNOB_COUNT
};

/* With fewer channels on either side, the transforms cost more than they save. */
#define WINOGRAD_LEAST_CHANNELS 16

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

static void build_direct(gpu_builder *b, const miai_node *node, knob_set *set) {
    const miai_node *weights = node->inputs[1];
    product work = gpu_conv_sizes(node, (size_t)node->attrs->group);
    work.left = gpu_dense(b, node->inputs[0], gpu_channels_last);
    work.left_row = (size_t)node->inputs[0]->shape[1];
    work.left_matrix = work.channels;
    work.windows_of = is_pointwise(node) ? NULL : node;
    gpu_conv_filters(b, &work, weights);
    if (!weights->data) {
        set->values[KNOB_WIDTH] = (int64_t)gpu_width_dividing(set->values[KNOB_WIDTH], work.columns);
    }
    gpu_name_step(b, "conv_%s_%s", work.windows_of ? "direct" : "1x1", gpu_algorithm_label(set));
    gpu_product_finish(b, &work, set->values);
}

static int64_t default_tile(const miai_node *node) {
    if (node->shape[1] < WINOGRAD_LEAST_CHANNELS || node->inputs[0]->shape[1] < WINOGRAD_LEAST_CHANNELS) {
        return 0;
    }
    return node->shape[2] > 2 && node->shape[3] > 2 ? 4 : 2;
}

static void build_conv(gpu_builder *b, const miai_node *node) {
    if (gpu_depthwise_applies(node)) {
        gpu_build_depthwise(b, node);
        return;
    }
    knob_set set;
    gpu_product_knobs(b, (size_t)(node->shape[1] / node->attrs->group), &set);
    bool applies = gpu_winograd_applies(node);
    set.knobs[KNOB_WINOGRAD_TILE] = (miai_knob){"winograd_tile", 3, winograd_tiles, winograd_labels};
    set.knobs[KNOB_TRANSFORM_WIDTH] = gpu_width_knob(b, "transform_width");
    set.values[KNOB_WINOGRAD_TILE] = applies ? default_tile(node) : 0;
    set.values[KNOB_TRANSFORM_WIDTH] = gpu_default_width(b, 1);
    b->device->host->choose(b->device->host, node, set.knobs, applies ? WINOGRAD_KNOB_COUNT : PRODUCT_KNOB_COUNT,
                            set.values);
    size_t tile = (size_t)set.values[KNOB_WINOGRAD_TILE];
    if (tile == 0) {
        build_direct(b, node, &set);
        return;
    }
    gpu_name_step(b, "conv_winograd_f%zux%zu_%s", tile, tile, gpu_algorithm_label(&set));
    gpu_build_winograd(b, node, tile, set.values[KNOB_TRANSFORM_WIDTH], set.values);
}

const gpu_op gpu_conv_op = {.supports = gpu_is_f32, .build = build_conv};
