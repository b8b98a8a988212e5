/*
 * Preloaded between miai and the OpenCL loader, it makes PoCL stand in for other drivers. Variables steer it:
 *
 *   SHIM_LOG      a file that gets the name of each call below that was passed on
 *   SHIM_FAIL     "NAME N CODE": the Nth call of NAME fails with CODE
 *   SHIM_CORRUPT  if set, the first float of every download is -41
 *   SHIM_LACKS    the bits of CL_DEVICE_SINGLE_FP_CONFIG that the device lacks
 *   SHIM_OPTIONS  options that every build gets
 *   SHIM_DRIVER   the driver's version
 *   SHIM_DEVICES  a letter for each device, which also changes its name: c for a CPU, i and d for an integrated and a
 *                 discrete GPU
 */
#define _GNU_SOURCE /* NOLINT: for RTLD_NEXT */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))
#define MAX_DEVICES 8

/* The code that the call is to fail with, or CL_SUCCESS. */
static cl_int enter(const char *name) {
    static long calls;
    const char *failure = getenv("SHIM_FAIL");
    size_t length = strlen(name);
    if (failure && strncmp(failure, name, length) == 0 && failure[length] == ' ') {
        char *code = NULL;
        if (++calls == strtol(failure + length, &code, 10)) {
            return (cl_int)strtol(code, NULL, 10);
        }
    }
    const char *path = getenv("SHIM_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (log) {
        (void)fprintf(log, "%s\n", name);
        (void)fclose(log);
    }
    return CL_SUCCESS;
}

/* The bodies of a function that returns a code, and of one that returns an object and sets `*code`. */
#define PASS_ON(name, ...)                                                                                             \
    cl_int injected = enter(#name);                                                                                    \
    return injected ? injected : REAL(name)(__VA_ARGS__)
#define CREATE(name, ...)                                                                                              \
    cl_int injected = enter(#name);                                                                                    \
    if (code) {                                                                                                        \
        *code = injected;                                                                                              \
    }                                                                                                                  \
    return injected ? NULL : REAL(name)(__VA_ARGS__, code)

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): they differ between releases of the header */
cl_context clCreateContext(const cl_context_properties *properties, cl_uint count, const cl_device_id *devices,
                           void (*notify)(const char *, const void *, size_t, void *), void *user, cl_int *code) {
    CREATE(clCreateContext, properties, count, devices, notify, user);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device, cl_command_queue_properties properties,
                                      cl_int *code) {
    CREATE(clCreateCommandQueue, context, device, properties);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *content, cl_int *code) {
    CREATE(clCreateBuffer, context, flags, size, content);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts, const size_t *lengths,
                                     cl_int *code) {
    CREATE(clCreateProgramWithSource, context, count, texts, lengths);
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *devices,
                                     const size_t *sizes, const unsigned char **binaries, cl_int *statuses,
                                     cl_int *code) {
    CREATE(clCreateProgramWithBinary, context, count, devices, sizes, binaries, statuses);
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *code) {
    CREATE(clCreateKernel, program, name);
}

void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, cl_map_flags flags, size_t offset,
                         size_t size, cl_uint waits, const cl_event *wait_list, cl_event *event, cl_int *code) {
    CREATE(clEnqueueMapBuffer, queue, buffer, blocking, flags, offset, size, waits, wait_list, event);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      void (*notify)(cl_program, void *), void *user) {
    char all[512];
    const char *more = getenv("SHIM_OPTIONS");
    (void)snprintf(all, sizeof all, "%s %s", options, more ? more : "");
    PASS_ON(clBuildProgram, program, count, devices, more ? all : options, notify, user);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                            const void *data, cl_uint waits, const cl_event *wait_list, cl_event *event) {
    (void)(blocking && enter("blocking"));
    PASS_ON(clEnqueueWriteBuffer, queue, buffer, blocking, offset, size, data, waits, wait_list, event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                           void *data, cl_uint waits, const cl_event *wait_list, cl_event *event) {
    if (getenv("SHIM_CORRUPT")) {
        cl_int code = REAL(clEnqueueReadBuffer)(queue, buffer, CL_TRUE, offset, size, data, waits, wait_list, event);
        *(float *)data = -41;
        return code;
    }
    (void)(blocking && enter("blocking"));
    PASS_ON(clEnqueueReadBuffer, queue, buffer, blocking, offset, size, data, waits, wait_list, event);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                              const size_t *threads, const size_t *group, cl_uint waits, const cl_event *wait_list,
                              cl_event *event) {
    PASS_ON(clEnqueueNDRangeKernel, queue, kernel, rank, offset, threads, group, waits, wait_list, event);
}

cl_int clFlush(cl_command_queue queue) {
    PASS_ON(clFlush, queue);
}

/* Work that failed has ended too. */
cl_int clFinish(cl_command_queue queue) {
    cl_int code = REAL(clFinish)(queue);
    cl_int injected = enter("clFinish");
    return injected ? injected : code;
}

cl_int clWaitForEvents(cl_uint count, const cl_event *events) {
    PASS_ON(clWaitForEvents, count, events);
}

#define RELEASE(name, type)                                                                                            \
    cl_int name(type object) {                                                                                         \
        PASS_ON(name, object);                                                                                         \
    }
RELEASE(clReleaseContext, cl_context)
RELEASE(clReleaseCommandQueue, cl_command_queue)
RELEASE(clReleaseMemObject, cl_mem)
RELEASE(clReleaseProgram, cl_program)
RELEASE(clReleaseKernel, cl_kernel)

static size_t index_of(cl_device_id device) {
    cl_platform_id platform = NULL;
    cl_device_id devices[MAX_DEVICES] = {0};
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_DEVICES, devices, NULL);
    size_t index = 0;
    while (index + 1 < MAX_DEVICES && devices[index] != device) {
        index++;
    }
    return index;
}

static cl_int answer(const void *value, size_t size, size_t room, void *out, size_t *size_out) {
    if (out && room < size) {
        return CL_INVALID_VALUE;
    }
    if (out) {
        memcpy(out, value, size);
    }
    if (size_out) {
        *size_out = size;
    }
    return CL_SUCCESS;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info property, size_t room, void *out, size_t *size_out) {
    const char *kinds = getenv("SHIM_DEVICES");
    size_t index = kinds ? index_of(device) : 0;
    int kind = kinds && index < strlen(kinds) ? kinds[index] : 'c';
    const char *driver = getenv("SHIM_DRIVER");
    if (driver && property == CL_DRIVER_VERSION) {
        return answer(driver, strlen(driver) + 1, room, out, size_out);
    }
    const char *lacks = getenv("SHIM_LACKS");
    if (lacks && property == CL_DEVICE_SINGLE_FP_CONFIG) {
        cl_device_fp_config abilities = 0;
        REAL(clGetDeviceInfo)(device, property, sizeof abilities, &abilities, NULL);
        abilities &= ~(cl_device_fp_config)strtoul(lacks, NULL, 10);
        return answer(&abilities, sizeof abilities, room, out, size_out);
    }
    if (kind != 'c' && property == CL_DEVICE_NAME) {
        char name[64];
        (void)snprintf(name, sizeof name, "%s %zu00", kind == 'd' ? "Graphics Card" : "Onboard Chip", index + 41);
        return answer(name, strlen(name) + 1, room, out, size_out);
    }
    if (kind != 'c' && property == CL_DEVICE_TYPE) {
        return answer(&(cl_device_type){CL_DEVICE_TYPE_GPU}, sizeof(cl_device_type), room, out, size_out);
    }
    if (kind != 'c' && property == CL_DEVICE_HOST_UNIFIED_MEMORY) {
        return answer(&(cl_bool){kind == 'i'}, sizeof(cl_bool), room, out, size_out);
    }
    return REAL(clGetDeviceInfo)(device, property, room, out, size_out);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
