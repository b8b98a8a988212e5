/* An open device, and the caches that its programs share. Only the holder of `compile_lock` uses the caches. */
#ifndef MIAI_GPU_DEVICE_H
#define MIAI_GPU_DEVICE_H

#include "common/weight_cache.h"
#include "gpu/driver.h"

#include <pthread.h>

/* A compiled kernel stays in the cache until the device is closed. */
typedef struct gpu_cached_kernel {
    cache_entry entry;
    gpu_kernel *kernel;
    size_t max_work_group_size;
} gpu_cached_kernel;

/* Weights stay in the cache while a program uses them. */
typedef struct gpu_cached_weights {
    cache_entry entry;
    gpu_buffer *buffer;
} gpu_cached_weights;

typedef enum gpu_matrix_family {
    GPU_MATRIX_MATMUL,
    GPU_MATRIX_CONV,
    GPU_MATRIX_ATTENTION,
    GPU_MATRIX_FAMILY_COUNT
} gpu_matrix_family;

typedef struct gpu_device {
    const miai_host *host;
    const gpu_driver *driver;
    gpu_context *context;
    gpu_limits limits;
    miai_precision precision;
    bool is_open; /* false during the known-answer tests */
    bool has_matrix_family[GPU_MATRIX_FAMILY_COUNT];
    pthread_mutex_t compile_lock; /* a run that must be repeated compiles too */
    weight_cache kernels;         /* keyed by the hash of the source */
    weight_cache weights;
    weight_cache weight_ranges; /* of half/weight_range.c */
    weight_cache faults;        /* of half/known_faults.c */
} gpu_device;

uint64_t gpu_hash(const void *data, size_t bytes, uint64_t seed);

/* Finds the kernel with this source in the cache, or compiles it. */
miai_status gpu_device_kernel(gpu_device *device, const char *name, const char *source,
                              const gpu_cached_kernel **kernel, miai_error *error);

/* Frees all that stays cached until the device is closed. */
void gpu_device_free_caches(gpu_device *device);

/* Writes weights in a kernel's layout to `packed`, which starts out zeroed. */
typedef void (*gpu_pack_fn)(void *packed, const void *user);

/* Finds the weights with this key in the cache, or packs and uploads them. The caller must release them. */
miai_status gpu_device_weights(gpu_device *device, cache_key key, size_t bytes, gpu_pack_fn pack, const void *user,
                               gpu_cached_weights **weights, miai_error *error);
void gpu_device_release_weights(gpu_device *device, gpu_cached_weights *weights);

#endif
