/* From source text to a function. An image holds the source, so that it loads in any process. */
#include "driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

size_t static_shared_bytes(const kernel_info *kernel) {
    return (size_t)(kernel->code.group_memory_end - kernel->code.group_memory) -
           16 * (size_t)kernel->shared_array_count;
}

/* A source that does not ask for the architecture is compiled once for them all. */
static const kernel_info *load_for(const char *source, int architecture, char *message) {
    /* Kernels call this library, which the program loaded for itself alone. */
    REQUIRE(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL), "%s", dlerror());
    char *whole = NULL;
    int defined = strstr(source, "__CUDA_ARCH__") ? 10 * architecture : 0;
    REQUIRE(asprintf(&whole, "#define __CUDA_ARCH__ %d\n%s", defined, source) > 0, "out of memory");
    const kernel_info *kernel = load_kernel(whole, message);
    free(whole);
    return kernel;
}

const kernel_info *emulator_compile(const char *source, int architecture, char message[MESSAGE_BYTES]) {
    const kernel_info *kernel = load_for(source, architecture, message);
    if (kernel && kernel->least_architecture > architecture) {
        snprintf(message, MESSAGE_BYTES, "error: an instruction requires sm_%d or higher", kernel->least_architecture);
        return NULL;
    }
    if (kernel && static_shared_bytes(kernel) > DEFAULT_SHARED_BYTES) {
        snprintf(message, MESSAGE_BYTES, "error: %s declares over 48 KiB of shared memory", kernel->code.name);
        return NULL;
    }
    return kernel;
}

/* A cubin runs on later cards of its major version, and PTX on any later card, unless the driver is too old for it. */
static CUresult read_image(const char *image, const profile *card, const kernel_info **kernel) {
    bool is_cubin = strcmp(image, CUBIN_START) == 0;
    const char *text = is_cubin ? image + sizeof CUBIN_START : image;
    int architecture = 0;
    int version = 0;
    /* NOLINTNEXTLINE(cert-err34-c): the emulator wrote these numbers */
    if (sscanf(text, IMAGE_LINE, &architecture, &version) != 2) {
        return CUDA_ERROR_INVALID_IMAGE;
    }
    if (architecture > card->architecture || (is_cubin && architecture / 10 != card->architecture / 10)) {
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    }
    if (is_cubin ? version / 1000 > driver_version() / 1000 : version > driver_version()) {
        return is_cubin ? CUDA_ERROR_INVALID_IMAGE : CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    }
    char message[MESSAGE_BYTES];
    *kernel = emulator_compile(strchr(text, '\n') + 1, architecture, message);
    REQUIRE(*kernel, "an image was changed after NVRTC made it: %s", message);
    emulator_log("load %s %s", (*kernel)->code.name, is_cubin ? "cubin" : "ptx");
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    ENTER_HEALTHY();
    const kernel_info *kernel = NULL;
    CUresult result = read_image(image, context->card, &kernel);
    if (result == CUDA_SUCCESS) {
        CUmodule self = emulator_object_new("module", sizeof *self, context);
        self->function = (struct CUfunc_st){
            .base = {.kind = "function", .context = context, .is_alive = true},
            .module = self,
            .kernel = kernel,
            .dynamic_shared_limit = DEFAULT_SHARED_BYTES - (int)static_shared_bytes(kernel),
        };
        *module = self;
    }
    return result;
}

CUresult cuModuleUnload(CUmodule hmod) {
    ENTER();
    EXPECT(hmod, "module");
    REQUIRE(hmod->held.uses == 0, "a module is unloaded while a stream still needs it");
    hmod->held.base.is_alive = hmod->function.base.is_alive = false;
    return context->sticky_error;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
    ENTER_HEALTHY();
    EXPECT(hmod, "module");
    if (strcmp(name, hmod->function.kernel->code.name) != 0) {
        return CUDA_ERROR_NOT_FOUND;
    }
    *hfunc = &hmod->function;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc) {
    ENTER_HEALTHY();
    EXPECT(hfunc, "function");
    if (attrib == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) {
        *pi = (int)hfunc->kernel->max_threads;
    } else {
        REQUIRE(attrib == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, "function attribute %d is not known here", (int)attrib);
        *pi = (int)static_shared_bytes(hfunc->kernel);
    }
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value) {
    ENTER_HEALTHY();
    EXPECT(hfunc, "function");
    REQUIRE(attrib == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, "function attribute %d cannot be set here",
            (int)attrib);
    REQUIRE(value >= 0 && value <= context->card->shared_bytes - (int)static_shared_bytes(hfunc->kernel),
            "kernel %s opts in to more shared memory than the card has", hfunc->kernel->code.name);
    hfunc->dynamic_shared_limit = value;
    return CUDA_SUCCESS;
}
