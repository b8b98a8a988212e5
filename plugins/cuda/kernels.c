/* Compiling kernels with NVRTC, through the host's cache on disk. */
#include "cuda/context.h"

#include "gpu/large_stack.h"
#include "gpu/text.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OPTION_COUNT 6

typedef struct compile_job {
    const nvrtc_functions *nvrtc;
    bool makes_ptx;
    char architecture[48];
    const char *options[OPTION_COUNT];
    nvrtcProgram program;
    nvrtcResult code;
} compile_job;

typedef struct load_job {
    gpu_kernel *kernel;
    const char *name;
    const void *image; /* a cubin, or PTX */
    int most_threads;
    cuda_calls calls;
} load_job;

/* Without contraction, PTX names the rounding of each operation, so the driver does not contract either. */
static void set_options(compile_job *job, const cuda_device *device) {
    job->nvrtc = device->nvrtc;
    job->makes_ptx = device->target != device->architecture;
    (void)snprintf(job->architecture, sizeof job->architecture, "--gpu-architecture=%s_%d",
                   job->makes_ptx ? "compute" : "sm", device->target);
    const char *const options[OPTION_COUNT] = {job->architecture, "--std=c++17",     "--fmad=false",
                                               "--ftz=false",     "--prec-div=true", "--prec-sqrt=true"};
    memcpy((void *)job->options, (const void *)options, sizeof options);
}

/* Some releases of NVRTC misread numbers where the decimal mark is a comma, and some leave the process in the C locale.
 */
static void *run_compiler(void *user) {
    compile_job *job = user;
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) {
        job->code = NVRTC_ERROR_OUT_OF_MEMORY;
        return NULL;
    }
    char *locale = strdup(setlocale(LC_ALL, NULL));
    locale_t previous = uselocale(plain);
    job->code = job->nvrtc->nvrtcCompileProgram(job->program, OPTION_COUNT, job->options);
    uselocale(previous);
    freelocale(plain);
    if (locale && strcmp(locale, "C") != 0 && strcmp(locale, setlocale(LC_ALL, NULL)) != 0) {
        (void)setlocale(LC_ALL, locale);
    }
    free(locale);
    return NULL;
}

static char *take_image(compile_job *job, size_t *bytes) {
    const nvrtc_functions *nvrtc = job->nvrtc;
    job->code = (job->makes_ptx ? nvrtc->nvrtcGetPTXSize : nvrtc->nvrtcGetCUBINSize)(job->program, bytes);
    char *image = job->code == NVRTC_SUCCESS ? malloc(*bytes) : NULL;
    if (job->code == NVRTC_SUCCESS) {
        job->code = image ? (job->makes_ptx ? nvrtc->nvrtcGetPTX : nvrtc->nvrtcGetCUBIN)(job->program, image)
                          : NVRTC_ERROR_OUT_OF_MEMORY;
    }
    return image;
}

static miai_status report_failure(const gpu_context *context, const compile_job *job, const char *name,
                                  miai_error *error) {
    size_t bytes = 0;
    bool has_log = job->program && job->nvrtc->nvrtcGetProgramLogSize(job->program, &bytes) == NVRTC_SUCCESS;
    char *log = has_log ? calloc(bytes + 1, 1) : NULL;
    if (log) {
        (void)job->nvrtc->nvrtcGetProgramLog(job->program, log);
    }
    miai_status status = job->code == NVRTC_ERROR_OUT_OF_MEMORY ? MIAI_ERROR_MEMORY : MIAI_ERROR_BACKEND;
    context->host->fail(error, status,
                        "NVRTC could not compile kernel %s (%s); update it, or use --backend opencl. It said:\n%.2000s",
                        name, job->nvrtc->nvrtcGetErrorString(job->code), log ? log : "");
    free(log);
    return status;
}

/* The caller frees `*image`, even after a failure. */
static miai_status compile(const gpu_context *context, compile_job *job, const char *name, const char *source,
                           char **image, size_t *bytes, miai_error *error) {
    context->host->log(context->host, MIAI_LOG_DEBUG, "compiling kernel %s", name);
    job->code = job->nvrtc->nvrtcCreateProgram(&job->program, source, name, 0, NULL, NULL);
    if (job->code == NVRTC_SUCCESS && !gpu_call_on_large_stack(run_compiler, job)) {
        job->code = NVRTC_ERROR_OUT_OF_MEMORY;
    }
    *image = job->code == NVRTC_SUCCESS ? take_image(job, bytes) : NULL;
    miai_status status = job->code == NVRTC_SUCCESS ? MIAI_OK : report_failure(context, job, name, error);
    if (job->program) {
        (void)job->nvrtc->nvrtcDestroyProgram(&job->program);
    }
    return status;
}

/* A kernel must ask for more than 48 KB of shared memory. Asking for all of it reserves none. */
static void allow_all_shared_memory(cuda_calls *calls, const gpu_kernel *kernel) {
    const gpu_limits *limits = &kernel->owner->device.limits;
    int in_arrays = 0;
    if (limits->local_buffer_bytes > limits->local_memory_bytes) {
        CUDA_CALL(calls, cuFuncGetAttribute, &in_arrays, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel->function);
        CUDA_CALL(calls, cuFuncSetAttribute, kernel->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                  (int)limits->local_buffer_bytes - in_arrays);
    }
}

static void *run_loader(void *user) {
    load_job *job = user;
    gpu_kernel *kernel = job->kernel;
    cuda_calls *calls = &job->calls;
    *calls = cuda_enter_context(kernel->owner);
    bool has_module = CUDA_CALL(calls, cuModuleLoadData, &kernel->module, job->image);
    CUDA_CALL(calls, cuModuleGetFunction, &kernel->function, kernel->module, job->name);
    CUDA_CALL(calls, cuFuncGetAttribute, &job->most_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel->function);
    allow_all_shared_memory(calls, kernel);
    if (has_module && calls->code != CUDA_SUCCESS) {
        (void)cuda.cuModuleUnload(kernel->module);
    }
    cuda_leave(calls);
    return NULL;
}

/* The driver has a compiler too, for PTX. */
static miai_status load(load_job *job, const void *image, miai_error *error) {
    job->image = image;
    return gpu_call_on_large_stack(run_loader, job) ? cuda_check(&job->calls, "loading a kernel", error)
                                                    : cuda_out_of_memory(job->kernel->owner, error);
}

static bool load_cached(load_job *job, const text *key) {
    const miai_host *host = job->kernel->owner->host;
    size_t bytes = 0;
    void *image = host->cache_load(host, key->data, key->length, &bytes);
    if (!image) {
        return false;
    }
    bool is_loaded = load(job, image, NULL) == MIAI_OK;
    if (!is_loaded) {
        host->log(host, MIAI_LOG_DEBUG, "ignoring a cached kernel that the driver refuses");
    }
    host->deallocate(image);
    return is_loaded;
}

/* The host adds the device's description to the key, and with it NVRTC's version. */
static miai_status find_or_compile(load_job *loading, const char *source, miai_error *error) {
    const gpu_context *context = loading->kernel->owner;
    compile_job job = {0};
    set_options(&job, &context->device);
    text key = {0};
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        text_add(&key, "%s\n", job.options[i]);
    }
    text_add(&key, "%s", source);
    miai_status status = key.failed ? cuda_out_of_memory(context, error) : MIAI_OK;
    if (status == MIAI_OK && !load_cached(loading, &key)) {
        char *image = NULL;
        size_t bytes = 0;
        status = compile(context, &job, loading->name, source, &image, &bytes, error);
        status = status == MIAI_OK ? load(loading, image, error) : status;
        if (status == MIAI_OK) {
            context->host->cache_store(context->host, key.data, key.length, image, bytes);
        }
        free(image);
    }
    text_free(&key);
    return status;
}

miai_status cuda_kernel_new(gpu_context *context, const char *name, const char *source, gpu_kernel **made,
                            size_t *work_group_size, miai_error *error) {
    gpu_kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel) {
        return cuda_out_of_memory(context, error);
    }
    kernel->owner = context;
    load_job job = {.kernel = kernel, .name = name};
    miai_status status = find_or_compile(&job, source, error);
    if (status != MIAI_OK) {
        free(kernel);
        return status;
    }
    *made = kernel;
    *work_group_size = (size_t)job.most_threads;
    return MIAI_OK;
}

void cuda_kernel_free(gpu_kernel *kernel) {
    cuda_calls calls = cuda_enter_context(kernel->owner);
    (void)cuda.cuModuleUnload(kernel->module);
    cuda_leave(&calls);
    free(kernel);
}
