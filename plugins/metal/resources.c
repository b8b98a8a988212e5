/* Errors and pipelines. Metal keeps its own cache of compiled source on disk. */
#include "metal/metal.h"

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
