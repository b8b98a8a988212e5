#include "gpu/ops/winograd.h"

#include "gpu/epilogue.h"
#include "gpu/half/notes.h"
#include "gpu/ops/operands.h"
#include "gpu/ops/vector_width.h"
#include "gpu/sources.h"

#define ROOT_HALF 0.70710678118654752440
#define ROOT_TWO 1.41421356237309504880

/* Winograd's G. Row i is (1, x, x^2) at interpolation point i, over the product of x's distances to the others. */
static const double filter_transform_2[4][3] = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
static const double filter_transform_4[6][3] = {
    {1, 0, 0},
    {1 / -1.5, ROOT_HALF / -1.5, 0.5 / -1.5},
    {1 / -1.5, -ROOT_HALF / -1.5, 0.5 / -1.5},
    {1 / 6.0, ROOT_TWO / 6, 2 / 6.0},
    {1 / 6.0, -ROOT_TWO / 6, 2 / 6.0},
    {0, 0, 1},
};

bool gpu_winograd_applies(const miai_node *conv) {
    const miai_attrs *attrs = conv->attrs;
    bool applies = conv->inputs[1]->data && attrs->group == 1 && miai_node_count(conv->inputs[0]) > 0;
    for (size_t side = 0; side < 2; side++) {
        applies = applies && attrs->kernel_shape.items[side] == 3 && attrs->strides.items[side] == 1 &&
                  attrs->dilations.items[side] == 1;
    }
    return applies;
}

static float transformed_filter(const miai_node *weights, const gpu_gemm *gemm, size_t point, size_t channel,
                                size_t column) {
    size_t side = gemm->batch == 16 ? 4 : 6;
    const double(*transform)[3] = side == 4 ? filter_transform_2 : filter_transform_4;
    const float *filter = (const float *)weights->data + (column * gemm->channels + channel) * 9;
    const double *down = transform[point / side];
    const double *across = transform[point % side];
    double sum = 0;
    for (size_t y = 0; y < 3; y++, filter += 3) {
        sum += down[y] * (across[0] * filter[0] + across[1] * filter[1] + across[2] * filter[2]);
    }
    return (float)sum;
}

typedef struct tiling {
    const miai_node *conv;
    size_t tile;
    size_t down;
    size_t across;
    size_t count;
    gpu_view images;
    gpu_view use_direct; /* for each tile, whether it needs direct convolution */
} tiling;

/* Passes the arguments that the input and output transforms share. */
static void pass_tiling(gpu_call *call, const tiling *tiles) {
    const miai_node *conv = tiles->conv;
    text_add(&call->definitions, "%s", gpu_source_winograd_tile);
    gpu_define(call, "TILE", (int64_t)tiles->tile);
    gpu_pass_uint(call, "tiles", (int64_t)tiles->count);
    gpu_pass_divisor(call, "tiles_down", (int64_t)tiles->down);
    gpu_pass_divisor(call, "tiles_across", (int64_t)tiles->across);
    gpu_pass_uint(call, "height", conv->shape[2]);
    gpu_pass_uint(call, "width", conv->shape[3]);
    gpu_pass_uint(call, "in_channels", conv->inputs[0]->shape[1]);
    gpu_pass_uint(call, "in_height", conv->inputs[0]->shape[2]);
    gpu_pass_uint(call, "in_width", conv->inputs[0]->shape[3]);
    gpu_pass_uint(call, "pad_y", conv->attrs->pads.items[0]);
    gpu_pass_uint(call, "pad_x", conv->attrs->pads.items[1]);
    gpu_pass_input(call, "images", tiles->images);
}

/* A sub-group has a thread for each vector of channels, up to the work-group's size. On a CPU it is one thread. */
static gpu_grid pass_sub_groups(gpu_call *call, size_t count, size_t vectors) {
    bool has_sub_groups = !call->builder->device->limits.is_cpu;
    size_t work_group_size = gpu_grid_1d(call->builder, count).group_x;
    unsigned bits = 0;
    while (has_sub_groups && (size_t)1 << bits < vectors && work_group_size % ((size_t)2 << bits) == 0) {
        bits++;
    }
    gpu_define(call, "SUB_GROUPS", has_sub_groups);
    gpu_pass_uint(call, "sub_group_bits", bits);
    return gpu_grid_1d(call->builder, count << bits);
}

static gpu_view transform_input(gpu_builder *b, const tiling *tiles, const gpu_gemm *gemm, int64_t widest) {
    size_t width = gpu_width_dividing(widest, gemm->channels);
    gpu_view points = gpu_temporary(b, MIAI_F32, tiles->images.is_f16, gemm->batch * gemm->lhs_batch_stride);
    gpu_call call = gpu_call_begin(b, "winograd_input");
    gpu_define_width(&call, width, tiles->images.offset);
    pass_tiling(&call, tiles);
    gpu_pass_output(&call, "points", points);
    gpu_pass_output(&call, "use_direct", tiles->use_direct);
    gpu_call_end(&call, gpu_source_winograd_input, pass_sub_groups(&call, tiles->count, gemm->channels / width));
    return points;
}

static void transform_output(gpu_builder *b, const tiling *tiles, const gpu_gemm *gemm, gpu_view points,
                             int64_t widest) {
    const miai_node *conv = tiles->conv;
    size_t width = b->device->limits.is_cpu ? (size_t)widest : gpu_width_dividing(widest, gemm->columns);
    size_t vectors = divide_up(gemm->columns, width);
    gpu_view bias = gpu_bias_view(b, conv->input_count > 2 ? conv->inputs[2] : NULL);
    gpu_call call = gpu_call_begin(b, "winograd_output");
    gpu_define_width(&call, width, gemm->scales.offset);
    pass_tiling(&call, tiles);
    gpu_pass_divisor(&call, "vectors", (int64_t)vectors);
    gpu_pass_uint(&call, "channels", (int64_t)gemm->columns);
    gpu_pass_uint(&call, "point_row", (int64_t)gemm->rhs_row_stride);
    gpu_pass_input(&call, "points", points);
    gpu_pass_input(&call, "use_direct", tiles->use_direct);
    gpu_pass_input(&call, "filters", gemm->rhs);
    gpu_define(&call, "HAS_MANY_REGISTERS", b->device->limits.has_many_registers);
    gpu_define(&call, "SCALED", gemm->scales.storage != NULL);
    if (gemm->scales.storage) {
        gpu_pass_input(&call, "scales", gemm->scales);
    }
    gpu_pass_bias(&call, bias);
    if (gpu_cpu_takes_runs(b)) {
        gpu_define(&call, "IN_REGISTERS", false);
        gpu_pass_wide_epilogue(&call, gpu_nhwc, gpu_width_dividing(widest, gemm->columns));
    } else {
        gpu_pass_vector_epilogue(&call, gpu_nhwc, width);
    }
    gpu_call_end(&call, gpu_source_winograd_output, gpu_grid_1d(b, tiles->count * vectors));
}

gpu_gemm gpu_winograd_as_gemm(const miai_node *conv, size_t tile) {
    size_t channels = (size_t)conv->inputs[0]->shape[1];
    size_t tiles =
        (size_t)conv->shape[0] * divide_up((size_t)conv->shape[2], tile) * divide_up((size_t)conv->shape[3], tile);
    return (gpu_gemm){
        .batch = (tile + 2) * (tile + 2),
        .rows = tiles,
        .columns = (size_t)conv->shape[1],
        .taps = 1,
        .channels = channels,
        .lhs_row_stride = channels,
        .lhs_batch_stride = tiles * channels,
    };
}

void gpu_build_winograd(gpu_builder *b, const miai_node *conv, size_t tile, int64_t width, const int64_t *knobs) {
    tiling tiles = {.conv = conv, .tile = tile};
    tiles.images = gpu_dense_operand(b, conv->inputs[0], gpu_nhwc, gpu_gemm_needs_half(b, knobs));
    tiles.down = divide_up((size_t)conv->shape[2], tile);
    tiles.across = divide_up((size_t)conv->shape[3], tile);
    tiles.count = (size_t)conv->shape[0] * tiles.down * tiles.across;
    tiles.use_direct = gpu_temporary(b, MIAI_I32, false, tiles.count);
    gpu_gemm gemm = gpu_winograd_as_gemm(conv, tile);
    gemm.lhs = transform_input(b, &tiles, &gemm, width);
    gpu_gemm_pack_rhs(b, &gemm, gemm.batch, conv->inputs[1], transformed_filter, "winograd");
    transform_output(b, &tiles, &gemm, gpu_gemm_to_temporary(b, &gemm, knobs), width);
    gpu_watch_winograd(b, conv, gemm.lhs.is_f16);
}
