#include "cpu/simd/device.h"

#include <stdlib.h>

static bool same_key(weights_key a, weights_key b) {
    return a.content_id == b.content_id && a.op == b.op && a.groups == b.groups && a.winograd_tile == b.winograd_tile &&
           a.is_quantised == b.is_quantised;
}

/* Where the weights with this key hang, or would. The id is a hash, so the tree stays shallow. */
static packed_weights **link_for(cpu_device *device, weights_key key) {
    packed_weights **link = &device->weights;
    for (uint64_t way = key.content_id; *link && !same_key((*link)->key, key); way >>= 1) {
        link = &(*link)->below[way & 1];
    }
    return link;
}

/* Any leaf under a node may take its place. */
static void unlink_weights(cpu_device *device, packed_weights *gone) {
    packed_weights **link = link_for(device, gone->key);
    packed_weights **leaf_link = link;
    packed_weights *leaf = gone;
    while (leaf->below[0] || leaf->below[1]) {
        leaf_link = leaf->below[0] ? &leaf->below[0] : &leaf->below[1];
        leaf = *leaf_link;
    }
    *leaf_link = NULL;
    if (leaf != gone) {
        leaf->below[0] = gone->below[0];
        leaf->below[1] = gone->below[1];
        *link = leaf;
    }
}

packed_weights *weights_acquire(cpu_device *device, weights_key key, size_t float_count) {
    packed_weights **link = link_for(device, key);
    if (*link) {
        (*link)->references++;
        return *link;
    }
    packed_weights *weights = malloc(sizeof *weights);
    float *data = weights ? device->host->allocate(larger(float_count, 1) * sizeof(float)) : NULL;
    if (!data) {
        free(weights);
        return NULL;
    }
    *weights = (packed_weights){{NULL, NULL}, key, 1, data, false};
    *link = weights;
    return weights;
}

void weights_release(cpu_device *device, packed_weights *weights) {
    if (!weights || --weights->references > 0) {
        return;
    }
    unlink_weights(device, weights);
    device->host->deallocate(weights->data);
    free(weights);
}
