/* Backend `cuda`: plugins/gpu on an NVIDIA GPU, through the driver API and NVRTC. */
#include "cuda/context.h"

#include "cuda/cublaslt.h"
#include "cuda/sources.h"
#include "gpu/gpu.h"

#include <stdlib.h>

static void close_context(gpu_context *context) {
    if (context->transfers) {
        cuda_calls calls = cuda_enter_context(context);
        cublaslt_close(context);
        (void)cuda.cuStreamDestroy_v2(context->transfers);
        cuda_leave(&calls);
    }
    if (context->primary) {
        (void)cuda.cuDevicePrimaryCtxRelease_v2(context->device.handle);
    }
    pthread_mutex_destroy(&context->pinned_lock);
    free(context);
}

static const gpu_pinned_memory pinned = {
    .allocate = cuda_pinned_new,
    .deallocate = cuda_pinned_free,
    .contains = cuda_is_pinned,
    .upload = cuda_upload_part,
    .download = cuda_download_part,
};

static const gpu_driver driver = {
    .prelude = cuda_source_prelude,
    .matrix_prelude = cuda_source_matrix_prelude,
    .close = close_context,
    .kernel_new = cuda_kernel_new,
    .kernel_free = cuda_kernel_free,
    .buffer_new = cuda_buffer_new,
    .io_buffer_new = cuda_io_buffer_new,
    .buffer_free = cuda_buffer_free,
    .buffer_read = cuda_buffer_read,
    .queue_new = cuda_queue_new,
    .queue_free = cuda_queue_free,
    .begin = cuda_begin,
    .upload = cuda_upload,
    .dispatch = cuda_dispatch,
    .download = cuda_download,
    .commit = cuda_commit,
    .wait = cuda_wait,
    .pinned = &pinned,
    .library_name = "cublaslt",
    .library_takes_f16 = true,
    .library_load = cublaslt_prepare,
    .library_gemm = cuda_library_gemm,
};

static miai_status start_context(gpu_context *context, miai_error *error) {
    cuda_calls calls = {.host = context->host};
    if (CUDA_CALL(&calls, cuDevicePrimaryCtxRetain, &context->primary, context->device.handle)) {
        calls = cuda_enter_context(context);
        CUDA_CALL(&calls, cuStreamCreate, &context->transfers, CU_STREAM_NON_BLOCKING);
    }
    return cuda_finish(&calls, "opening the device", error);
}

static miai_status open_device(const miai_host *host, const miai_open_args *args, miai_opened *opened,
                               miai_error *error) {
    gpu_context *context = malloc(sizeof *context);
    if (!context) {
        return host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    *context = (gpu_context){.host = host, .pinned_lock = PTHREAD_MUTEX_INITIALIZER};
    miai_status status = cuda_find_device(host, args->device_index, &context->device, error);
    status = status == MIAI_OK ? start_context(context, error) : status;
    if (status != MIAI_OK) {
        close_context(context);
        return status;
    }
    return gpu_open(host, args, &driver, context, &context->device.limits, opened, error);
}

const miai_backend *miai_backend_entry(void) {
    static const miai_backend table = {
        MIAI_BACKEND_HEADER,
        .name = "cuda",
        .description = "NVIDIA GPUs, through CUDA",
        .list_devices = cuda_list_devices,
        .open = open_device,
        .buffer_new = gpu_pinned_new,
        .buffer_free = gpu_pinned_free,
        GPU_BACKEND_SLOTS,
    };
    return &table;
}
