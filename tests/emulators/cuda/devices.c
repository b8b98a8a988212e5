/* The emulated cards, their primary contexts, and each thread's stack of contexts. */
#include "driver.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_DEVICES 8
#define MAX_CONTEXT_DEPTH 16
#define GIB ((size_t)1 << 30)

/* The limits are those of the CUDA C++ Programming Guide's table of compute capabilities. */
static const profile profiles[] = {
    {"sm_90", 90, 132, 227 << 10, 80 * GIB, false},
    {"sm_87", 87, 16, 163 << 10, 32 * GIB, true},
    {"sm_86", 86, 82, 99 << 10, 24 * GIB, false},
    {"sm_80", 80, 108, 163 << 10, 40 * GIB, false},
    {"sm_75", 75, 40, 64 << 10, 16 * GIB, false},
    {"sm_61", 61, 20, 48 << 10, 8 * GIB, false},
    {"future", 150, 200, 227 << 10, 80 * GIB, false},
    {"small", 90, 132, 227 << 10, GIB / 64, false},
    {0},
};

static struct CUctx_st devices[MAX_DEVICES];
static int device_count;
static atomic_bool is_initialised;
static pid_t first_process;
static pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;

static _Thread_local CUcontext pushed[MAX_CONTEXT_DEPTH];
static _Thread_local int pushed_count;
static atomic_int pushed_in_all_threads;
static _Thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static const profile *profile_named(const char *name, size_t length) {
    const profile *each = profiles;
    while (strlen(each->name) != length || strncmp(each->name, name, length) != 0) {
        each++;
        REQUIRE(each->name, "CUDA_EMULATOR_DEVICES: there is no device %.*s", (int)length, name);
    }
    return each;
}

static void find_devices(void) {
    const char *names = getenv("CUDA_EMULATOR_DEVICES");
    names = names ? names : profiles[0].name;
    while (*names && strcmp(names, "none") != 0) {
        REQUIRE(device_count < MAX_DEVICES, "CUDA_EMULATOR_DEVICES names too many");
        size_t length = strcspn(names, ",");
        devices[device_count++].card = profile_named(names, length);
        names += length + (names[length] == ',');
    }
    first_process = getpid();
    is_initialised = device_count > 0;
}

CUresult cuInit(unsigned Flags) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    REQUIRE(Flags == 0, "cuInit takes no flags");
    pthread_once(&once, find_devices);
    REQUIRE(getpid() == first_process, "%s is called in a forked child", __func__);
    return is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

int driver_version(void) {
    const char *version = getenv("CUDA_EMULATOR_DRIVER");
    return version ? (int)strtol(version, NULL, 10) : 13000;
}

CUresult cuDriverGetVersion(int *driverVersion) {
    *driverVersion = driver_version();
    return CUDA_SUCCESS;
}

static CUcontext device_at(CUdevice device, const char *function) {
    REQUIRE(is_initialised, "%s comes before a cuInit that succeeds", function);
    REQUIRE(getpid() == first_process, "%s is called in a forked child", function);
    REQUIRE(device >= 0 && device < device_count, "%s is given device %d, which does not exist", function, device);
    return &devices[device];
}

CUresult cuDeviceGetCount(int *count) {
    device_at(0, __func__);
    *count = device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    device_at(ordinal, __func__);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
    snprintf(name, (size_t)len, "Emulator %s", device_at(dev, __func__)->card->name);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev) {
    *bytes = device_at(dev, __func__)->card->memory_bytes;
    return CUDA_SUCCESS;
}

static int attribute_of(const profile *card, CUdevice_attribute attribute) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        return MAX_GROUP_THREADS;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
        return DEFAULT_SHARED_BYTES;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        return card->shared_bytes;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return card->multiprocessors;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return card->architecture / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        return card->architecture % 10;
    case CU_DEVICE_ATTRIBUTE_INTEGRATED:
        return card->is_integrated;
    default:
        refuse("device attribute %d is not known here", (int)attribute);
    }
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    *pi = attribute_of(device_at(dev, __func__)->card, attrib);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
    CUcontext context = device_at(dev, __func__);
    if (emulator_has_fault("busy", context->card->name)) {
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    }
    pthread_mutex_lock(&driver_lock);
    context->references++;
    pthread_mutex_unlock(&driver_lock);
    emulator_log("open %d", dev);
    *pctx = context;
    return CUDA_SUCCESS;
}

/* A card frees what is left, but only if no other library in the process holds the context. */
CUresult cuDevicePrimaryCtxRelease(CUdevice dev) {
    CUcontext context = device_at(dev, __func__);
    pthread_mutex_lock(&driver_lock);
    REQUIRE(context->references > 0, "a primary context is released more often than it is retained");
    if (--context->references == 0) {
        require_nothing_alive(context, "when its context is released");
    }
    pthread_mutex_unlock(&driver_lock);
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
    device_at(0, __func__);
    REQUIRE(ctx >= devices && ctx < devices + device_count, "%s is given no context", __func__);
    REQUIRE(pushed_count < MAX_CONTEXT_DEPTH, "contexts are pushed and never popped");
    pushed[pushed_count++] = ctx;
    pushed_in_all_threads++;
    emulator_context(__func__);
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx) {
    REQUIRE(pushed_count > 0, "%s has no context to pop", __func__);
    pushed_count--;
    pushed_in_all_threads--;
    if (pctx) {
        *pctx = pushed[pushed_count];
    }
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    REQUIRE(*mode <= CU_STREAM_CAPTURE_MODE_RELAXED, "%d is no mode of stream capture", (int)*mode);
    CUstreamCaptureMode before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

CUcontext emulator_context(const char *function) {
    REQUIRE(pushed_count > 0, "%s is called in a thread with no current context", function);
    REQUIRE(pushed[pushed_count - 1]->references > 0, "%s is called with a context that is released", function);
    return pushed[pushed_count - 1];
}

CUcontext enter_driver(const char *function) {
    pthread_mutex_lock(&driver_lock);
    return emulator_context(function);
}

void leave_driver(const CUcontext *context) {
    pthread_mutex_unlock(&driver_lock);
}

__attribute__((destructor)) static void check_nothing_is_left(void) {
    if (is_initialised && getpid() != first_process) {
        return;
    }
    REQUIRE(pushed_in_all_threads == 0, "a context is still pushed at exit");
    REQUIRE(capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL, "the mode of stream capture is left changed at exit");
    require_nothing_alive(NULL, "at exit");
    for (int i = 0; i < device_count; i++) {
        REQUIRE(devices[i].references == 0, "leak: a primary context is still retained at exit");
    }
}
