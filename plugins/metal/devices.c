/* Lists devices and queries their capabilities. A device that lacks a query's selector lacks the capability. */
#include "metal/metal.h"

#include <stdio.h>

#define MAX_DEVICES 16
#define USUAL_CORES 32 /* Metal does not tell; Macs have 7 to 80 */

/* Limits that hold for every Metal device. Each pipeline reports its own limit on threads. */
#define MAX_WORK_GROUP_SIZE 1024
#define MIN_LOCAL_MEMORY_BYTES 16384
#define MIN_BUFFER_BYTES ((size_t)256 << 20)

/* Retains each device. Either call can return nothing in a command-line program, so both are tried. */
static size_t take_all_devices(object *devices) {
    object list = mtl_copy_all_devices();
    size_t count = 0;
    for (; list && count < ns_count(list) && count < MAX_DEVICES; count++) {
        devices[count] = ns_retain(ns_object_at_index(list, count));
    }
    if (list) {
        ns_release(list);
    }
    if (count == 0 && (devices[0] = mtl_create_system_default_device())) {
        count = 1;
    }
    return count;
}

static void release_all(object *devices, size_t count) {
    for (size_t i = 0; i < count; i++) {
        ns_release(devices[i]);
    }
}

static bool is_in_family(object device, int64_t family) {
    return ns_responds(device, "supportsFamily:") && mtl_supports_family(device, family);
}

static miai_device_kind kind_of(object device) {
    if (!ns_responds(device, "hasUnifiedMemory")) {
        return MIAI_DEVICE_OTHER;
    }
    if (!mtl_has_unified_memory(device)) {
        return MIAI_DEVICE_DISCRETE_GPU;
    }
    return is_in_family(device, MTL_GPU_FAMILY_APPLE7) ? MIAI_DEVICE_UNIFIED_GPU : MIAI_DEVICE_INTEGRATED_GPU;
}

static void copy_string(char *text, size_t size, const char *prefix, object string) {
    const char *bytes = string ? ns_utf8_string(string) : NULL;
    (void)snprintf(text, size, "%s%s", prefix, bytes ? bytes : "unknown");
}

miai_status metal_list_devices(const miai_host *host, miai_device_info *const *infos, size_t capacity, size_t *count,
                               miai_error *error) {
    if (!objc_find_metal()) {
        return host->fail(error, MIAI_ERROR_BACKEND, "this system has no Metal");
    }
    void *pool = objc_pool_push();
    object devices[MAX_DEVICES];
    *count = take_all_devices(devices);
    for (size_t i = 0; i < *count && i < capacity; i++) {
        infos[i]->kind = kind_of(devices[i]);
        copy_string(infos[i]->name, sizeof infos[i]->name, "", mtl_name(devices[i]));
        /* The driver and its compiler are part of the system. */
        copy_string(infos[i]->driver, sizeof infos[i]->driver, "macOS ",
                    ns_operating_system_version_string(ns_process_info()));
    }
    release_all(devices, *count);
    objc_pool_pop(pool);
    return MIAI_OK;
}

static gpu_limits limits_of(object device) {
    bool has_int64 = is_in_family(device, MTL_GPU_FAMILY_APPLE3) || is_in_family(device, MTL_GPU_FAMILY_METAL3);
    bool is_apple_silicon = is_in_family(device, MTL_GPU_FAMILY_APPLE7);
    size_t local_bytes = ns_responds(device, "maxThreadgroupMemoryLength") ? mtl_max_threadgroup_memory_length(device)
                                                                           : MIN_LOCAL_MEMORY_BYTES;
    return (gpu_limits){
        .max_work_group_size = MAX_WORK_GROUP_SIZE,
        .local_memory_bytes = local_bytes,
        .local_buffer_bytes = local_bytes,
        .compute_units = USUAL_CORES,
        .buffer_bytes = ns_responds(device, "maxBufferLength") ? mtl_max_buffer_length(device) : MIN_BUFFER_BYTES,
        .widest_vector = 4,
        .native_vector = 1,
        .has_int64 = has_int64,
        .has_bitwise_reductions = has_int64 || is_in_family(device, MTL_GPU_FAMILY_MAC2),
        .has_shuffles = is_apple_silicon,
        .matrix_unit = is_apple_silicon ? GPU_SIMD_MATRICES : GPU_NO_MATRIX_UNIT,
    };
}

object metal_take_device(size_t index, gpu_limits *limits, bool *has_own_memory) {
    void *pool = objc_pool_push();
    object devices[MAX_DEVICES];
    size_t count = take_all_devices(devices);
    object device = index < count ? ns_retain(devices[index]) : NULL;
    if (device) {
        *limits = limits_of(device);
        *has_own_memory = !ns_responds(device, "hasUnifiedMemory") || !mtl_has_unified_memory(device);
    }
    release_all(devices, count);
    objc_pool_pop(pool);
    return device;
}
