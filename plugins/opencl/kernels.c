/* Compiling kernels, through the host's cache on disk. */
#include "opencl/opencl.h"

#include "gpu/large_stack.h"
#include "gpu/text.h"

#include <stdlib.h>

typedef struct build_job {
    const gpu_context *context;
    cl_program program;
    bool wants_binary;
    cl_int code;
    size_t binary_bytes; /* 0 if the driver has no binary */
} build_job;

/* PoCL generates code only when it is asked for the binary's size. */
static void *run_compiler(void *user) {
    build_job *job = user;
    job->code = opencl.clBuildProgram(job->program, 1, &job->context->device, job->context->build_options, NULL, NULL);
    if (job->code == CL_SUCCESS && job->wants_binary) {
        (void)opencl.clGetProgramInfo(job->program, CL_PROGRAM_BINARY_SIZES, sizeof(size_t), &job->binary_bytes, NULL);
    }
    return NULL;
}

static build_job build(const gpu_context *context, cl_program program, bool wants_binary) {
    build_job job = {context, program, wants_binary, CL_OUT_OF_HOST_MEMORY, 0};
    (void)gpu_call_on_large_stack(run_compiler, &job);
    return job;
}

static cl_program load_cached(const gpu_context *context, const text *key) {
    size_t size = 0;
    void *binary = context->host->cache_load(context->host, key->data, key->length, &size);
    if (!binary) {
        return NULL;
    }
    const unsigned char *bytes = binary;
    cl_program program =
        opencl.clCreateProgramWithBinary(context->context, 1, &context->device, &size, &bytes, NULL, NULL);
    context->host->deallocate(binary);
    if (program && build(context, program, false).code != CL_SUCCESS) {
        opencl.clReleaseProgram(program);
        program = NULL;
    }
    if (!program) {
        context->host->log(context->host, MIAI_LOG_DEBUG, "ignoring a cached kernel that the driver refuses");
    }
    return program;
}

static void store_in_cache(const gpu_context *context, const text *key, cl_program program, size_t size) {
    unsigned char *binary = size > 0 ? malloc(size) : NULL;
    if (binary && opencl.clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL) == CL_SUCCESS) {
        context->host->cache_store(context->host, key->data, key->length, binary, size);
    }
    free(binary);
}

static miai_status report_build_log(const gpu_context *context, const char *name, cl_program program,
                                    miai_error *error) {
    size_t size = 0;
    (void)opencl.clGetProgramBuildInfo(program, context->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log) {
        (void)opencl.clGetProgramBuildInfo(program, context->device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    }
    context->host->fail(error, MIAI_ERROR_BACKEND,
                        "the driver could not compile kernel %s; update it, or use the processor with --backend cpu. "
                        "It said:\n%.2000s",
                        name, log ? log : "");
    free(log);
    return MIAI_ERROR_BACKEND;
}

static miai_status build_from_source(const gpu_context *context, const char *name, const char *source, const text *key,
                                     cl_program *program, miai_error *error) {
    context->host->log(context->host, MIAI_LOG_DEBUG, "compiling kernel %s", name);
    cl_int code = CL_SUCCESS;
    *program = opencl.clCreateProgramWithSource(context->context, 1, &source, NULL, &code);
    if (code == CL_SUCCESS) {
        build_job job = build(context, *program, true);
        code = job.code;
        store_in_cache(context, key, *program, job.binary_bytes);
    }
    return code == CL_BUILD_PROGRAM_FAILURE ? report_build_log(context, name, *program, error)
                                            : opencl_check(context->host, code, "compiling a kernel", error);
}

static miai_status find_program(const gpu_context *context, const char *name, const char *source, cl_program *program,
                                miai_error *error) {
    text key = {0};
    text_add(&key, "%s\n%s", context->build_options, source);
    miai_status status = key.failed ? context->host->fail(error, MIAI_ERROR_MEMORY, "out of memory") : MIAI_OK;
    if (status == MIAI_OK && !(*program = load_cached(context, &key))) {
        status = build_from_source(context, name, source, &key, program, error);
    }
    text_free(&key);
    return status;
}

miai_status opencl_kernel_new(gpu_context *context, const char *name, const char *source, gpu_kernel **made,
                              size_t *work_group_size, miai_error *error) {
    gpu_kernel *kernel = malloc(sizeof *kernel);
    if (!kernel) {
        return context->host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    *kernel = (gpu_kernel){.lock = PTHREAD_MUTEX_INITIALIZER};
    miai_status status = find_program(context, name, source, &kernel->program, error);
    if (status == MIAI_OK) {
        cl_int code = CL_SUCCESS;
        kernel->kernel = opencl.clCreateKernel(kernel->program, name, &code);
        if (code == CL_SUCCESS) {
            code = opencl.clGetKernelWorkGroupInfo(kernel->kernel, context->device, CL_KERNEL_WORK_GROUP_SIZE,
                                                   sizeof *work_group_size, work_group_size, NULL);
        }
        status = opencl_check(context->host, code, "loading a kernel", error);
    }
    if (status != MIAI_OK) {
        opencl_kernel_free(kernel);
        return status;
    }
    *made = kernel;
    return MIAI_OK;
}

void opencl_kernel_free(gpu_kernel *kernel) {
    if (kernel->kernel) {
        opencl.clReleaseKernel(kernel->kernel);
    }
    if (kernel->program) {
        opencl.clReleaseProgram(kernel->program);
    }
    pthread_mutex_destroy(&kernel->lock);
    free(kernel);
}
