/* Ops on tensors of [batch, tokens, heads * size]: Attention and RotaryEmbedding. */
#include "gpu/epilogue.h"
#include "gpu/ops/op.h"
#include "gpu/ops/operands.h"
#include "gpu/ops/vector_width.h"
#include "gpu/sources.h"

#include <stdio.h>

#define MAX_REGISTER_FLOATS 192 /* queries and accumulators of one GPU thread */
#define MAX_UNCOMPENSATED_KEYS ((int64_t)4 * GPU_MAX_UNCOMPENSATED_TERMS) /* 8192; the kernel adds keys in batches */

/* For defined_attention.cl. */
#define LARGEST_HELD_QUERY 256
#define MOST_COLUMNS 128
#define GROUP_KEYS 4096

enum {
    KNOB_THREADS,
    KNOB_KEY_TILE,
    KNOB_QUERIES,
    ATTENTION_KNOB_COUNT
};

static const int64_t thread_counts[] = {1, 32, 64, 128, 256};
static const int64_t key_tiles[] = {8, 16, 32, 64}; /* multiples of the kernel's STEP */

/* Defines load_NAME and the strides p.NAME_batch and p.NAME_token. A slice of a wider tensor is read in place. */
static void pass_tokens(gpu_call *call, const char *name, const miai_node *node) {
    gpu_view view = gpu_view_of(call->builder, node);
    if (view.strides[0] < 0 || view.strides[1] < 0 || view.strides[2] != 1) {
        view = gpu_dense(call->builder, node, NULL);
    }
    gpu_pass_input(call, name, view);
    for (size_t axis = 0; axis < 2; axis++) {
        char stride[32];
        (void)snprintf(stride, sizeof stride, "%s_%s", name, axis == 0 ? "batch" : "token");
        gpu_pass_uint(call, stride, node->shape[axis] > 1 ? view.strides[axis] : 0);
    }
}

static void build_rotary(gpu_builder *b, const miai_node *node) {
    size_t count = miai_node_count(node) / 2;
    int64_t head_pairs = node->inputs[1]->shape[2];
    gpu_call call = gpu_call_begin(b, "rotary");
    pass_tokens(&call, "x", node->inputs[0]);
    pass_tokens(&call, "cosines", node->inputs[1]);
    pass_tokens(&call, "sines", node->inputs[2]);
    gpu_pass_uint(&call, "count", (int64_t)count);
    gpu_pass_divisor(&call, "tokens", node->shape[1]);
    gpu_pass_divisor(&call, "token_pairs", node->shape[2] / 2);
    gpu_pass_divisor(&call, "head_pairs", head_pairs);
    gpu_pass_uint(&call, "pair_step", node->attrs->interleaved ? 2 : 1);
    gpu_pass_uint(&call, "partner", node->attrs->interleaved ? 1 : head_pairs);
    gpu_pass_epilogue(&call, NULL);
    gpu_call_end(&call, gpu_source_rotary, gpu_grid_1d(b, count));
}

static int64_t key_size(const miai_node *node) {
    return node->inputs[1]->shape[2] / node->attrs->kv_num_heads;
}

static int64_t value_size(const miai_node *node) {
    return node->inputs[2]->shape[2] / node->attrs->kv_num_heads;
}

static bool tile_fits(const gpu_limits *limits, const miai_node *node, int64_t keys) {
    return (size_t)(keys * (key_size(node) + value_size(node))) * sizeof(float) <= limits->local_memory_bytes;
}

static bool supports_attention(const gpu_device *device, const miai_node *node) {
    if (device->host->reproducible) {
        return gpu_is_f32(device, node);
    }
    return gpu_is_f32(device, node) && key_size(node) > 0 && key_size(node) + value_size(node) <= MAX_REGISTER_FLOATS &&
           tile_fits(&device->limits, node, key_tiles[0]);
}

/* On a CPU device a work-group is one thread, with a query in each lane of its vectors. */
static void choose_knobs(gpu_builder *b, const miai_node *node, int64_t *values) {
    const gpu_limits *limits = &b->device->limits;
    const miai_knob knobs[] = {
        [KNOB_THREADS] = {"group_x", sizeof thread_counts / sizeof *thread_counts, thread_counts, NULL},
        [KNOB_KEY_TILE] = {"staged_keys", sizeof key_tiles / sizeof *key_tiles, key_tiles, NULL},
        [KNOB_QUERIES] = gpu_width_knob(b, "vector_width"),
    };
    values[KNOB_THREADS] = limits->is_cpu || b->max_group_size < 64 ? 1 : 64;
    values[KNOB_KEY_TILE] = !limits->is_cpu && tile_fits(limits, node, 32) ? 32 : key_tiles[0];
    values[KNOB_QUERIES] = gpu_default_width(b, 1);
    b->device->host->choose(b->device->host, node, knobs, ATTENTION_KNOB_COUNT, values);
    if (!tile_fits(limits, node, values[KNOB_KEY_TILE])) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "the tile of keys and values does not fit in local memory");
    }
    if (!limits->is_cpu && values[KNOB_QUERIES] * (key_size(node) + value_size(node)) > MAX_REGISTER_FLOATS) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "a thread's queries do not fit its registers");
    }
}

/* The mask may have any strides. Its offset is added to the unsigned index, so negative strides wrap correctly. */
static void pass_mask(gpu_call *call, const miai_node *mask) {
    static const char *const strides[] = {"mask_batch", "mask_head", "mask_query", "mask_key"};
    gpu_view view = gpu_broadcast(gpu_view_of(call->builder, mask), mask, mask->rank);
    gpu_define(call, "MASK_VARIES_BY_QUERY", mask->shape[2] > 1);
    gpu_pass_indexed(call, "mask", view, false);
    for (size_t axis = 0; axis < 4; axis++) {
        gpu_pass_uint(call, strides[axis], view.strides[axis]);
    }
}

/* What both kernels take. A head's queries are cut into `blocks`, one for each work-group. */
static void pass_attention(gpu_call *call, const miai_node *node, size_t blocks) {
    const miai_attrs *attrs = node->attrs;
    gpu_define(call, "KEY_SIZE", key_size(node));
    gpu_define(call, "VALUE_SIZE", value_size(node));
    gpu_define(call, "HAS_MASK", node->input_count > 3);
    pass_tokens(call, "q", node->inputs[0]);
    pass_tokens(call, "k", node->inputs[1]);
    pass_tokens(call, "v", node->inputs[2]);
    if (node->input_count > 3) {
        pass_mask(call, node->inputs[3]);
    }
    gpu_pass_uint(call, "queries", node->shape[1]);
    gpu_pass_uint(call, "keys", node->inputs[1]->shape[1]);
    gpu_pass_divisor(call, "blocks", (int64_t)blocks);
    gpu_pass_divisor(call, "heads", attrs->q_num_heads);
    gpu_pass_divisor(call, "heads_per_key", attrs->q_num_heads / attrs->kv_num_heads);
    gpu_pass_float(call, "scale", (float)attrs->scale);
    gpu_pass_epilogue(call, NULL);
}

static void build_defined_attention(gpu_builder *b, const miai_node *node) {
    const gpu_limits *limits = &b->device->limits;
    bool holds_query = key_size(node) > 0 && key_size(node) <= LARGEST_HELD_QUERY;
    size_t width = holds_query ? (size_t)gpu_default_width(b, 1) : 1;
    size_t threads = limits->is_cpu || b->max_group_size < 64 ? 1 : 64;
    size_t blocks = divide_up((size_t)node->shape[1], threads * width);
    size_t columns = smaller(round_up((size_t)value_size(node), 8), MOST_COLUMNS);
    size_t pieces = divide_up((size_t)value_size(node), columns);
    gpu_call call = gpu_call_begin(b, "defined_attention");
    text_add(&call.definitions, "%s", gpu_source_sums);
    gpu_define(&call, "WIDTH", (int64_t)width);
    gpu_define(&call, "HOLDS_QUERY", holds_query);
    gpu_define(&call, "COLUMNS", (int64_t)columns);
    gpu_define(&call, "HAS_GROUPS", node->inputs[1]->shape[1] > GROUP_KEYS);
    gpu_pass_divisor(&call, "pieces", (int64_t)pieces);
    pass_attention(&call, node, blocks);
    size_t groups = (size_t)(node->shape[0] * node->attrs->q_num_heads) * pieces * blocks;
    gpu_call_end(&call, gpu_source_defined_attention, (gpu_grid){{groups, 1, 1}, threads, 1});
}

static void build_attention(gpu_builder *b, const miai_node *node) {
    if (b->device->host->reproducible) {
        build_defined_attention(b, node);
        return;
    }
    int64_t knobs[ATTENTION_KNOB_COUNT];
    choose_knobs(b, node, knobs);
    size_t blocks = divide_up((size_t)node->shape[1], (size_t)(knobs[KNOB_THREADS] * knobs[KNOB_QUERIES]));
    gpu_call call = gpu_call_begin(b, "attention");
    gpu_define(&call, "WIDTH", knobs[KNOB_QUERIES]);
    gpu_define(&call, "KEY_TILE", knobs[KNOB_KEY_TILE]);
    gpu_define(&call, "IN_REGISTERS", !b->device->limits.is_cpu);
    gpu_define(&call, "COMPENSATED", node->inputs[1]->shape[1] > MAX_UNCOMPENSATED_KEYS);
    pass_attention(&call, node, blocks);
    size_t groups = (size_t)(node->shape[0] * node->attrs->q_num_heads) * blocks;
    gpu_call_end(&call, gpu_source_attention, (gpu_grid){{groups, 1, 1}, (size_t)knobs[KNOB_THREADS], 1});
}

const gpu_op gpu_rotary_op = {.supports = gpu_is_f32, .build = build_rotary};
const gpu_op gpu_attention_op = {.supports = supports_attention, .build = build_attention};
