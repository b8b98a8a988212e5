/* An open device, and what its programs share: compiled kernels and weights. Only `compile` and `release` change it. */
#ifndef MIAI_GPU_DEVICE_H
#define MIAI_GPU_DEVICE_H

#include "gpu/driver.h"

typedef struct gpu_shared gpu_shared;
struct gpu_shared {
    gpu_shared *next;
    uint64_t key;
    size_t users;       /* of weights; a kernel stays until the device is closed */
    gpu_buffer *buffer; /* either this */
    gpu_kernel *kernel; /* or these */
    size_t group_size;
};

#define GPU_SHARED_BUCKETS 1024

typedef struct gpu_device {
    const miai_host *host;
    const gpu_driver *driver;
    gpu_context *context;
    gpu_limits limits;
    miai_precision precision;
    gpu_shared *shared[GPU_SHARED_BUCKETS];
} gpu_device;

uint64_t gpu_hash(const void *data, size_t bytes, uint64_t seed);

/* The kernel for this source, compiled if it is new. */
miai_status gpu_device_kernel(gpu_device *device, const char *name, const char *source, const gpu_shared **kernel,
                              miai_error *error);

/* Writes weights in a kernel's layout over zeros. */
typedef void (*gpu_pack_fn)(void *packed, const void *user);

/* The weights with this key, packed and uploaded if they are new. Each call needs a gpu_device_drop. */
miai_status gpu_device_weights(gpu_device *device, uint64_t key, size_t bytes, gpu_pack_fn pack, const void *user,
                               gpu_shared **weights, miai_error *error);
void gpu_device_drop(gpu_device *device, gpu_shared *weights);

void gpu_device_clear_caches(gpu_device *device);

#endif
