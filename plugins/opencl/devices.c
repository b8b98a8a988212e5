/* Lists devices and queries their properties. */
#include "opencl/opencl.h"

#include "common/sizes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PLATFORMS 16
#define MAX_AXES 8
#define PLATFORM_NOT_FOUND (-1001) /* from the ICD loader, which Apple's headers do not know */
#define AMD_VENDOR_ID 0x1002
#define NVIDIA_VENDOR_ID 0x10de

static miai_status find_devices(const miai_host *host, cl_device_id *devices, size_t *count, miai_error *error) {
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;
    cl_int code = opencl.clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count);
    if (code == PLATFORM_NOT_FOUND || (code == CL_SUCCESS && platform_count == 0)) {
        return host->fail(error, MIAI_ERROR_BACKEND, "no OpenCL driver is installed; install your GPU vendor's");
    }
    *count = 0;
    for (cl_uint i = 0; code == CL_SUCCESS && i < platform_count && i < MAX_PLATFORMS && *count < OPENCL_MAX_DEVICES;
         i++) {
        /* A platform whose hardware is absent must not hide the others. */
        cl_uint found = 0;
        cl_uint room = (cl_uint)(OPENCL_MAX_DEVICES - *count);
        if (opencl.clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, room, devices + *count, &found) == CL_SUCCESS) {
            *count += found < room ? found : room;
        }
    }
    return opencl_check(host, code, "listing platforms", error);
}

/*
 * The first call initialises the loader and the drivers, and PoCL crashes if a second thread enters meanwhile. A forked
 * child never waits on this lock, because the host disables the backend in the child once any call has begun.
 */
miai_status opencl_find_devices(const miai_host *host, cl_device_id *devices, size_t *count, miai_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    miai_status status = opencl_load(host, error);
    status = status == MIAI_OK ? find_devices(host, devices, count, error) : status;
    pthread_mutex_unlock(&lock);
    return status;
}

/* Returns a numeric property, or 0 if the query fails. The host is little-endian, so any width works. */
static uint64_t number_of(cl_device_id device, cl_device_info property) {
    uint64_t value = 0;
    return opencl.clGetDeviceInfo(device, property, sizeof value, &value, NULL) == CL_SUCCESS ? value : 0;
}

/* Returns a string that the caller frees, or NULL if the query fails. */
static char *text_of(cl_device_id device, cl_device_info property) {
    size_t size = 0;
    char *text = opencl.clGetDeviceInfo(device, property, 0, NULL, &size) == CL_SUCCESS ? calloc(size + 1, 1) : NULL;
    if (text) {
        (void)opencl.clGetDeviceInfo(device, property, size, text, NULL);
    }
    return text;
}

static bool lists_word(cl_device_id device, cl_device_info property, const char *word) {
    char *list = text_of(device, property);
    char *rest = NULL;
    bool found = false;
    for (char *item = list ? strtok_r(list, " ", &rest) : NULL; item && !found; item = strtok_r(NULL, " ", &rest)) {
        found = strcmp(item, word) == 0;
    }
    free(list);
    return found;
}

static void describe_device(cl_device_id device, miai_device_info *info) {
    char *name = text_of(device, CL_DEVICE_NAME);
    char *driver = text_of(device, CL_DRIVER_VERSION);
    char *version = text_of(device, CL_DEVICE_VERSION);
    (void)snprintf(info->name, sizeof info->name, "%s", name ? name + strspn(name, " ") : "unnamed");
    (void)snprintf(info->driver, sizeof info->driver, "%s, %s", driver ? driver : "?", version ? version : "?");
    free(name);
    free(driver);
    free(version);
    /* A simulator such as Oclgrind reports every device type at once, and is not a GPU. */
    uint64_t type = number_of(device, CL_DEVICE_TYPE);
    if ((type & CL_DEVICE_TYPE_GPU) && !(type & CL_DEVICE_TYPE_CPU)) {
        bool integrated = number_of(device, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0;
        info->kind = integrated ? MIAI_DEVICE_INTEGRATED_GPU : MIAI_DEVICE_DISCRETE_GPU;
    }
}

/* The text is such as "OpenCL 1.1 Mesa 22.3.6" or "OpenCL C 1.1". */
static bool is_before_1_2(const char *version) {
    const char *number = version ? version + strcspn(version, "0123456789") : "";
    return strncmp(number, "1.0", 3) == 0 || strncmp(number, "1.1", 3) == 0;
}

miai_status opencl_check_version(const miai_host *host, cl_device_id device, miai_error *error) {
    static const cl_device_info properties[] = {CL_DEVICE_VERSION, CL_DEVICE_OPENCL_C_VERSION};
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < sizeof properties / sizeof *properties; i++) {
        char *version = text_of(device, properties[i]);
        if (is_before_1_2(version)) {
            status = host->fail(error, MIAI_ERROR_BACKEND,
                                "it has only %s, and miai needs version 1.2; install a newer driver", version);
        }
        free(version);
    }
    return status;
}

void opencl_warn_of_known_faults(const miai_host *host, cl_device_id device) {
    if (lists_word(device, CL_DEVICE_NAME, "llvmpipe")) {
        host->log(host, MIAI_LOG_WARNING,
                  "llvmpipe ends a loop after 65535 turns, so very long sums come out wrong; use --backend cpu");
    }
}

/* Work-groups have two axes here, and a device may allow fewer threads along one than in all. */
static size_t max_work_group_size(cl_device_id device) {
    size_t most = number_of(device, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    size_t sides[MAX_AXES] = {most, most};
    (void)opencl.clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof sides, sides, NULL);
    return smaller(most, smaller(sides[0], sides[1]));
}

miai_status opencl_list_devices(const miai_host *host, miai_device_info *const *infos, size_t capacity, size_t *count,
                                miai_error *error) {
    cl_device_id devices[OPENCL_MAX_DEVICES] = {0};
    miai_status status = opencl_find_devices(host, devices, count, error);
    for (size_t i = 0; status == MIAI_OK && i < *count && i < capacity; i++) {
        describe_device(devices[i], infos[i]);
    }
    return status;
}

gpu_limits opencl_limits(cl_device_id device) {
    uint64_t vendor = number_of(device, CL_DEVICE_VENDOR_ID);
    return (gpu_limits){
        .max_work_group_size = max_work_group_size(device),
        .local_memory_bytes = number_of(device, CL_DEVICE_LOCAL_MEM_SIZE),
        .local_buffer_bytes = number_of(device, CL_DEVICE_LOCAL_MEM_SIZE),
        .compute_units = number_of(device, CL_DEVICE_MAX_COMPUTE_UNITS),
        .buffer_bytes = number_of(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
        .widest_vector = 16,
        .native_vector = number_of(device, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT),
        .is_cpu = !(number_of(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU),
        .has_many_registers = vendor == AMD_VENDOR_ID || vendor == NVIDIA_VENDOR_ID,
        .has_int64 = lists_word(device, CL_DEVICE_PROFILE, "FULL_PROFILE") ||
                     lists_word(device, CL_DEVICE_EXTENSIONS, "cles_khr_int64"),
        .has_bitwise_reductions = true,
    };
}

/* Some drivers divide correctly and do not say so. The host's probe decides on that. */
const char *opencl_arithmetic_fault(cl_device_id device) {
    uint64_t abilities = number_of(device, CL_DEVICE_SINGLE_FP_CONFIG);
    if (!(abilities & CL_FP_DENORM)) {
        return "may flush subnormal numbers to zero";
    }
    if (!(abilities & CL_FP_ROUND_TO_NEAREST)) {
        return "does not round to the nearest even number";
    }
    return abilities & CL_FP_INF_NAN ? NULL : "has no infinities and NaNs";
}

/* Without -cl-std, some drivers accept more than OpenCL C 1.2. Without -w, some print warnings to the terminal. */
const char *opencl_build_options(cl_device_id device) {
    bool exact = number_of(device, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    return exact ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt" : "-cl-std=CL1.2 -w";
}
