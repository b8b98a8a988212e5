#include "cpu/simd/paired/head.h"

#include <math.h>

/* Fewer queries do not repay the preparation of the keys, and fewer keys or shorter heads that of a tile. */
#define LEAST_QUERIES 96
#define LEAST_KEYS 48
#define LEAST_HEAD_SIZE 12
#define ENERGY_RANGE 0x1p60F
/* A score's error is about 1e-7 times the largest query's norm times the largest key's, so their product is bounded. */
#define MOST_SCORE_ENERGY 0x1p16F
/* A result's error follows the largest value, which a hidden key may hold. So no key or column may be far smaller. */
#define VALUE_SPREAD 0x1p12F

const paired_kernels *paired_kernels_for_attention(const builder *b, const miai_node *node) {
    int64_t queries = node->shape[1] * (node->attrs->q_num_heads / node->attrs->kv_num_heads);
    bool pays = queries >= LEAST_QUERIES && node->inputs[1]->shape[1] >= LEAST_KEYS &&
                node->inputs[0]->shape[2] / node->attrs->q_num_heads >= LEAST_HEAD_SIZE;
    return pays && b->sensitive[node->index] == INSENSITIVE ? b->device->paired : NULL;
}

static bool is_in_range(float energy) {
    return energy > 1 / ENERGY_RANGE && energy < ENERGY_RANGE;
}

bool choose_head_scales(const paired_kernels *with, float query_energy, const block_of_rows *keys,
                        const block_of_rows *values, paired_head *head) {
    float key_energy = with->measure_rows(keys).most;
    if (!is_in_range(query_energy) || !is_in_range(key_energy) || query_energy * key_energy > MOST_SCORE_ENERGY) {
        return false;
    }
    energy_range by_key = with->measure_rows(values);
    energy_range by_column = with->measure_peaks(values);
    if (!is_in_range(by_key.most) || by_key.least * VALUE_SPREAD < by_key.most ||
        by_column.least * VALUE_SPREAD < by_column.most) {
        return false;
    }
    head->key_scale = ldexpf(1, ilogbf(query_energy / key_energy) / 4);
    head->query_scale = 1 / head->key_scale;
    /* Weights are at most 1, and mostly far less. The largest value comes to lie near 1/2. */
    head->value_scale = ldexpf(0.5F, -ilogbf(by_column.most) / 2);
    return true;
}
