#include "gpu/device.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

uint64_t gpu_hash(const void *data, size_t bytes, uint64_t seed) {
    return XXH3_64bits_withSeed(data, bytes, seed);
}

miai_status gpu_device_kernel(gpu_device *device, const char *name, const char *source,
                              const gpu_cached_kernel **kernel, miai_error *error) {
    cache_key key = {.hash = gpu_hash(source, strlen(source), 0)};
    *kernel = (gpu_cached_kernel *)weight_cache_acquire(&device->kernels, key);
    if (*kernel) {
        return MIAI_OK;
    }
    gpu_cached_kernel *made = calloc(1, sizeof *made);
    if (!made) {
        return device->host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    miai_status status =
        device->driver->kernel_new(device->context, name, source, &made->kernel, &made->max_work_group_size, error);
    if (status != MIAI_OK) {
        free(made);
        return status;
    }
    weight_cache_insert(&device->kernels, key, &made->entry);
    *kernel = made;
    return MIAI_OK;
}

static void free_entries(weight_cache *cache) {
    while (cache->root) {
        cache_entry *entry = cache->root;
        if (weight_cache_release(cache, entry)) {
            free(entry);
        }
    }
}

void gpu_device_free_caches(gpu_device *device) {
    free_entries(&device->weight_ranges);
    free_entries(&device->faults);
    while (device->kernels.root) {
        gpu_cached_kernel *cached = (gpu_cached_kernel *)device->kernels.root;
        if (weight_cache_release(&device->kernels, &cached->entry)) {
            device->driver->kernel_free(cached->kernel);
            free(cached);
        }
    }
}

static miai_status pack_and_upload(const gpu_device *device, size_t bytes, gpu_pack_fn pack, const void *user,
                                   gpu_buffer **buffer, miai_error *error) {
    void *packed = calloc(bytes, 1);
    if (!packed) {
        return device->host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    pack(packed, user);
    miai_status status = device->driver->buffer_new(device->context, bytes, packed, buffer, error);
    free(packed);
    return status;
}

miai_status gpu_device_weights(gpu_device *device, cache_key key, size_t bytes, gpu_pack_fn pack, const void *user,
                               gpu_cached_weights **weights, miai_error *error) {
    *weights = (gpu_cached_weights *)weight_cache_acquire(&device->weights, key);
    if (*weights) {
        return MIAI_OK;
    }
    gpu_cached_weights *made = calloc(1, sizeof *made);
    if (!made) {
        return device->host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    /* Drivers refuse an empty buffer. */
    miai_status status = pack_and_upload(device, bytes ? bytes : 1, pack, user, &made->buffer, error);
    if (status != MIAI_OK) {
        free(made);
        return status;
    }
    weight_cache_insert(&device->weights, key, &made->entry);
    *weights = made;
    return MIAI_OK;
}

void gpu_device_release_weights(gpu_device *device, gpu_cached_weights *weights) {
    if (weight_cache_release(&device->weights, &weights->entry)) {
        device->driver->buffer_free(weights->buffer);
        free(weights);
    }
}
