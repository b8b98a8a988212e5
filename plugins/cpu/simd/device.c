#include "cpu/simd/device.h"

#include <stdlib.h>

static cache_key cache_key_of(weights_key key) {
    uint64_t format = key.groups * (WINOGRAD_MAX_TILE + 1) + key.winograd_tile;
    return (cache_key){key.content_id, format * 4 + (key.op == MIAI_OP_CONV ? 2 : 0) + (key.is_quantised ? 1 : 0)};
}

packed_weights *weights_find(cpu_device *device, weights_key key) {
    return (packed_weights *)weight_cache_acquire(&device->weights, cache_key_of(key));
}

packed_weights *weights_acquire(cpu_device *device, weights_key key, size_t float_count) {
    packed_weights *weights = weights_find(device, key);
    if (weights) {
        return weights;
    }
    weights = malloc(sizeof *weights);
    size_t bytes = larger(float_count, 1) * sizeof(float);
    slab_piece memory = weights ? slab_take(&device->weight_memory, device->host, bytes) : (slab_piece){0};
    if (!memory.data) {
        free(weights);
        return NULL;
    }
    *weights = (packed_weights){.data = memory.data, .memory = memory};
    device->last_packed = key.content_id;
    weight_cache_insert(&device->weights, cache_key_of(key), &weights->entry);
    return weights;
}

void weights_release(cpu_device *device, packed_weights *weights) {
    if (weights && weight_cache_release(&device->weights, &weights->entry)) {
        device->host->deallocate(weights->paired_terms);
        slab_give_back(&device->weight_memory, device->host, weights->memory);
        free(weights);
    }
}

void weights_note_packed(cpu_device *device, const miai_node *planned) {
    for (size_t i = 0; device->last_packed != 0 && i < planned->input_count; i++) {
        if (planned->inputs[i]->data && planned->inputs[i]->content_id == device->last_packed) {
            device->host->constant_is_packed(device->host, planned->inputs[i]);
        }
    }
    device->last_packed = 0;
}
