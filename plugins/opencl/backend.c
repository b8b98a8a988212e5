/* Backend `opencl`: plugins/gpu on an OpenCL 1.2 device. */
#include "opencl/opencl.h"

#include "gpu/gpu.h"
#include "opencl/sources.h"

#include <stdlib.h>

static void close_context(gpu_context *context) {
    opencl_clblast_close(context);
    if (context->mapping_queue) {
        opencl.clReleaseCommandQueue(context->mapping_queue);
    }
    if (context->context) {
        opencl.clReleaseContext(context->context);
    }
    free(context);
}

static const gpu_driver driver = {
    .prelude = opencl_source_prelude,
    .close = close_context,
    .kernel_new = opencl_kernel_new,
    .kernel_free = opencl_kernel_free,
    .buffer_new = opencl_buffer_new,
    .io_buffer_new = opencl_io_buffer_new,
    .buffer_free = opencl_buffer_free,
    .buffer_read = opencl_buffer_read,
    .queue_new = opencl_queue_new,
    .queue_free = opencl_queue_free,
    .begin = opencl_begin,
    .upload = opencl_upload,
    .dispatch = opencl_dispatch,
    .download = opencl_download,
    .commit = opencl_commit,
    .wait = opencl_wait,
#ifdef HAVE_CLBLAST
    .library_name = "clblast",
    .library_load = opencl_clblast_load,
    .library_gemm = opencl_clblast_gemm,
#endif
};

static cl_int create_context(gpu_context *context) {
    cl_platform_id platform = NULL;
    cl_int code = opencl.clGetDeviceInfo(context->device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL);
    if (code == CL_SUCCESS) {
        cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
        context->context = opencl.clCreateContext(properties, 1, &context->device, NULL, NULL, &code);
    }
    if (code == CL_SUCCESS) {
        context->mapping_queue = opencl.clCreateCommandQueue(context->context, context->device, 0, &code);
    }
    return code;
}

static miai_status open_device(const miai_host *host, const miai_open_args *args, miai_opened *opened,
                               miai_error *error) {
    cl_device_id devices[OPENCL_MAX_DEVICES];
    size_t count = 0;
    miai_status status = opencl_find_devices(host, devices, &count, error);
    if (status != MIAI_OK || args->device_index >= count) {
        return status != MIAI_OK ? status : host->fail(error, MIAI_ERROR_BACKEND, "the device is gone");
    }
    status = opencl_check_version(host, devices[args->device_index], error);
    if (status != MIAI_OK) {
        return status;
    }
    const char *fault =
        host->abi_minor >= 1 && host->reproducible ? opencl_arithmetic_fault(devices[args->device_index]) : NULL;
    if (fault) {
        return host->fail(error, MIAI_ERROR_BACKEND, "it is not reproducible: its driver says that it %s", fault);
    }
    gpu_context *context = calloc(1, sizeof *context);
    if (!context) {
        return host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    context->host = host;
    context->device = devices[args->device_index];
    context->build_options = opencl_build_options(context->device);
    status = opencl_check(host, create_context(context), "opening the device", error);
    if (status != MIAI_OK) {
        close_context(context);
        return status;
    }
    opencl_warn_of_known_faults(host, context->device);
    gpu_limits limits = opencl_limits(context->device);
    return gpu_open(host, args, &driver, context, &limits, opened, error);
}

const miai_backend *miai_backend_entry(void) {
    static const miai_backend table = {
        MIAI_BACKEND_HEADER,
        .name = "opencl",
        .description = "GPUs, through OpenCL 1.2",
        .list_devices = opencl_list_devices,
        .open = open_device,
        GPU_BACKEND_SLOTS,
    };
    return &table;
}
