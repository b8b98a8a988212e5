#include "gpu/ops/defined_winograd.h"

#include "common/winograd_scalar.h"
#include "gpu/epilogue.h"
#include "gpu/ops/gemm.h"
#include "gpu/ops/operands.h"
#include "gpu/sources.h"

typedef struct tiled_conv {
    const miai_node *conv;
    winograd_layer layer;
    size_t tiles_across; /* with those that only the later pieces read */
    size_t count;
    gpu_view images;
} tiled_conv;

static float transformed_filter(const miai_node *weights, const gpu_gemm *gemm, size_t frequency, size_t k,
                                size_t column) {
    const winograd_tiling *tiling = gemm->packing;
    size_t pair = column * tiling->channels + k % tiling->channels;
    const float *taps = (const float *)weights->data + pair * tiling->taps[0] * tiling->taps[1];
    return winograd_weight(tiling, taps, k / tiling->channels, frequency);
}

static gpu_call begin_call(gpu_builder *b, const char *name, const tiled_conv *tiles) {
    const winograd_layer *layer = &tiles->layer;
    gpu_call call = gpu_call_begin(b, name);
    gpu_define(&call, "IS_LINE", layer->tiling.is_line);
    gpu_define(&call, "TILE", (int64_t)layer->tiling.tile[1]);
    gpu_pass_uint(&call, "tiles", (int64_t)tiles->count);
    gpu_pass_divisor(&call, "bands", (int64_t)layer->bands);
    gpu_pass_divisor(&call, "tiles_across", (int64_t)tiles->tiles_across);
    gpu_pass_divisor(&call, "channels", (int64_t)layer->tiling.channels);
    gpu_pass_uint(&call, "taps_across", (int64_t)layer->tiling.taps[1]);
    gpu_pass_uint(&call, "dilation", (int64_t)layer->dilation);
    gpu_pass_uint(&call, "height", (int64_t)layer->out_size[0]);
    gpu_pass_uint(&call, "width", (int64_t)layer->out_size[1]);
    gpu_pass_uint(&call, "in_height", (int64_t)layer->in_size[0]);
    gpu_pass_uint(&call, "in_width", (int64_t)layer->in_size[1]);
    gpu_pass_uint(&call, "pad_y", (int64_t)layer->pads[0]);
    gpu_pass_uint(&call, "pad_x", (int64_t)layer->pads[1]);
    return call;
}

static void end_call(gpu_call *call, const char *body, size_t threads) {
    gpu_call_end_joined(call, gpu_source_defined_winograd_tile, gpu_source_winograd_transforms, body,
                        gpu_grid_1d(call->builder, threads));
}

static gpu_view find_energies(gpu_builder *b, const tiled_conv *tiles) {
    size_t points = miai_node_count(tiles->conv->inputs[0]) / tiles->layer.tiling.channels;
    gpu_view energies = gpu_temporary(b, MIAI_F32, false, points);
    gpu_call call = gpu_call_begin(b, "defined_winograd_energy");
    gpu_pass_uint(&call, "points", (int64_t)points);
    gpu_pass_uint(&call, "channels", (int64_t)tiles->layer.tiling.channels);
    gpu_pass_input(&call, "images", tiles->images);
    gpu_pass_output(&call, "energies", energies);
    gpu_call_end(&call, gpu_source_defined_winograd_energy, gpu_grid_1d(b, points));
    return energies;
}

static gpu_view mark_tiles(gpu_builder *b, const tiled_conv *tiles) {
    gpu_view energies = find_energies(b, tiles);
    gpu_view use_direct = gpu_temporary(b, MIAI_I32, false, tiles->count);
    gpu_call call = begin_call(b, "defined_winograd_mark", tiles);
    gpu_pass_uint(&call, "reach", (int64_t)tiles->layer.tiling.reach[1]);
    gpu_pass_float(&call, "least_energy", WINOGRAD_LEAST_ENERGY);
    gpu_pass_float(&call, "energy_ratio", WINOGRAD_ENERGY_RATIO);
    gpu_pass_input(&call, "energies", energies);
    gpu_pass_output(&call, "use_direct", use_direct);
    end_call(&call, gpu_source_defined_winograd_mark, tiles->count);
    return use_direct;
}

static gpu_view transform_input(gpu_builder *b, const tiled_conv *tiles, const gpu_gemm *gemm) {
    gpu_view points = gpu_temporary(b, MIAI_F32, false, gemm->batch * gemm->lhs_batch_stride);
    gpu_call call = begin_call(b, "defined_winograd_input", tiles);
    gpu_pass_input(&call, "images", tiles->images);
    gpu_pass_output(&call, "points", points);
    end_call(&call, gpu_source_defined_winograd_input, gemm->lhs_batch_stride);
    return points;
}

static void transform_output(gpu_builder *b, const tiled_conv *tiles, const gpu_gemm *gemm, gpu_view points) {
    const miai_node *conv = tiles->conv;
    gpu_view use_direct = mark_tiles(b, tiles);
    gpu_view weights = gpu_dense(b, conv->inputs[1], NULL);
    gpu_view bias = gpu_bias_view(b, conv->input_count > 2 ? conv->inputs[2] : NULL);
    gpu_call call = begin_call(b, "defined_winograd_output", tiles);
    gpu_define(&call, "DOT_BLOCK", MIAI_DOT_BLOCK);
    gpu_pass_divisor(&call, "filters", (int64_t)gemm->columns);
    gpu_pass_uint(&call, "point_rows", (int64_t)gemm->rows);
    gpu_pass_uint(&call, "point_row", (int64_t)gemm->rhs_row_stride);
    gpu_pass_input(&call, "images", tiles->images);
    gpu_pass_input(&call, "points", points);
    gpu_pass_input(&call, "use_direct", use_direct);
    gpu_pass_input(&call, "weights", weights);
    gpu_pass_bias(&call, bias);
    gpu_pass_epilogue(&call, gpu_nhwc);
    end_call(&call, gpu_source_defined_winograd_output, gemm->rows * gemm->columns);
}

/* A row of the GEMM goes on into the next tiles, one for each further piece of the filter. */
void gpu_build_defined_winograd(gpu_builder *b, const miai_node *conv, const int64_t *knobs) {
    tiled_conv tiles = {.conv = conv, .layer = winograd_layer_of(conv)};
    const winograd_tiling *tiling = &tiles.layer.tiling;
    gpu_name_step(b, "conv_winograd_f%zux%zu_%s", tiling->tile[0], tiling->tile[1], gpu_gemm_algorithm_name(b, knobs));
    tiles.images = gpu_dense(b, conv->inputs[0], gpu_nhwc);
    tiles.tiles_across = tiles.layer.tiles_across + tiling->pieces - 1;
    tiles.count = (size_t)conv->shape[0] * tiles.layer.bands * tiles.tiles_across;
    gpu_gemm gemm = {
        .batch = tiling->span[0] * tiling->span[1],
        .rows = tiles.count - (tiling->pieces - 1),
        .columns = tiles.layer.filters,
        .taps = 1,
        .channels = tiling->pieces * tiling->channels,
        .lhs_row_stride = tiling->channels,
        .lhs_batch_stride = tiles.count * tiling->channels,
        .packing = tiling,
    };
    gemm.lhs = transform_input(b, &tiles, &gemm);
    gpu_gemm_pack_rhs(b, &gemm, gemm.batch, conv->inputs[1], transformed_filter, "defined winograd");
    transform_output(b, &tiles, &gemm, gpu_gemm_to_temporary(b, &gemm, knobs));
}
