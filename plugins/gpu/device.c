#include "gpu/device.h"

#include "gpu/gpu.h"
#include "gpu/sources.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* Raise it when the host code changes what a knob means; changes to the kernels' text are noticed by themselves. */
#define SCHEDULE_VERSION 1

const miai_option gpu_options[] = {
    {"keep_f32", NULL, "tensors that stay float32 at half precision, separated by commas"},
    {0},
};

uint64_t gpu_hash(const void *data, size_t bytes, uint64_t seed) {
    return XXH3_64bits_withSeed(data, bytes, seed);
}

static uint64_t build_hash(const gpu_driver *driver) {
    uint64_t hash = gpu_hash(driver->prelude, strlen(driver->prelude), SCHEDULE_VERSION);
    for (const char *const *source = gpu_all_sources; *source; source++) {
        hash = gpu_hash(*source, strlen(*source), hash);
    }
    return hash;
}

static const char *arithmetic_of(const gpu_device *device) {
    if (device->precision != MIAI_PRECISION_HALF) {
        return "f32";
    }
    return device->limits.has_half_arithmetic ? "f16 storage and products, f32 sums" : "f16 storage, f32 arithmetic";
}

miai_status gpu_open(const miai_host *host, const miai_open_args *args, const gpu_driver *driver, gpu_context *context,
                     const gpu_limits *limits, miai_opened *opened, miai_error *error) {
    gpu_device *device = calloc(1, sizeof *device);
    if (!device) {
        driver->close(context);
        return host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    device->host = host;
    device->driver = driver;
    device->context = context;
    device->limits = *limits;
    device->precision = args->precision;
    miai_status status = gpu_known_answer_test(device, error);
    if (status != MIAI_OK) {
        gpu_close(device);
        return status;
    }
    opened->device = device;
    (void)snprintf(opened->arithmetic, sizeof opened->arithmetic, "%s", arithmetic_of(device));
    (void)snprintf(opened->build, sizeof opened->build, "%016llx", (unsigned long long)build_hash(driver));
    return MIAI_OK;
}

static void free_shared(const gpu_device *device, gpu_shared *entry) {
    if (entry->kernel) {
        device->driver->kernel_free(entry->kernel);
    } else {
        device->driver->buffer_free(entry->buffer);
    }
    free(entry);
}

void gpu_close(void *opened) {
    gpu_device *device = opened;
    for (size_t bucket = 0; bucket < GPU_SHARED_BUCKETS; bucket++) {
        for (gpu_shared *entry = device->shared[bucket], *next = NULL; entry; entry = next) {
            next = entry->next;
            free_shared(device, entry);
        }
    }
    device->driver->close(device->context);
    free(device);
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
