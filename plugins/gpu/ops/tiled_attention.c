#include "gpu/ops/tiled_attention.h"

#include "gpu/epilogue.h"
#include "gpu/ops/attention_operands.h"
#include "gpu/sources.h"

#define WIDTH 4 /* of the kernel's vectors */
#define TEAM 8  /* the threads that share a query */
#define USUAL_THREADS 128
#define LEAST_THREADS 32
#define USUAL_KEYS 32
#define USUAL_QUERIES 4
#define MOST_FLOATS 128 /* of a thread's sums and scores; more would spill */

/* The limit on a thread's sums, and also on its share of a tile that is on the way from global memory. */
static size_t usual_floats(const gpu_builder *b) {
    return b->device->limits.has_many_registers ? 32 : 16;
}

static bool is_compensated(const miai_node *node) {
    return node->inputs[1]->shape[1] > GPU_MAX_UNCOMPENSATED_TERMS;
}

static size_t sum_floats(const miai_node *node, attention_tiling tiling) {
    size_t columns = round_up(divide_up((size_t)gpu_value_size(node), TEAM), WIDTH);
    return tiling.queries * columns * (is_compensated(node) ? 2 : 1);
}

static size_t block_size(attention_tiling tiling) {
    return tiling.threads / TEAM * tiling.queries;
}

static size_t blocks_of_head(const miai_node *node, attention_tiling tiling) {
    return divide_up((size_t)node->shape[1], block_size(tiling));
}

static size_t group_count(const miai_node *node, attention_tiling tiling) {
    return (size_t)(node->shape[0] * node->attrs->q_num_heads) * blocks_of_head(node, tiling);
}

/* Counts the vectors of the kernel's four arrays. */
static bool fits_local_memory(const gpu_builder *b, const miai_node *node, attention_tiling tiling) {
    size_t key_row = divide_up((size_t)gpu_key_size(node), WIDTH) | 1U;
    size_t wider_row = larger(key_row, divide_up((size_t)gpu_value_size(node), WIDTH));
    size_t weight_row = tiling.keys / WIDTH + 2;
    size_t vectors = block_size(tiling) * (key_row + weight_row + TEAM / WIDTH) + tiling.keys * wider_row;
    return vectors * WIDTH * sizeof(float) <= b->device->limits.local_memory_bytes;
}

static bool suits(const gpu_builder *b, const miai_node *node, attention_tiling tiling) {
    return fits_local_memory(b, node, tiling) && sum_floats(node, tiling) <= usual_floats(b) &&
           group_count(node, tiling) >= b->device->limits.compute_units &&
           (size_t)node->shape[1] > block_size(tiling) / 2;
}

/* Only `keys` changes the bits of the result, so only `queries` may follow the batch size. */
bool gpu_default_attention_tiling(const gpu_builder *b, const miai_node *node, attention_tiling *tiling) {
    size_t wider_head = larger((size_t)gpu_key_size(node), (size_t)gpu_value_size(node));
    *tiling = (attention_tiling){USUAL_THREADS, USUAL_KEYS, 1};
    while (tiling->threads > LEAST_THREADS && tiling->threads > b->max_group_size) {
        tiling->threads /= 2;
    }
    while (tiling->keys > TEAM &&
           (tiling->keys * wider_head > tiling->threads * usual_floats(b) || !fits_local_memory(b, node, *tiling))) {
        tiling->keys /= 2;
    }
    tiling->queries = USUAL_QUERIES;
    while (tiling->queries > 1 && !suits(b, node, *tiling)) {
        tiling->queries /= 2;
    }
    return tiling->threads <= b->max_group_size && fits_local_memory(b, node, *tiling);
}

void gpu_tiled_attention(gpu_builder *b, const miai_node *node, attention_tiling tiling) {
    if (!fits_local_memory(b, node, tiling)) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "the tiles of queries and keys do not fit in local memory");
    }
    if (sum_floats(node, tiling) + tiling.queries * tiling.keys / TEAM > MOST_FLOATS) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "a thread's queries do not fit its registers");
    }
    gpu_call call = gpu_call_begin(b, "tiled_attention");
    text_add(&call.definitions, "%s", gpu_source_registers);
    gpu_define(&call, "HAS_MANY_REGISTERS", b->device->limits.has_many_registers);
    gpu_define(&call, "QUERIES", (int64_t)tiling.queries);
    gpu_define(&call, "KEY_TILE", (int64_t)tiling.keys);
    gpu_define(&call, "COMPENSATED", is_compensated(node));
    size_t starts = gpu_pass_attention(&call, node, blocks_of_head(node, tiling), false);
    gpu_define(&call, "IN_VECTORS", starts % WIDTH == 0);
    gpu_pass_wide_epilogue(&call, NULL, (size_t)gpu_value_size(node));
    gpu_grid grid = {{group_count(node, tiling), 1, 1}, TEAM, tiling.threads / TEAM};
    gpu_call_end(&call, gpu_source_tiled_attention, grid);
}
