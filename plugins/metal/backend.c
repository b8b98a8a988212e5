/* Backend `metal`: plugins/gpu on Apple's Metal. */
#include "metal/metal.h"

#include "gpu/gpu.h"
#include "metal/sources.h"

#include <stdlib.h>

static void close_context(gpu_context *context) {
    if (context->transfers) {
        metal_queue_free(context->transfers);
    }
    pthread_mutex_destroy(&context->transfers_lock);
    metal_release(context->device);
    free(context);
}

static const gpu_driver driver = {
    .prelude = metal_source_prelude,
    .matrix_prelude = metal_source_matrix_prelude,
    .close = close_context,
    .kernel_new = metal_kernel_new,
    .kernel_free = metal_kernel_free,
    .buffer_new = metal_buffer_new,
    .io_buffer_new = metal_io_buffer_new,
    .buffer_free = metal_buffer_free,
    .buffer_read = metal_buffer_read,
    .queue_new = metal_queue_new,
    .queue_free = metal_queue_free,
    .begin = metal_begin,
    .upload = metal_upload,
    .dispatch = metal_dispatch,
    .download = metal_download,
    .commit = metal_commit,
    .wait = metal_wait,
};

static miai_status open_device(const miai_host *host, const miai_open_args *args, miai_opened *opened,
                               miai_error *error) {
    gpu_limits limits;
    bool has_own_memory = false;
    object device = metal_take_device(args->device_index, &limits, &has_own_memory);
    gpu_context *context = device ? malloc(sizeof *context) : NULL;
    if (!context) {
        metal_release(device);
        return host->fail(error, MIAI_ERROR_BACKEND, device ? "out of memory" : "the device is gone");
    }
    *context = (gpu_context){host, device, has_own_memory, NULL, PTHREAD_MUTEX_INITIALIZER};
    miai_status status = has_own_memory ? metal_queue_new(context, &context->transfers, error) : MIAI_OK;
    if (status != MIAI_OK) {
        close_context(context);
        return status;
    }
    return gpu_open(host, args, &driver, context, &limits, opened, error);
}

const miai_backend *miai_backend_entry(void) {
    static const miai_backend table = {
        MIAI_BACKEND_HEADER,
        .name = "metal",
        .description = "a Mac's GPU, through Metal",
        .list_devices = metal_list_devices,
        .open = open_device,
        GPU_BACKEND_SLOTS,
    };
    return &table;
}
