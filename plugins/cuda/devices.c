#include "cuda/devices.h"

#include "cuda/calls.h"

#include <stdio.h>

#define MOST_ARCHITECTURES 256
#define FIRST_WITH_TENSOR_CORES 75 /* Volta's lack the instructions of matrix_prelude.cu */

static miai_status start_driver(const miai_host *host, size_t *count, miai_error *error) {
    miai_status status = cuda_load_driver(host, error);
    if (status != MIAI_OK) {
        return status;
    }
    cuda_calls calls = {.host = host};
    int found = 0;
    CUDA_CALL(&calls, cuInit, 0);
    CUDA_CALL(&calls, cuDeviceGetCount, &found);
    if (calls.code == CUDA_ERROR_NO_DEVICE || (calls.code == CUDA_SUCCESS && found == 0)) {
        return host->fail(error, MIAI_ERROR_BACKEND,
                          "NVIDIA's driver finds no GPU, or CUDA_VISIBLE_DEVICES hides them all");
    }
    *count = (size_t)found;
    return cuda_check(&calls, "starting NVIDIA's driver", error);
}

static size_t attribute_of(cuda_calls *calls, CUdevice device, CUdevice_attribute attribute) {
    int value = 0;
    CUDA_CALL(calls, cuDeviceGetAttribute, &value, attribute, device);
    return (size_t)value;
}

static gpu_limits limits_of(cuda_calls *calls, CUdevice device) {
    gpu_limits limits = {
        .widest_vector = 4,
        .native_vector = 1,
        .has_many_registers = true,
        .has_int64 = true,
        .has_bitwise_reductions = true,
        .has_shuffles = true,
    };
    limits.max_work_group_size = attribute_of(calls, device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    limits.compute_units = attribute_of(calls, device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    limits.local_memory_bytes = attribute_of(calls, device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
    size_t opt_in = attribute_of(calls, device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    limits.local_buffer_bytes = opt_in > limits.local_memory_bytes ? opt_in : limits.local_memory_bytes;
    CUDA_CALL(calls, cuDeviceTotalMem_v2, &limits.buffer_bytes, device);
    return limits;
}

/* The newest architecture that NVRTC knows and whose code the device runs, or 0. */
static int best_target(const nvrtc_functions *nvrtc, int architecture) {
    int known[MOST_ARCHITECTURES];
    int count = 0;
    if (nvrtc->nvrtcGetNumSupportedArchs(&count) != NVRTC_SUCCESS || count > MOST_ARCHITECTURES ||
        nvrtc->nvrtcGetSupportedArchs(known) != NVRTC_SUCCESS) {
        return 0;
    }
    int best = 0;
    for (int i = 0; i < count; i++) {
        best = known[i] <= architecture && known[i] > best ? known[i] : best;
    }
    return best;
}

/* New toolkits drop old devices. If none fits, `nvrtc` is the last that was tried, and `target` is 0. */
static void choose_compiler(cuda_device *device) {
    for (int toolkit = CUDA_NEWEST_TOOLKIT; !device->target && toolkit >= CUDA_OLDEST_TOOLKIT; toolkit--) {
        const nvrtc_functions *nvrtc = cuda_load_nvrtc(toolkit);
        if (nvrtc) {
            device->nvrtc = nvrtc;
            device->target = best_target(nvrtc, device->architecture);
        }
    }
    device->limits.matrix_unit = device->target >= FIRST_WITH_TENSOR_CORES ? GPU_TENSOR_CORES : GPU_NO_MATRIX_UNIT;
}

static miai_status query_device(const miai_host *host, size_t index, cuda_device *device, miai_error *error) {
    cuda_calls calls = {.host = host};
    *device = (cuda_device){0};
    CUDA_CALL(&calls, cuDeviceGet, &device->handle, (int)index);
    CUDA_CALL(&calls, cuDeviceGetName, device->name, (int)sizeof device->name - 1, device->handle);
    size_t major = attribute_of(&calls, device->handle, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    size_t minor = attribute_of(&calls, device->handle, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    device->architecture = (int)(10 * major + minor);
    device->is_integrated = attribute_of(&calls, device->handle, CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0;
    device->limits = limits_of(&calls, device->handle);
    choose_compiler(device);
    return cuda_check(&calls, "querying a device", error);
}

static miai_status explain_no_compiler(const miai_host *host, const cuda_device *device, miai_error *error) {
    if (device->nvrtc) {
        return host->fail(error, MIAI_ERROR_BACKEND,
                          "NVRTC %d.%d cannot compile for %s, which is sm_%d; install an older NVRTC beside it",
                          device->nvrtc->major, device->nvrtc->minor, device->name, device->architecture);
    }
    int toolkit = cuda.version / 1000 < CUDA_NEWEST_TOOLKIT ? cuda.version / 1000 : CUDA_NEWEST_TOOLKIT;
    return host->fail(error, MIAI_ERROR_BACKEND,
                      "NVRTC, the compiler of CUDA kernels, is not installed. This driver takes libnvrtc.so of CUDA %d "
                      "or older, back to 11.2; install it, or set CUDA_HOME to its toolkit",
                      toolkit);
}

/* A device without a compiler keeps its index, but has a kind that is never chosen by default. */
static void describe_device(const cuda_device *device, miai_device_info *info) {
    char compiler[32] = "no NVRTC for it";
    if (device->target) {
        info->kind = device->is_integrated ? MIAI_DEVICE_UNIFIED_GPU : MIAI_DEVICE_DISCRETE_GPU;
        (void)snprintf(compiler, sizeof compiler, "NVRTC %d.%d", device->nvrtc->major, device->nvrtc->minor);
    }
    (void)snprintf(info->name, sizeof info->name, "%s", device->name);
    (void)snprintf(info->driver, sizeof info->driver, "CUDA %d.%d, sm_%d, %s", cuda.version / 1000,
                   cuda.version % 1000 / 10, device->architecture, compiler);
}

miai_status cuda_list_devices(const miai_host *host, miai_device_info *const *infos, size_t capacity, size_t *count,
                              miai_error *error) {
    miai_status status = start_driver(host, count, error);
    cuda_device device = {0};
    bool has_compiler = false;
    for (size_t i = 0; status == MIAI_OK && i < *count; i++) {
        status = query_device(host, i, &device, error);
        has_compiler |= device.target != 0;
        if (status == MIAI_OK && i < capacity) {
            describe_device(&device, infos[i]);
        }
    }
    return status != MIAI_OK || has_compiler ? status : explain_no_compiler(host, &device, error);
}

miai_status cuda_find_device(const miai_host *host, size_t index, cuda_device *device, miai_error *error) {
    size_t count = 0;
    miai_status status = start_driver(host, &count, error);
    status = status == MIAI_OK ? query_device(host, index, device, error) : status;
    return status != MIAI_OK || device->target ? status : explain_no_compiler(host, device, error);
}
