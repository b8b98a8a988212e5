/* Pipelines and buffers. Metal keeps its own cache of compiled source on disk. */
#include "metal/metal.h"

#include <string.h>

miai_status metal_fail(const gpu_context *context, const char *action, object cause, miai_error *error) {
    const char *reason = cause ? ns_utf8_string(ns_localized_description(cause)) : NULL;
    return context->host->fail(error, MIAI_ERROR_BACKEND,
                               "%s failed; to use the processor instead, pass --backend cpu. Metal said:\n%.2000s",
                               action, reason ? reason : "nothing");
}

void metal_release(object owned) {
    if (owned) {
        void *pool = objc_pool_push();
        ns_release(owned);
        objc_pool_pop(pool);
    }
}

/* Fast math is on by default, and leaves NaN and infinity undefined. From macOS 15 on it is two settings. */
static object new_exact_options(void) {
    object options = mtl_new_compile_options();
    mtl_set_language_version(options, MTL_LANGUAGE_VERSION_2_3);
    if (ns_responds(options, "setMathMode:")) {
        mtl_set_math_mode(options, MTL_MATH_MODE_SAFE);
        mtl_set_math_floating_point_functions(options, MTL_MATH_FLOATING_POINT_FUNCTIONS_PRECISE);
    } else {
        mtl_set_fast_math_enabled(options, false);
    }
    return options;
}

miai_status metal_kernel_new(gpu_context *context, const char *name, const char *source, gpu_kernel **kernel,
                             size_t *work_group_size, miai_error *error) {
    context->host->log(context->host, MIAI_LOG_DEBUG, "compiling kernel %s", name);
    void *pool = objc_pool_push();
    object cause = NULL;
    object options = new_exact_options();
    object library = mtl_new_library_with_source(context->device, ns_string(source), options, &cause);
    object function = library ? mtl_new_function_with_name(library, ns_string(name)) : NULL;
    object pipeline = function ? mtl_new_compute_pipeline_state(context->device, function, &cause) : NULL;
    miai_status status = pipeline ? MIAI_OK : metal_fail(context, "compiling a kernel", cause, error);
    *kernel = (gpu_kernel *)pipeline;
    *work_group_size = pipeline ? mtl_max_total_threads_per_threadgroup(pipeline) : 0;
    metal_release(function);
    metal_release(library);
    metal_release(options);
    objc_pool_pop(pool);
    return status;
}

void metal_kernel_free(gpu_kernel *kernel) {
    metal_release((object)kernel);
}

miai_status metal_buffer_new(gpu_context *context, size_t bytes, const void *content, gpu_buffer **buffer,
                             miai_error *error) {
    void *pool = objc_pool_push();
    *buffer =
        (gpu_buffer *)(content ? mtl_new_buffer_with_bytes(context->device, content, bytes,
                                                           MTL_RESOURCE_STORAGE_MODE_SHARED)
                               : mtl_new_buffer_with_length(context->device, bytes, MTL_RESOURCE_STORAGE_MODE_SHARED));
    objc_pool_pop(pool);
    return *buffer ? MIAI_OK
                   : context->host->fail(
                         error, MIAI_ERROR_BACKEND,
                         "there is no room for a buffer of %zu bytes; use a smaller batch or precision half", bytes);
}

/* The host and the kernels share the same memory. */
miai_status metal_io_buffer_new(gpu_context *context, size_t bytes, gpu_buffer **buffer, void **host_memory,
                                miai_error *error) {
    miai_status status = metal_buffer_new(context, bytes, NULL, buffer, error);
    if (status == MIAI_OK) {
        void *pool = objc_pool_push();
        *host_memory = mtl_contents((object)*buffer);
        objc_pool_pop(pool);
    }
    return status;
}

void metal_buffer_free(gpu_buffer *buffer) {
    metal_release((object)buffer);
}

miai_status metal_buffer_read(gpu_context *context, gpu_buffer *buffer, size_t bytes, void *to, miai_error *error) {
    (void)context, (void)error;
    void *pool = objc_pool_push();
    memcpy(to, mtl_contents((object)buffer), bytes);
    objc_pool_pop(pool);
    return MIAI_OK;
}
