#include "gpu/device.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

uint64_t gpu_hash(const void *data, size_t bytes, uint64_t seed) {
    return XXH3_64bits_withSeed(data, bytes, seed);
}

static void free_shared(const gpu_device *device, gpu_shared *entry) {
    if (entry->kernel) {
        device->driver->kernel_free(entry->kernel);
    } else {
        device->driver->buffer_free(entry->buffer);
    }
    free(entry);
}

void gpu_device_clear_caches(gpu_device *device) {
    for (size_t bucket = 0; bucket < GPU_SHARED_BUCKETS; bucket++) {
        for (gpu_shared *entry = device->shared[bucket], *next = NULL; entry; entry = next) {
            next = entry->next;
            free_shared(device, entry);
        }
    }
}

/* The link that holds the key's entry, or the NULL one at the end of its bucket. */
static gpu_shared **link_to(gpu_device *device, uint64_t key) {
    gpu_shared **link = &device->shared[key % GPU_SHARED_BUCKETS];
    while (*link && (*link)->key != key) {
        link = &(*link)->next;
    }
    return link;
}

static miai_status keep(const gpu_device *device, gpu_shared **link, gpu_shared *entry, miai_status status,
                        miai_error *error) {
    if (status == MIAI_OK && entry) {
        *link = entry;
        return MIAI_OK;
    }
    free(entry);
    return status != MIAI_OK ? status : device->host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
}

miai_status gpu_device_kernel(gpu_device *device, const char *name, const char *source, const gpu_shared **kernel,
                              miai_error *error) {
    uint64_t key = gpu_hash(source, strlen(source), 0);
    gpu_shared **link = link_to(device, key);
    miai_status status = MIAI_OK;
    if (!*link) {
        gpu_shared *entry = calloc(1, sizeof *entry);
        if (entry) {
            entry->key = key;
            status =
                device->driver->kernel_new(device->context, name, source, &entry->kernel, &entry->group_size, error);
        }
        status = keep(device, link, entry, status, error);
    }
    *kernel = *link;
    return status;
}

miai_status gpu_device_weights(gpu_device *device, uint64_t key, size_t bytes, gpu_pack_fn pack, const void *user,
                               gpu_shared **weights, miai_error *error) {
    gpu_shared **link = link_to(device, key);
    miai_status status = MIAI_OK;
    if (!*link) {
        size_t stored_bytes = bytes ? bytes : 1;
        void *packed = calloc(stored_bytes, 1);
        gpu_shared *entry = packed ? calloc(1, sizeof *entry) : NULL;
        if (entry) {
            entry->key = key;
            pack(packed, user);
            status = device->driver->buffer_new(device->context, stored_bytes, packed, &entry->buffer, error);
        }
        free(packed);
        status = keep(device, link, entry, status, error);
    }
    *weights = *link;
    if (*link) {
        (*link)->users++;
    }
    return status;
}

void gpu_device_drop(gpu_device *device, gpu_shared *weights) {
    if (--weights->users == 0) {
        *link_to(device, weights->key) = weights->next;
        free_shared(device, weights);
    }
}
