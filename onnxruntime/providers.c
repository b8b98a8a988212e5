/* Execution providers. miai's config decides the backend, so a request is only noted, for the log. */
#include "options.h"
#include "status.h"

#include <stdlib.h>
#include <string.h>

#define CPU_PROVIDER "CPUExecutionProvider"

static OrtStatus *request(OrtSessionOptions *options, const char *provider) {
    if (!provider) {
        return status_new(ORT_INVALID_ARGUMENT, "a provider's name is NULL");
    }
    bool is_cpu = strcmp(provider, "CPU") == 0 || strcmp(provider, CPU_PROVIDER) == 0;
    return is_cpu || pairs_set(&options->providers, provider, "") ? NULL : status_no_memory();
}

/* Programs that see a GPU provider here may pass tensors in that GPU's memory, so only the CPU is listed. */
OrtStatus *ort_GetAvailableProviders(char ***out, int *count) {
    char **names = *out = malloc(sizeof *names + sizeof CPU_PROVIDER);
    if (names) {
        names[0] = memcpy(names + 1, CPU_PROVIDER, sizeof CPU_PROVIDER);
        *count = 1;
    }
    return status_if_null(names);
}

OrtStatus *ort_ReleaseAvailableProviders(char **names, int count) {
    (void)count;
    free(names);
    return NULL;
}

OrtStatus *ort_SessionOptionsAppendExecutionProvider(OrtSessionOptions *options, const char *provider,
                                                     const char *const *keys, const char *const *values, size_t count) {
    (void)keys, (void)values, (void)count;
    return request(options, provider);
}

OrtStatus *ort_SessionOptionsAppendExecutionProvider_OpenVINO_V2(OrtSessionOptions *options, const char *const *keys,
                                                                 const char *const *values, size_t count) {
    return ort_SessionOptionsAppendExecutionProvider(options, "OpenVINO", keys, values, count);
}

OrtStatus *ort_SessionOptionsAppendExecutionProvider_VitisAI(OrtSessionOptions *options, const char *const *keys,
                                                             const char *const *values, size_t count) {
    return ort_SessionOptionsAppendExecutionProvider(options, "VitisAI", keys, values, count);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types

#define APPEND(suffix, provider, settings_type)                                                                        \
    OrtStatus *ort_SessionOptionsAppendExecutionProvider_##suffix(OrtSessionOptions *options,                          \
                                                                  const settings_type *settings) {                     \
        (void)settings;                                                                                                \
        return request(options, provider);                                                                             \
    }

APPEND(CANN, "CANN", OrtCANNProviderOptions)
APPEND(CUDA, "CUDA", OrtCUDAProviderOptions)
APPEND(CUDA_V2, "CUDA", OrtCUDAProviderOptionsV2)
APPEND(Dnnl, "Dnnl", OrtDnnlProviderOptions)
APPEND(MIGraphX, "MIGraphX", OrtMIGraphXProviderOptions)
APPEND(OpenVINO, "OpenVINO", OrtOpenVINOProviderOptions)
APPEND(ROCM, "ROCM", OrtROCMProviderOptions)
APPEND(TensorRT, "TensorRT", OrtTensorRTProviderOptions)
APPEND(TensorRT_V2, "TensorRT", OrtTensorRTProviderOptionsV2)

/* ---- A provider's settings, which keep nothing ---- */

/* The ROCm settings are a public struct, whose fields a program may write. */
#define SETTINGS_BYTES 256

#define SETTINGS(provider, type)                                                                                       \
    OrtStatus *ort_Create##provider##ProviderOptions(type **out) {                                                     \
        return status_if_null(*out = calloc(1, SETTINGS_BYTES));                                                       \
    }                                                                                                                  \
    OrtStatus *ort_Get##provider##ProviderOptionsAsString(const type *settings, OrtAllocator *allocator, char **out) { \
        (void)settings;                                                                                                \
        return allocator_copy_text(allocator, "", out);                                                                \
    }                                                                                                                  \
    void ort_Release##provider##ProviderOptions(type *settings) {                                                      \
        free(settings);                                                                                                \
    }

SETTINGS(CANN, OrtCANNProviderOptions)
SETTINGS(CUDA, OrtCUDAProviderOptionsV2)
SETTINGS(Dnnl, OrtDnnlProviderOptions)
SETTINGS(ROCM, OrtROCMProviderOptions)
SETTINGS(TensorRT, OrtTensorRTProviderOptionsV2)

/* ---- Functions that builds of ONNX Runtime export beside the table. If one were absent, a program would reach the
 * real library's, with options that were made here. ---- */

#define EXPORTED(suffix, provider, setting_type)                                                                       \
    MIAI_EXPORT OrtStatus *OrtSessionOptionsAppendExecutionProvider_##suffix(OrtSessionOptions *, setting_type);       \
    OrtStatus *OrtSessionOptionsAppendExecutionProvider_##suffix(OrtSessionOptions *options, setting_type setting) {   \
        (void)setting;                                                                                                 \
        return request(options, provider);                                                                             \
    }

EXPORTED(CPU, "CPU", int)
EXPORTED(CUDA, "CUDA", int)
EXPORTED(CoreML, "CoreML", uint32_t)
EXPORTED(Dnnl, "Dnnl", int)
EXPORTED(MIGraphX, "MIGraphX", int)
EXPORTED(OpenVINO, "OpenVINO", const char *)
EXPORTED(ROCM, "ROCM", int)
EXPORTED(Tensorrt, "TensorRT", int)

// NOLINTEND(bugprone-macro-parentheses)
