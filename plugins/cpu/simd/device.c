#include "cpu/simd/device.h"

#include <stdlib.h>

static bool same_key(weights_key a, weights_key b) {
    return a.content_id == b.content_id && a.op == b.op && a.groups == b.groups && a.winograd_tile == b.winograd_tile;
}

packed_weights *weights_acquire(cpu_device *device, const miai_node *source, weights_key key, size_t float_count) {
    for (packed_weights *known = device->weights; known; known = known->next) {
        if (same_key(known->key, key)) {
            known->references++;
            return known;
        }
    }
    if (!device->host->read_constant(device->host, source)) {
        return NULL;
    }
    packed_weights *weights = malloc(sizeof *weights);
    float *data = weights ? device->host->allocate(larger(float_count, 1) * sizeof(float)) : NULL;
    if (!data) {
        free(weights);
        return NULL;
    }
    *weights = (packed_weights){device->weights, key, 1, data};
    device->weights = weights;
    return weights;
}

void weights_release(cpu_device *device, packed_weights *weights) {
    if (!weights || --weights->references > 0) {
        return;
    }
    packed_weights **link = &device->weights;
    while (*link != weights) {
        link = &(*link)->next;
    }
    *link = weights->next;
    device->host->deallocate(weights->data);
    free(weights);
}
