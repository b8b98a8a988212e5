#include "gpu/ops/matrix_attention.h"

#include "gpu/epilogue.h"
#include "gpu/ops/attention_operands.h"
#include "gpu/ops/matrix_unit.h"
#include "gpu/sources.h"

#define SMALLEST_HEAD 8
#define LARGEST_HEAD 128 /* a sub-group holds its queries and their sums in registers */
#define STAGES 2
#define SCRATCH_FLOATS ((size_t)MATRIX_SIDE * MATRIX_SIDE)

/* The sums are not compensated. */
#define MOST_KEYS 8192
#define MOST_HALF_KEYS 65536

enum {
    KNOB_THREADS,
    KNOB_KEY_TILE,
    KNOB_COUNT
};

static const int64_t thread_counts[] = {32, 64, 128};
static const int64_t key_tiles[] = {16, 32, 64};

static size_t queries_of(int64_t threads) {
    return (size_t)threads / MATRIX_SUB_GROUP * MATRIX_SIDE;
}

static size_t blocks_of(const miai_node *node, int64_t threads) {
    return divide_up((size_t)node->shape[1], queries_of(threads));
}

static size_t groups_of(const miai_node *node, int64_t threads) {
    return (size_t)(node->shape[0] * node->attrs->q_num_heads) * blocks_of(node, threads);
}

static size_t scratch_floats(const gpu_builder *b) {
    return b->device->limits.matrix_unit == GPU_TENSOR_CORES ? 0 : SCRATCH_FLOATS;
}

static size_t local_bytes(const gpu_builder *b, const miai_node *node, int64_t threads, int64_t keys) {
    size_t key_size = round_up((size_t)gpu_key_size(node), MATRIX_SIDE);
    size_t value_size = round_up((size_t)gpu_value_size(node), MATRIX_SIDE);
    size_t tiles = gpu_matrix_tile_bytes(b, queries_of(threads) + STAGES * (size_t)keys, key_size) +
                   gpu_matrix_tile_bytes(b, STAGES * (size_t)keys, value_size);
    return (size_t)threads / MATRIX_SUB_GROUP * scratch_floats(b) * sizeof(float) +
           larger(tiles, gpu_matrix_band_bytes(queries_of(threads), value_size));
}

static bool fits(const gpu_builder *b, const miai_node *node, int64_t threads, int64_t keys) {
    return (size_t)threads <= b->max_group_size &&
           local_bytes(b, node, threads, keys) <= b->device->limits.local_buffer_bytes;
}

static bool is_usual_head(int64_t size) {
    return size >= SMALLEST_HEAD && size <= LARGEST_HEAD && size % 4 == 0;
}

bool gpu_matrix_attention_applies(const gpu_builder *b, const miai_node *node) {
    int64_t keys = node->inputs[1]->shape[1];
    return gpu_matrix_unit_applies(b, GPU_MATRIX_ATTENTION, 3) && is_usual_head(gpu_key_size(node)) &&
           is_usual_head(gpu_value_size(node)) && keys > 0 &&
           keys <= (b->device->precision == MIAI_PRECISION_HALF ? MOST_HALF_KEYS : MOST_KEYS) &&
           fits(b, node, thread_counts[0], key_tiles[0]);
}

/* The largest work-groups that have queries to take and leave no core idle, and then the most keys that fit twice. */
static void set_defaults(const gpu_builder *b, const miai_node *node, int64_t *values) {
    const gpu_limits *limits = &b->device->limits;
    int64_t threads = thread_counts[2];
    while (threads > thread_counts[0] &&
           (groups_of(node, threads) < limits->compute_units || queries_of(threads / 2) >= (size_t)node->shape[1] ||
            !fits(b, node, threads, key_tiles[0]))) {
        threads /= 2;
    }
    int64_t keys = key_tiles[2];
    while (keys > key_tiles[0] && 2 * local_bytes(b, node, threads, keys) > limits->local_buffer_bytes) {
        keys /= 2;
    }
    values[KNOB_THREADS] = threads;
    values[KNOB_KEY_TILE] = keys;
}

/* With 128 threads in a group, these leave each thread 128, 168 or 255 registers. */
static int64_t groups_per_core(const miai_node *node) {
    int64_t sizes = gpu_key_size(node) + gpu_value_size(node);
    if (sizes > LARGEST_HEAD) {
        return 2;
    }
    return sizes > LARGEST_HEAD / 2 ? 3 : 4;
}

void gpu_build_matrix_attention(gpu_builder *b, const miai_node *node) {
    const miai_knob knobs[] = {
        [KNOB_THREADS] = {"group_x", sizeof thread_counts / sizeof *thread_counts, thread_counts, NULL},
        [KNOB_KEY_TILE] = {"staged_keys", sizeof key_tiles / sizeof *key_tiles, key_tiles, NULL},
    };
    int64_t values[KNOB_COUNT];
    set_defaults(b, node, values);
    gpu_choose(b, knobs, KNOB_COUNT, values);
    int64_t threads = values[KNOB_THREADS];
    gpu_name_step(b, "attention_matrix_unit");
    gpu_call call = gpu_matrix_call_begin(b, "matrix_attention");
    gpu_define(&call, "KEY_TILE", values[KNOB_KEY_TILE]);
    gpu_define(&call, "GROUPS_PER_CORE", groups_per_core(node));
    gpu_define(&call, "SCRATCH_FLOATS", (int64_t)scratch_floats(b));
    gpu_pass_local_buffer(&call, local_bytes(b, node, threads, values[KNOB_KEY_TILE]));
    size_t starts =
        gpu_pass_attention(&call, node, blocks_of(node, threads), b->device->precision == MIAI_PRECISION_HALF);
    gpu_define(&call, "STEP", gpu_matrix_copy_step(b, starts));
    gpu_pass_wide_epilogue(&call, NULL, (size_t)gpu_value_size(node));
    gpu_matrix_call_end(&call, gpu_source_matrix_attention,
                        (gpu_grid){{groups_of(node, threads), 1, 1}, (size_t)threads, 1});
}
