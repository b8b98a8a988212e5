/*
 * The functions of NVIDIA's libraries that the plugin calls, each as X(result, exported name, parameters). Every one is
 * exported from CUDA 11.4 to 13. tests/backends/test_cuda_api.py compares each with NVIDIA's headers.
 */
#ifndef MIAI_CUDA_API_FUNCTIONS_H
#define MIAI_CUDA_API_FUNCTIONS_H

/* clang-format off */
#define CUDA_DRIVER_FUNCTIONS(X) \
    X(CUresult, cuInit, (unsigned flags)) \
    X(CUresult, cuDriverGetVersion, (int *version)) \
    X(CUresult, cuGetErrorName, (CUresult code, const char **name)) \
    X(CUresult, cuGetErrorString, (CUresult code, const char **description)) \
    X(CUresult, cuDeviceGetCount, (int *count)) \
    X(CUresult, cuDeviceGet, (CUdevice *device, int index)) \
    X(CUresult, cuDeviceGetName, (char *name, int capacity, CUdevice device)) \
    X(CUresult, cuDeviceGetAttribute, (int *value, CUdevice_attribute attribute, CUdevice device)) \
    X(CUresult, cuDeviceTotalMem_v2, (size_t *bytes, CUdevice device)) \
    X(CUresult, cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device)) \
    X(CUresult, cuDevicePrimaryCtxRelease_v2, (CUdevice device)) \
    X(CUresult, cuCtxPushCurrent_v2, (CUcontext context)) \
    X(CUresult, cuCtxPopCurrent_v2, (CUcontext *popped)) \
    X(CUresult, cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *mode)) \
    X(CUresult, cuModuleLoadData, (CUmodule *module, const void *image)) \
    X(CUresult, cuModuleUnload, (CUmodule module)) \
    X(CUresult, cuModuleGetFunction, (CUfunction *function, CUmodule module, const char *name)) \
    X(CUresult, cuFuncGetAttribute, (int *value, CUfunction_attribute attribute, CUfunction function)) \
    X(CUresult, cuFuncSetAttribute, (CUfunction function, CUfunction_attribute attribute, int value)) \
    X(CUresult, cuMemAlloc_v2, (CUdeviceptr *address, size_t bytes)) \
    X(CUresult, cuMemFree_v2, (CUdeviceptr address)) \
    X(CUresult, cuMemHostAlloc, (void **memory, size_t bytes, unsigned flags)) \
    X(CUresult, cuMemFreeHost, (void *memory)) \
    X(CUresult, cuMemcpyHtoDAsync_v2, (CUdeviceptr to, const void *from, size_t bytes, CUstream stream)) \
    X(CUresult, cuMemcpyDtoHAsync_v2, (void *to, CUdeviceptr from, size_t bytes, CUstream stream)) \
    X(CUresult, cuStreamCreate, (CUstream *stream, unsigned flags)) \
    X(CUresult, cuStreamDestroy_v2, (CUstream stream)) \
    X(CUresult, cuStreamSynchronize, (CUstream stream)) \
    X(CUresult, cuEventCreate, (CUevent *event, unsigned flags)) \
    X(CUresult, cuEventDestroy_v2, (CUevent event)) \
    X(CUresult, cuEventRecord, (CUevent event, CUstream stream)) \
    X(CUresult, cuEventElapsedTime, (float *milliseconds, CUevent start, CUevent end)) \
    X(CUresult, cuLaunchKernel, (CUfunction function, unsigned groups_x, unsigned groups_y, unsigned groups_z, \
        unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes, CUstream stream, \
        void **arguments, void **extra)) \
    X(CUresult, cuGraphCreate, (CUgraph *graph, unsigned flags)) \
    X(CUresult, cuGraphDestroy, (CUgraph graph)) \
    X(CUresult, cuGraphAddKernelNode, (CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, \
        size_t dependency_count, const CUDA_KERNEL_NODE_PARAMS_v1 *launch)) \
    X(CUresult, cuGraphInstantiateWithFlags, (CUgraphExec *executable, CUgraph graph, unsigned long long flags)) \
    X(CUresult, cuGraphExecDestroy, (CUgraphExec executable)) \
    X(CUresult, cuGraphLaunch, (CUgraphExec executable, CUstream stream))

#define NVRTC_FUNCTIONS(X) \
    X(nvrtcResult, nvrtcVersion, (int *major, int *minor)) \
    X(const char *, nvrtcGetErrorString, (nvrtcResult code)) \
    X(nvrtcResult, nvrtcGetNumSupportedArchs, (int *count)) \
    X(nvrtcResult, nvrtcGetSupportedArchs, (int *architectures)) \
    X(nvrtcResult, nvrtcCreateProgram, (nvrtcProgram *program, const char *source, const char *name, \
        int header_count, const char *const *headers, const char *const *header_names)) \
    X(nvrtcResult, nvrtcDestroyProgram, (nvrtcProgram *program)) \
    X(nvrtcResult, nvrtcCompileProgram, (nvrtcProgram program, int option_count, const char *const *options)) \
    X(nvrtcResult, nvrtcGetProgramLogSize, (nvrtcProgram program, size_t *bytes)) \
    X(nvrtcResult, nvrtcGetProgramLog, (nvrtcProgram program, char *log)) \
    X(nvrtcResult, nvrtcGetCUBINSize, (nvrtcProgram program, size_t *bytes)) \
    X(nvrtcResult, nvrtcGetCUBIN, (nvrtcProgram program, char *cubin)) \
    X(nvrtcResult, nvrtcGetPTXSize, (nvrtcProgram program, size_t *bytes)) \
    X(nvrtcResult, nvrtcGetPTX, (nvrtcProgram program, char *ptx))

#define CUBLASLT_FUNCTIONS(X) \
    X(cublasStatus_t, cublasLtCreate, (cublasLtHandle_t *handle)) \
    X(cublasStatus_t, cublasLtDestroy, (cublasLtHandle_t handle)) \
    X(const char *, cublasLtGetStatusString, (cublasStatus_t status)) \
    X(cublasStatus_t, cublasLtMatmulDescCreate, (cublasLtMatmulDesc_t *operation, cublasComputeType_t arithmetic, \
        cudaDataType_t scale_type)) \
    X(cublasStatus_t, cublasLtMatmulDescDestroy, (cublasLtMatmulDesc_t operation)) \
    X(cublasStatus_t, cublasLtMatrixLayoutCreate, (cublasLtMatrixLayout_t *layout, cudaDataType_t type, \
        uint64_t rows, uint64_t columns, int64_t column_stride)) \
    X(cublasStatus_t, cublasLtMatrixLayoutDestroy, (cublasLtMatrixLayout_t layout)) \
    X(cublasStatus_t, cublasLtMatrixLayoutSetAttribute, (cublasLtMatrixLayout_t layout, \
        cublasLtMatrixLayoutAttribute_t attribute, const void *value, size_t bytes)) \
    X(cublasStatus_t, cublasLtMatmulPreferenceCreate, (cublasLtMatmulPreference_t *preference)) \
    X(cublasStatus_t, cublasLtMatmulPreferenceDestroy, (cublasLtMatmulPreference_t preference)) \
    X(cublasStatus_t, cublasLtMatmulPreferenceSetAttribute, (cublasLtMatmulPreference_t preference, \
        cublasLtMatmulPreferenceAttributes_t attribute, const void *value, size_t bytes)) \
    X(cublasStatus_t, cublasLtMatmulAlgoGetHeuristic, (cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, \
        cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d, \
        cublasLtMatmulPreference_t preference, int capacity, cublasLtMatmulHeuristicResult_t *results, int *count)) \
    X(cublasStatus_t, cublasLtMatmul, (cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void *alpha, \
        const void *a, cublasLtMatrixLayout_t a_layout, const void *b, cublasLtMatrixLayout_t b_layout, \
        const void *beta, const void *c, cublasLtMatrixLayout_t c_layout, void *d, cublasLtMatrixLayout_t d_layout, \
        const cublasLtMatmulAlgo_t *algorithm, void *workspace, size_t workspace_bytes, cudaStream_t stream))
/* clang-format on */

#endif
