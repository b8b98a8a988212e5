/* Softmax, LayerNormalization and RMSNormalization: each reduces a segment, then rescales its elements. */
#include "gpu/epilogue.h"
#include "gpu/ops/op.h"
#include "gpu/ops/operands.h"
#include "gpu/ops/segmented_reduce.h"
#include "gpu/sources.h"

/* For row_norm.cl. */
#define WIDTH 4
#define USUAL_HELD_VECTORS 4
#define MOST_HELD_VECTORS 8
#define COALESCED_TEAM 8
#define LEAST_GROUP 64
#define LARGEST_TEAM 256

static size_t columns_of(const miai_node *node, const gpu_segments *segments) {
    return node->rank ? (size_t)node->shape[segments->order[node->rank - 1]] : 1;
}

/* The threads that share a segment in row_norm.cl, or 0 if that kernel does not apply. */
static size_t team_size(const gpu_builder *b, const miai_node *node, const gpu_segments *segments) {
    if (b->device->limits.is_cpu || b->device->host->reproducible || b->max_group_size < LEAST_GROUP ||
        segments->inner != 1 || segments->length == 0 || !gpu_is_aligned(segments->view, segments->length, WIDTH) ||
        columns_of(node, segments) % WIDTH != 0) {
        return 0;
    }
    size_t vectors = segments->length / WIDTH;
    size_t team = 1;
    while (2 * team <= smaller(b->max_group_size, LARGEST_TEAM) &&
           vectors > team * (team < COALESCED_TEAM ? 1 : USUAL_HELD_VECTORS)) {
        team *= 2;
    }
    return vectors <= team * MOST_HELD_VECTORS ? team : 0;
}

static void end_row_norm(gpu_call *call, const miai_node *node, const gpu_segments *segments, size_t team) {
    size_t group = larger(team, LEAST_GROUP);
    text_add(&call->definitions, "%s", gpu_source_registers);
    gpu_define(call, "IS_SOFTMAX", node->op == MIAI_OP_SOFTMAX);
    gpu_define(call, "HAS_SHUFFLES", call->builder->device->limits.has_shuffles);
    gpu_define(call, "TEAM", (int64_t)team);
    gpu_define(call, "HELD", (int64_t)divide_up(segments->length, team * WIDTH));
    gpu_pass_input(call, "x", segments->view);
    gpu_pass_uint(call, "rows", (int64_t)segments->outer);
    gpu_pass_uint(call, "length", (int64_t)segments->length);
    gpu_pass_divisor(call, "columns", (int64_t)columns_of(node, segments));
    gpu_pass_wide_epilogue(call, segments->order, WIDTH);
    gpu_call_end(call, gpu_source_row_norm, (gpu_grid){{divide_up(segments->outer * team, group), 1, 1}, group, 1});
}

static void end_general(gpu_call *call, const miai_node *node, const gpu_segments *segments, const char *source) {
    gpu_grid grid = gpu_pass_segments(call, segments);
    gpu_pass_flat_epilogue(call, node, segments->order);
    gpu_call_end(call, source, grid);
}

static void build_softmax(gpu_builder *b, const miai_node *node) {
    gpu_segments segments = gpu_segments_of(b, node->inputs[0], 1U << node->attrs->axis, false);
    size_t team = team_size(b, node, &segments);
    gpu_call call = gpu_call_begin(b, team ? "row_norm" : "softmax");
    if (team) {
        end_row_norm(&call, node, &segments, team);
    } else {
        end_general(&call, node, &segments, gpu_source_softmax);
    }
}

static void build_norm(gpu_builder *b, const miai_node *node) {
    gpu_segments segments = gpu_segments_of(b, node->inputs[0], ~0U << node->attrs->axis, true);
    gpu_view scale = gpu_dense(b, node->inputs[1], NULL);
    gpu_view bias = gpu_bias_view(b, node->input_count > 2 ? node->inputs[2] : NULL);
    size_t team = gpu_is_aligned(scale, 0, WIDTH) && gpu_is_aligned(bias, 0, WIDTH) ? team_size(b, node, &segments) : 0;
    gpu_call call = gpu_call_begin(b, team ? "row_norm" : "layer_norm");
    gpu_define(&call, "CENTRED", node->op == MIAI_OP_LAYER_NORMALIZATION);
    gpu_pass_input(&call, "scale", scale);
    gpu_pass_bias(&call, bias);
    gpu_pass_float(&call, "epsilon", (float)node->attrs->epsilon);
    if (team) {
        end_row_norm(&call, node, &segments, team);
    } else {
        end_general(&call, node, &segments, gpu_source_layer_norm);
    }
}

const gpu_op gpu_softmax_op = {.supports = gpu_is_f32, .build = build_softmax};
const gpu_op gpu_norm_op = {.supports = gpu_is_f32, .build = build_norm};
