/* Ops on tensors of [batch, tokens, heads * size]: Attention and RotaryEmbedding. */
#include "gpu/epilogue.h"
#include "gpu/ops/attention_operands.h"
#include "gpu/ops/matrix_attention.h"
#include "gpu/ops/op.h"
#include "gpu/ops/tiled_attention.h"
#include "gpu/ops/vector_width.h"
#include "gpu/sources.h"

/* The widest key and value heads, added together. Wider ones are lowered to GEMMs. */
#define WIDEST_HEADS_ON_A_CPU 192
#define WIDEST_HEADS 256

/* For attention.cl. */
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
    size_t starts = (size_t)head_pairs;
    starts |= gpu_pass_tokens(&call, "x", node->inputs[0], false);
    starts |= gpu_pass_tokens(&call, "cosines", node->inputs[1], false);
    starts |= gpu_pass_tokens(&call, "sines", node->inputs[2], false);
    size_t width = !b->device->limits.is_cpu && starts % 4 == 0 ? 4 : 1;
    gpu_define_width(&call, width, (int64_t)starts);
    gpu_define(&call, "INTERLEAVED", node->attrs->interleaved != 0);
    gpu_pass_uint(&call, "count", (int64_t)count);
    gpu_pass_divisor(&call, "tokens", node->shape[1]);
    gpu_pass_divisor(&call, "token_pairs", node->shape[2] / 2);
    gpu_pass_divisor(&call, "head_pairs", head_pairs);
    gpu_pass_vector_epilogue(&call, NULL, width);
    gpu_call_end(&call, gpu_source_rotary, gpu_grid_1d(b, count / width));
}

static bool tile_fits(const gpu_limits *limits, const miai_node *node, int64_t keys) {
    return (size_t)(keys * (gpu_key_size(node) + gpu_value_size(node))) * sizeof(float) <= limits->local_memory_bytes;
}

static bool supports_attention(const gpu_device *device, const miai_node *node) {
    if (device->host->reproducible) {
        return gpu_is_f32(device, node);
    }
    int64_t widest = device->limits.is_cpu ? WIDEST_HEADS_ON_A_CPU : WIDEST_HEADS;
    return gpu_is_f32(device, node) && gpu_key_size(node) > 0 && gpu_key_size(node) + gpu_value_size(node) <= widest &&
           tile_fits(&device->limits, node, key_tiles[0]);
}

/* On a CPU device, or a GPU that fits no tiling, a work-group is one thread. */
static attention_tiling choose_tiling(gpu_builder *b, const miai_node *node) {
    const miai_knob knobs[] = {
        [KNOB_THREADS] = {"group_x", sizeof thread_counts / sizeof *thread_counts, thread_counts, NULL},
        [KNOB_KEY_TILE] = {"staged_keys", sizeof key_tiles / sizeof *key_tiles, key_tiles, NULL},
        [KNOB_QUERIES] = gpu_width_knob(b, "vector_width"),
    };
    attention_tiling usual;
    if (b->device->limits.is_cpu || !gpu_default_attention_tiling(b, node, &usual)) {
        usual = (attention_tiling){1, (size_t)key_tiles[0], (size_t)gpu_default_width(b, 1)};
    }
    int64_t values[] = {
        [KNOB_THREADS] = (int64_t)usual.threads,
        [KNOB_KEY_TILE] = (int64_t)usual.keys,
        [KNOB_QUERIES] = (int64_t)usual.queries,
    };
    gpu_choose(b, knobs, ATTENTION_KNOB_COUNT, values);
    return (attention_tiling){(size_t)values[KNOB_THREADS], (size_t)values[KNOB_KEY_TILE],
                              (size_t)values[KNOB_QUERIES]};
}

/* A thread has a query in each lane of its vectors. */
static void build_attention_by_lanes(gpu_builder *b, const miai_node *node, attention_tiling tiling) {
    if (!tile_fits(&b->device->limits, node, (int64_t)tiling.keys)) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "the tile of keys and values does not fit in local memory");
    }
    size_t blocks = divide_up((size_t)node->shape[1], tiling.threads * tiling.queries);
    gpu_call call = gpu_call_begin(b, "attention");
    gpu_define(&call, "WIDTH", (int64_t)tiling.queries);
    gpu_define(&call, "KEY_TILE", (int64_t)tiling.keys);
    gpu_define(&call, "COMPENSATED", node->inputs[1]->shape[1] > MAX_UNCOMPENSATED_KEYS);
    gpu_pass_attention(&call, node, blocks, false);
    gpu_pass_epilogue(&call, NULL);
    size_t groups = (size_t)(node->shape[0] * node->attrs->q_num_heads) * blocks;
    gpu_call_end(&call, gpu_source_attention, (gpu_grid){{groups, 1, 1}, tiling.threads, 1});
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
    attention_tiling tiling = choose_tiling(b, node);
    bool is_tiled = !b->device->limits.is_cpu && tiling.threads > 1;
    (is_tiled ? gpu_tiled_attention : build_attention_by_lanes)(b, node, tiling);
}

const gpu_op gpu_rotary_op = {.supports = gpu_is_f32, .build = build_rotary};
const gpu_op gpu_attention_op = {.supports = supports_attention, .build = build_attention};
