/* Ops on tensors of [batch, tokens, heads * size]: Attention and RotaryEmbedding. */
#include "gpu/epilogue.h"
#include "gpu/ops/attention_operands.h"
#include "gpu/ops/matrix_attention.h"
#include "gpu/ops/op.h"
#include "gpu/ops/vector_width.h"
#include "gpu/sources.h"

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

static void build_rotary(gpu_builder *b, const miai_node *node) {
    size_t count = miai_node_count(node) / 2;
    int64_t head_pairs = node->inputs[1]->shape[2];
    gpu_call call = gpu_call_begin(b, "rotary");
    gpu_pass_tokens(&call, "x", node->inputs[0], false);
    gpu_pass_tokens(&call, "cosines", node->inputs[1], false);
    gpu_pass_tokens(&call, "sines", node->inputs[2], false);
    gpu_pass_uint(&call, "count", (int64_t)count);
    gpu_pass_divisor(&call, "tokens", node->shape[1]);
    gpu_pass_divisor(&call, "token_pairs", node->shape[2] / 2);
    gpu_pass_divisor(&call, "head_pairs", head_pairs);
    gpu_pass_uint(&call, "pair_step", node->attrs->interleaved ? 2 : 1);
    gpu_pass_uint(&call, "partner", node->attrs->interleaved ? 1 : head_pairs);
    gpu_pass_epilogue(&call, NULL);
    gpu_call_end(&call, gpu_source_rotary, gpu_grid_1d(b, count));
}

static bool tile_fits(const gpu_limits *limits, const miai_node *node, int64_t keys) {
    return (size_t)(keys * (gpu_key_size(node) + gpu_value_size(node))) * sizeof(float) <= limits->local_memory_bytes;
}

static bool supports_attention(const gpu_device *device, const miai_node *node) {
    if (device->host->reproducible) {
        return gpu_is_f32(device, node);
    }
    return gpu_is_f32(device, node) && gpu_key_size(node) > 0 &&
           gpu_key_size(node) + gpu_value_size(node) <= MAX_REGISTER_FLOATS &&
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
    gpu_choose(b, knobs, ATTENTION_KNOB_COUNT, values);
    if (!tile_fits(limits, node, values[KNOB_KEY_TILE])) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "the tile of keys and values does not fit in local memory");
    }
    if (!limits->is_cpu && values[KNOB_QUERIES] * (gpu_key_size(node) + gpu_value_size(node)) > MAX_REGISTER_FLOATS) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "a thread's queries do not fit its registers");
    }
}

static void build_defined_attention(gpu_builder *b, const miai_node *node) {
    const gpu_limits *limits = &b->device->limits;
    bool holds_query = gpu_key_size(node) > 0 && gpu_key_size(node) <= LARGEST_HELD_QUERY;
    size_t width = holds_query ? (size_t)gpu_default_width(b, 1) : 1;
    size_t threads = limits->is_cpu || b->max_group_size < 64 ? 1 : 64;
    size_t blocks = divide_up((size_t)node->shape[1], threads * width);
    size_t columns = smaller(round_up((size_t)gpu_value_size(node), 8), MOST_COLUMNS);
    size_t pieces = divide_up((size_t)gpu_value_size(node), columns);
    gpu_call call = gpu_call_begin(b, "defined_attention");
    text_add(&call.definitions, "%s", gpu_source_sums);
    gpu_define(&call, "WIDTH", (int64_t)width);
    gpu_define(&call, "HOLDS_QUERY", holds_query);
    gpu_define(&call, "COLUMNS", (int64_t)columns);
    gpu_define(&call, "HAS_GROUPS", node->inputs[1]->shape[1] > GROUP_KEYS);
    gpu_pass_divisor(&call, "pieces", (int64_t)pieces);
    gpu_pass_attention(&call, node, blocks, false);
    gpu_pass_epilogue(&call, NULL);
    size_t groups = (size_t)(node->shape[0] * node->attrs->q_num_heads) * pieces * blocks;
    gpu_call_end(&call, gpu_source_defined_attention, (gpu_grid){{groups, 1, 1}, threads, 1});
}

static void build_attention(gpu_builder *b, const miai_node *node) {
    if (b->device->host->reproducible) {
        build_defined_attention(b, node);
        return;
    }
    if (gpu_matrix_attention_applies(b, node)) {
        gpu_build_matrix_attention(b, node);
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
    gpu_pass_attention(&call, node, blocks, false);
    gpu_pass_epilogue(&call, NULL);
    size_t groups = (size_t)(node->shape[0] * node->attrs->q_num_heads) * blocks;
    gpu_call_end(&call, gpu_source_attention, (gpu_grid){{groups, 1, 1}, (size_t)knobs[KNOB_THREADS], 1});
}

const gpu_op gpu_rotary_op = {.supports = gpu_is_f32, .build = build_rotary};
const gpu_op gpu_attention_op = {.supports = supports_attention, .build = build_attention};
