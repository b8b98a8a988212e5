/* libcublasLt: D = A B on column-major matrices, with float32 sums. */
#include "emulator.h"

#include "cublaslt_api.h"

#include <string.h>

#define HANDLE "handle of cuBLASLt"
#define OPERATION "matmul descriptor"
#define LAYOUT "matrix layout"
#define PREFERENCE "matmul preference"

#define DEFAULT_ALIGNMENT 256
#define WANTED_WORKSPACE_BYTES 4096
#define OPERANDS 4

typedef struct layout {
    object base;
    device_matrix matrix;
    size_t batch;
} layout;

/* What the heuristic's algorithm relies on. It is kept in a cublasLtMatmulAlgo_t. */
typedef struct promises {
    uint64_t workspace_bytes;
    uint32_t alignments[OPERANDS];
} promises;

typedef struct preference {
    object base;
    promises made;
} preference;

_Static_assert(sizeof(cublasLtMatmulHeuristicResult_t) == 96, "the size of a result");

static cublasStatus_t destroy(void *handle, const char *kind, const char *function) {
    emulator_expect(handle, kind, function);
    ((object *)handle)->is_alive = false;
    return CUBLAS_STATUS_SUCCESS;
}

static void read_attribute(void *to, size_t bytes, const void *from, size_t given_bytes) {
    REQUIRE(bytes == given_bytes, "an attribute of %zu bytes is given %zu", bytes, given_bytes);
    memcpy(to, from, bytes);
}

EXPORT const char *cublasLtGetStatusString(cublasStatus_t status) {
    return status == CUBLAS_STATUS_NOT_SUPPORTED ? "the requested functionality is not supported"
                                                 : "the function failed to launch on the GPU";
}

EXPORT cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle) {
    *lightHandle = emulator_object_new(HANDLE, sizeof(object), emulator_context(__func__));
    return CUBLAS_STATUS_SUCCESS;
}

EXPORT cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle) {
    return destroy(lightHandle, HANDLE, __func__);
}

EXPORT cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmulDesc, cublasComputeType_t computeType,
                                               cudaDataType_t scaleType) {
    REQUIRE(computeType == CUBLAS_COMPUTE_32F || computeType == CUBLAS_COMPUTE_32F_PEDANTIC,
            "compute type %d is not true float32", (int)computeType);
    REQUIRE(scaleType == CUDA_R_32F, "float32 sums need a scale of float32");
    *matmulDesc = emulator_object_new(OPERATION, sizeof(object), NULL);
    return CUBLAS_STATUS_SUCCESS;
}

EXPORT cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc) {
    return destroy(matmulDesc, OPERATION, __func__);
}

EXPORT cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *matLayout, cudaDataType type, uint64_t rows,
                                                 uint64_t cols, int64_t ld) {
    REQUIRE(type == CUDA_R_32F || type == CUDA_R_16F, "a matrix has the type %d, which is not known here", (int)type);
    REQUIRE(rows > 0 && cols > 0 && ld >= (int64_t)rows, "a matrix of %zu by %zu has a leading dimension of %ld",
            (size_t)rows, (size_t)cols, (long)ld);
    layout *self = emulator_object_new(LAYOUT, sizeof *self, NULL);
    self->matrix = (device_matrix){
        .rows = rows, .columns = cols, .column_stride = (size_t)ld, .element_bytes = type == CUDA_R_32F ? 4 : 2};
    self->batch = 1;
    *matLayout = (void *)self;
    return CUBLAS_STATUS_SUCCESS;
}

EXPORT cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout) {
    return destroy(matLayout, LAYOUT, __func__);
}

EXPORT cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                                       cublasLtMatrixLayoutAttribute_t attr, const void *buf,
                                                       size_t sizeInBytes) {
    EXPECT(matLayout, LAYOUT);
    layout *self = (void *)matLayout;
    if (attr == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) {
        int32_t count = 0;
        read_attribute(&count, sizeof count, buf, sizeInBytes);
        REQUIRE(count > 0, "a batch has %d matrices", count);
        self->batch = (size_t)count;
    } else {
        REQUIRE(attr == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, "layout attribute %d is not known here",
                (int)attr);
        read_attribute(&self->matrix.batch_stride, sizeof(int64_t), buf, sizeInBytes);
    }
    return CUBLAS_STATUS_SUCCESS;
}

EXPORT cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *pref) {
    preference *self = emulator_object_new(PREFERENCE, sizeof *self, NULL);
    for (int i = 0; i < OPERANDS; i++) {
        self->made.alignments[i] = DEFAULT_ALIGNMENT;
    }
    *pref = (void *)self;
    return CUBLAS_STATUS_SUCCESS;
}

EXPORT cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) {
    return destroy(pref, PREFERENCE, __func__);
}

EXPORT cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                           cublasLtMatmulPreferenceAttributes_t attr, const void *buf,
                                                           size_t sizeInBytes) {
    EXPECT(pref, PREFERENCE);
    promises *made = &((preference *)(void *)pref)->made;
    if (attr == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) {
        read_attribute(&made->workspace_bytes, sizeof made->workspace_bytes, buf, sizeInBytes);
    } else {
        unsigned operand = (unsigned)attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
        REQUIRE(operand < OPERANDS, "preference attribute %d is not known here", (int)attr);
        read_attribute(&made->alignments[operand], sizeof *made->alignments, buf, sizeInBytes);
        REQUIRE(__builtin_popcount(made->alignments[operand]) == 1, "an alignment is no power of two");
    }
    return CUBLAS_STATUS_SUCCESS;
}

static library_gemm describe(void *handle, void *operation, void *const layouts[OPERANDS], const char *function) {
    emulator_expect(handle, HANDLE, function);
    emulator_expect(operation, OPERATION, function);
    for (int i = 0; i < OPERANDS; i++) {
        emulator_expect(layouts[i], LAYOUT, function);
    }
    const layout *a = layouts[0];
    const layout *b = layouts[1];
    const layout *d = layouts[3];
    REQUIRE(layouts[2] == d, "%s takes one layout for C and D here", function);
    REQUIRE(a->matrix.rows == d->matrix.rows && b->matrix.columns == d->matrix.columns &&
                a->matrix.columns == b->matrix.rows && a->batch == d->batch && b->batch == d->batch,
            "%s is given matrices whose sizes do not fit", function);
    REQUIRE(a->matrix.element_bytes == b->matrix.element_bytes && d->matrix.element_bytes == sizeof(float),
            "%s is given matrices whose types do not fit", function);
    return (library_gemm){.matrices = {a->matrix, b->matrix, d->matrix}, .batch = d->batch};
}

EXPORT cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc,
                                                     cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc,
                                                     cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
                                                     cublasLtMatmulPreference_t wishes, int requestedAlgoCount,
                                                     cublasLtMatmulHeuristicResult_t heuristicResultsArray[],
                                                     int *returnAlgoCount) {
    describe(lightHandle, operationDesc, (void *[]){Adesc, Bdesc, Cdesc, Ddesc}, __func__);
    EXPECT(wishes, PREFERENCE);
    REQUIRE(requestedAlgoCount > 0, "%s is asked for no algorithm", __func__);
    if (emulator_has_fault("no_algorithm", NULL)) {
        *returnAlgoCount = 0;
        return CUBLAS_STATUS_NOT_SUPPORTED;
    }
    promises made = ((preference *)(void *)wishes)->made;
    made.workspace_bytes = made.workspace_bytes < WANTED_WORKSPACE_BYTES ? 0 : WANTED_WORKSPACE_BYTES;
    heuristicResultsArray[0] = (cublasLtMatmulHeuristicResult_t){.workspaceSize = made.workspace_bytes};
    memcpy(&heuristicResultsArray[0].algo, &made, sizeof made);
    *returnAlgoCount = 1;
    return CUBLAS_STATUS_SUCCESS;
}

EXPORT cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc, const void *alpha,
                                     const void *A, cublasLtMatrixLayout_t Adesc, const void *B,
                                     cublasLtMatrixLayout_t Bdesc, const void *beta, const void *C,
                                     cublasLtMatrixLayout_t Cdesc, void *D, cublasLtMatrixLayout_t Ddesc,
                                     const cublasLtMatmulAlgo_t *algo, void *workspace, size_t workspaceSizeInBytes,
                                     cudaStream_t stream) {
    library_gemm gemm = describe(lightHandle, computeDesc, (void *[]){Adesc, Bdesc, Cdesc, Ddesc}, __func__);
    REQUIRE(*(const float *)alpha == 1 && *(const float *)beta == 0 && C == D && algo,
            "%s takes only an alpha of 1, a beta of 0, C as D, and an algorithm here", __func__);
    promises made;
    memcpy(&made, algo, sizeof made);
    const uintptr_t addresses[OPERANDS] = {(uintptr_t)A, (uintptr_t)B, (uintptr_t)C, (uintptr_t)D};
    for (int i = 0; i < OPERANDS; i++) {
        REQUIRE(made.alignments[i] && addresses[i] % made.alignments[i] == 0,
                "matrix %c is less aligned than the heuristic was told", 'A' + i);
    }
    for (int i = 0; i < 3; i++) {
        gemm.matrices[i].address = addresses[i];
    }
    REQUIRE(workspaceSizeInBytes >= made.workspace_bytes && (uintptr_t)workspace % DEFAULT_ALIGNMENT == 0,
            "the workspace is too small for the algorithm, or is not aligned to 256 bytes");
    gemm.workspace = (uintptr_t)workspace;
    gemm.workspace_bytes = made.workspace_bytes;
    return emulator_enqueue_gemm(stream, &gemm) ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}
