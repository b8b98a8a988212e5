/*
 * Preloaded between miai and the OpenCL loader, it makes PoCL stand in for other drivers. Variables steer it:
 *
 *   SHIM_LOG      a file that gets the name of each call below that was passed on
 *   SHIM_FAIL     "NAME N CODE": the Nth call of NAME fails with CODE
 *   SHIM_ABORT    likewise, but the call succeeds, and only the event of its command has the status CODE
 *   SHIM_CORRUPT  if set, the first float of every download is -41
 *   SHIM_LACKS    the bits of CL_DEVICE_SINGLE_FP_CONFIG that the device lacks
 *   SHIM_OPTIONS  options that every build gets
 *   SHIM_NVIDIA_UNITS  the vendor is NVIDIA, and the device has this many compute units
 *   SHIM_DRIVER   the driver's version
 *   SHIM_DEVICES  a letter for each device, which also changes its name: c for a CPU, i and d for an integrated and a
 *                 discrete GPU, and o for a discrete GPU with OpenCL 1.1
 *   SHIM_GROUP_LIMIT  "N [NAME]": kernels, or those called NAME, can have only N threads in a work-group
 *
 * As rusticl's can, clFinish returns at once.
 */
#define _GNU_SOURCE /* NOLINT: for RTLD_NEXT */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))
#define MAX_DEVICES 8

static cl_event aborted_event; /* retained, so that no later one has its address */
static cl_int aborted_code;

/* Counts the calls that a variable names. Returns its code for the Nth, and otherwise CL_SUCCESS. */
static cl_int planted(const char *variable, const char *name, long *calls) {
    const char *fault = getenv(variable);
    size_t length = strlen(name);
    if (fault && strncmp(fault, name, length) == 0 && fault[length] == ' ') {
        char *code = NULL;
        if (++*calls == strtol(fault + length, &code, 10)) {
            return (cl_int)strtol(code, NULL, 10);
        }
    }
    return CL_SUCCESS;
}

/* The code that the call is to fail with, or CL_SUCCESS. */
static cl_int enter(const char *name) {
    static long calls;
    cl_int code = planted("SHIM_FAIL", name, &calls);
    if (code != CL_SUCCESS) {
        return code;
    }
    const char *path = getenv("SHIM_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (log) {
        (void)fprintf(log, "%s\n", name);
        (void)fclose(log);
    }
    return CL_SUCCESS;
}

static cl_int enqueued(const char *name, cl_int code, const cl_event *event) {
    static long calls;
    if (code == CL_SUCCESS && event) {
        (void)enter("event");
    }
    cl_int aborted = code == CL_SUCCESS ? planted("SHIM_ABORT", name, &calls) : CL_SUCCESS;
    if (aborted && event) {
        aborted_code = aborted;
        aborted_event = *event;
        clRetainEvent(*event);
    }
    return code;
}

/* The bodies of a function that returns a code, of one that also enqueues, and of one that returns an object. */
#define PASS_ON(name, ...)                                                                                             \
    cl_int injected = enter(#name);                                                                                    \
    return injected ? injected : REAL(name)(__VA_ARGS__)
#define ENQUEUE(name, ...)                                                                                             \
    cl_int injected = enter(#name);                                                                                    \
    return injected ? injected : enqueued(#name, REAL(name)(__VA_ARGS__, event), event)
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
    if ((*code = enter("clEnqueueMapBuffer"))) {
        return NULL;
    }
    void *mapped =
        REAL(clEnqueueMapBuffer)(queue, buffer, blocking, flags, offset, size, waits, wait_list, event, code);
    enqueued("clEnqueueMapBuffer", *code, event);
    return mapped;
}

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem buffer, void *mapped, cl_uint waits,
                               const cl_event *wait_list, cl_event *event) {
    ENQUEUE(clEnqueueUnmapMemObject, queue, buffer, mapped, waits, wait_list);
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
    ENQUEUE(clEnqueueWriteBuffer, queue, buffer, blocking, offset, size, data, waits, wait_list);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                           void *data, cl_uint waits, const cl_event *wait_list, cl_event *event) {
    if (getenv("SHIM_CORRUPT")) {
        cl_int code = REAL(clEnqueueReadBuffer)(queue, buffer, CL_TRUE, offset, size, data, waits, wait_list, event);
        *(float *)data = -41;
        return code;
    }
    (void)(blocking && enter("blocking"));
    ENQUEUE(clEnqueueReadBuffer, queue, buffer, blocking, offset, size, data, waits, wait_list);
}

/* SIZE_MAX if the shim sets none. */
static size_t group_limit(cl_kernel kernel) {
    const char *limit = getenv("SHIM_GROUP_LIMIT");
    char *only = NULL;
    size_t threads = limit ? strtoul(limit, &only, 10) : SIZE_MAX;
    char name[64] = "";
    if (only && *only) {
        clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    }
    return !*name || strcmp(only + 1, name) == 0 ? threads : SIZE_MAX;
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info property, size_t room,
                                void *out, size_t *size_out) {
    cl_int code = REAL(clGetKernelWorkGroupInfo)(kernel, device, property, room, out, size_out);
    if (code == CL_SUCCESS && property == CL_KERNEL_WORK_GROUP_SIZE && *(size_t *)out > group_limit(kernel)) {
        *(size_t *)out = group_limit(kernel);
    }
    return code;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                              const size_t *threads, const size_t *group, cl_uint waits, const cl_event *wait_list,
                              cl_event *event) {
    if (rank == 3 && group[0] * group[1] * group[2] > group_limit(kernel)) {
        return CL_INVALID_WORK_GROUP_SIZE;
    }
    ENQUEUE(clEnqueueNDRangeKernel, queue, kernel, rank, offset, threads, group, waits, wait_list);
}

cl_int clFlush(cl_command_queue queue) {
    PASS_ON(clFlush, queue);
}

cl_int clFinish(cl_command_queue queue) {
    (void)queue;
    return enter("clFinish");
}

/* Work that failed has ended too. */
cl_int clWaitForEvents(cl_uint count, const cl_event *events) {
    cl_int code = REAL(clWaitForEvents)(count, events);
    cl_int injected = enter("clWaitForEvents");
    for (cl_uint i = 0; i < count; i++) {
        code = events[i] == aborted_event ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : code;
    }
    return injected ? injected : code;
}

cl_int clGetEventInfo(cl_event event, cl_event_info property, size_t room, void *out, size_t *size_out) {
    cl_int code = REAL(clGetEventInfo)(event, property, room, out, size_out);
    if (event == aborted_event && property == CL_EVENT_COMMAND_EXECUTION_STATUS) {
        *(cl_int *)out = aborted_code;
    }
    return code;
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
RELEASE(clReleaseEvent, cl_event)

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
    const char *units = getenv("SHIM_NVIDIA_UNITS");
    if (units && (property == CL_DEVICE_VENDOR_ID || property == CL_DEVICE_MAX_COMPUTE_UNITS)) {
        cl_uint number = property == CL_DEVICE_VENDOR_ID ? 0x10de : (cl_uint)strtoul(units, NULL, 10);
        return answer(&number, sizeof number, room, out, size_out);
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
        (void)snprintf(name, sizeof name, "%s %zu00", kind == 'i' ? "Onboard Chip" : "Graphics Card", index + 41);
        return answer(name, strlen(name) + 1, room, out, size_out);
    }
    if (kind == 'o' && property == CL_DEVICE_VERSION) {
        return answer("OpenCL 1.1 Mesa", sizeof "OpenCL 1.1 Mesa", room, out, size_out);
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
