/* The library's matrices are column-major, so a row-major C = A B is computed as its transpose, B' A'. */
#include "cuda/cublaslt.h"

#include <stdlib.h>
#include <string.h>

#define WORKSPACE_BYTES ((uint64_t)32 << 20) /* what NVIDIA recommends for Hopper; older devices need less */
#define BEST_ALIGNMENT 256
#define KEPT_PLANS 64

/* One matrix as the library sees it. */
typedef struct matrix {
    uint64_t rows;
    uint64_t columns;
    int64_t column_stride;
    int64_t batch_stride;
    cudaDataType_t type;
    uint32_t alignment; /* in bytes */
} matrix;

/* It has no padding, so it compares as bytes. */
typedef struct problem {
    matrix matrices[3]; /* the library's A, B and C */
    int64_t batch;
} problem;

typedef struct plan {
    problem solves;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t layouts[3];
    cublasLtMatmulHeuristicResult_t choice;
} plan;

struct cublaslt_state {
    CUdeviceptr workspace;
    plan plans[KEPT_PLANS];
    size_t next_replaced;
};

static size_t element_bytes(const gpu_gemm_shape *shape, size_t operand) {
    return shape->is_f16 && operand < 2 ? sizeof(uint16_t) : sizeof(float);
}

/* Every buffer starts at a multiple of BEST_ALIGNMENT. The stride of a single row or matrix may be anything. */
static matrix transposed(const gpu_gemm_shape *shape, size_t operand, size_t rows, size_t columns) {
    size_t bytes = element_bytes(shape, operand);
    size_t batch_stride = shape->batch > 1 ? shape->batch_stride[operand] : 0;
    size_t starts = (shape->offset[operand] | batch_stride) * bytes | BEST_ALIGNMENT;
    return (matrix){
        .rows = columns,
        .columns = rows,
        .column_stride = (int64_t)(rows > 1 ? shape->row_stride[operand] : columns),
        .batch_stride = (int64_t)batch_stride,
        .type = bytes == sizeof(float) ? CUDA_R_32F : CUDA_R_16F,
        .alignment = (uint32_t)(starts & -starts),
    };
}

static problem problem_of(const gpu_gemm_shape *shape) {
    return (problem){{transposed(shape, 1, shape->k, shape->n), transposed(shape, 0, shape->m, shape->k),
                      transposed(shape, 2, shape->m, shape->n)},
                     (int64_t)shape->batch};
}

static void clear_plan(const cublaslt_functions *library, plan *cleared) {
    for (size_t i = 0; i < 3; i++) {
        if (cleared->layouts[i]) {
            (void)library->cublasLtMatrixLayoutDestroy(cleared->layouts[i]);
        }
    }
    if (cleared->operation) {
        (void)library->cublasLtMatmulDescDestroy(cleared->operation);
    }
    *cleared = (plan){0};
}

static cublasStatus_t make_layout(const cublaslt_functions *library, const matrix *m, int32_t batch,
                                  cublasLtMatrixLayout_t *layout) {
    cublasStatus_t code = library->cublasLtMatrixLayoutCreate(layout, m->type, m->rows, m->columns, m->column_stride);
    if (code == CUBLAS_STATUS_SUCCESS) {
        code = library->cublasLtMatrixLayoutSetAttribute(*layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
                                                         sizeof batch);
    }
    if (code == CUBLAS_STATUS_SUCCESS) {
        code = library->cublasLtMatrixLayoutSetAttribute(*layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                                         &m->batch_stride, sizeof m->batch_stride);
    }
    return code;
}

static cublasStatus_t set_limits(const cublaslt_functions *library, cublasLtMatmulPreference_t limits,
                                 const problem *wanted) {
    static const cublasLtMatmulPreferenceAttributes_t alignments[] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    uint64_t workspace_bytes = WORKSPACE_BYTES;
    cublasStatus_t code = library->cublasLtMatmulPreferenceSetAttribute(
        limits, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace_bytes, sizeof workspace_bytes);
    for (size_t i = 0; code == CUBLAS_STATUS_SUCCESS && i < 4; i++) {
        const uint32_t *bytes = &wanted->matrices[i < 2 ? i : 2].alignment; /* D is C */
        code = library->cublasLtMatmulPreferenceSetAttribute(limits, alignments[i], bytes, sizeof *bytes);
    }
    return code;
}

static cublasStatus_t choose_algorithm(const gpu_context *context, plan *made) {
    const cublaslt_functions *library = context->cublaslt;
    cublasLtMatmulPreference_t limits = NULL;
    cublasStatus_t code = library->cublasLtMatmulPreferenceCreate(&limits);
    if (code != CUBLAS_STATUS_SUCCESS) {
        return code;
    }
    int count = 0;
    code = set_limits(library, limits, &made->solves);
    if (code == CUBLAS_STATUS_SUCCESS) {
        code = library->cublasLtMatmulAlgoGetHeuristic(context->cublaslt_handle, made->operation, made->layouts[0],
                                                       made->layouts[1], made->layouts[2], made->layouts[2], limits, 1,
                                                       &made->choice, &count);
    }
    (void)library->cublasLtMatmulPreferenceDestroy(limits);
    return code == CUBLAS_STATUS_SUCCESS && count == 0 ? CUBLAS_STATUS_NOT_SUPPORTED : code;
}

/* The pedantic mode keeps float32 from TF32 and from emulation, whatever the environment asks for. */
static cublasStatus_t make_plan(const gpu_context *context, const problem *wanted, plan *made) {
    const cublaslt_functions *library = context->cublaslt;
    cublasComputeType_t arithmetic =
        wanted->matrices[0].type == CUDA_R_32F ? CUBLAS_COMPUTE_32F_PEDANTIC : CUBLAS_COMPUTE_32F;
    *made = (plan){.solves = *wanted};
    cublasStatus_t code = library->cublasLtMatmulDescCreate(&made->operation, arithmetic, CUDA_R_32F);
    for (size_t i = 0; code == CUBLAS_STATUS_SUCCESS && i < 3; i++) {
        code = make_layout(library, &wanted->matrices[i], (int32_t)wanted->batch, &made->layouts[i]);
    }
    code = code == CUBLAS_STATUS_SUCCESS ? choose_algorithm(context, made) : code;
    if (code != CUBLAS_STATUS_SUCCESS) {
        clear_plan(library, made);
    }
    return code;
}

static cublasStatus_t try_to_plan(gpu_context *context, const gpu_gemm_shape *shape) {
    cublasStatus_t code = CUBLAS_STATUS_SUCCESS;
    if (!context->cublaslt_handle) {
        cublasLtHandle_t handle = NULL;
        code = context->cublaslt->cublasLtCreate(&handle);
        context->cublaslt_handle = code == CUBLAS_STATUS_SUCCESS ? handle : NULL;
    }
    problem wanted = problem_of(shape);
    plan trial = {0};
    code = code == CUBLAS_STATUS_SUCCESS ? make_plan(context, &wanted, &trial) : code;
    clear_plan(context->cublaslt, &trial);
    return code;
}

miai_status cublaslt_prepare(gpu_context *context, const gpu_gemm_shape *shape, miai_error *error) {
    const miai_host *host = context->host;
    if (!context->cublaslt) {
        context->cublaslt = cuda_load_cublaslt();
    }
    if (!context->cublaslt) {
        return host->fail(error, MIAI_ERROR_UNSUPPORTED, "cuBLASLt is not installed");
    }
    cuda_calls calls = cuda_enter_context(context);
    cublasStatus_t code = calls.has_entered ? try_to_plan(context, shape) : CUBLAS_STATUS_SUCCESS;
    miai_status status = cuda_finish(&calls, "starting cuBLASLt", error);
    return code == CUBLAS_STATUS_SUCCESS ? status
                                         : host->fail(error, MIAI_ERROR_UNSUPPORTED, "cuBLASLt declines this GEMM: %s",
                                                      context->cublaslt->cublasLtGetStatusString(code));
}

static miai_status make_state(const gpu_context *context, cublaslt_state **made, miai_error *error) {
    cublaslt_state *state = calloc(1, sizeof *state);
    if (!state) {
        return cuda_out_of_memory(context, error);
    }
    cuda_calls calls = {.host = context->host};
    if (CUDA_CALL(&calls, cuMemAlloc_v2, &state->workspace, WORKSPACE_BYTES)) {
        *made = state;
    } else {
        free(state);
    }
    return cuda_check(&calls, "making cuBLASLt's workspace", error);
}

static cublasStatus_t find_plan(const gpu_context *context, cublaslt_state *state, const problem *wanted,
                                plan **found) {
    for (size_t i = 0; i < KEPT_PLANS; i++) {
        *found = &state->plans[i];
        if (memcmp(&(*found)->solves, wanted, sizeof *wanted) == 0) {
            return CUBLAS_STATUS_SUCCESS;
        }
    }
    *found = &state->plans[state->next_replaced++ % KEPT_PLANS];
    clear_plan(context->cublaslt, *found);
    return make_plan(context, wanted, *found);
}

static void *pointer_to(CUdeviceptr address) {
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

miai_status cublaslt_gemm(const gpu_context *context, cublaslt_state **state, CUstream stream,
                          const gpu_gemm_shape *shape, gpu_buffer *const buffers[3], miai_error *error) {
    miai_status status = *state ? MIAI_OK : make_state(context, state, error);
    if (!*state) {
        return status;
    }
    void *operands[3];
    for (size_t i = 0; i < 3; i++) {
        operands[i] = pointer_to(buffers[i]->address + shape->offset[i] * element_bytes(shape, i));
    }
    problem wanted = problem_of(shape);
    plan *found = NULL;
    cublasStatus_t code = find_plan(context, *state, &wanted, &found);
    if (code == CUBLAS_STATUS_SUCCESS) {
        code = context->cublaslt->cublasLtMatmul(
            context->cublaslt_handle, found->operation, &(float){1}, operands[1], found->layouts[0], operands[0],
            found->layouts[1], &(float){0}, operands[2], found->layouts[2], operands[2], found->layouts[2],
            &found->choice.algo, pointer_to((*state)->workspace), WORKSPACE_BYTES, stream);
    }
    return code == CUBLAS_STATUS_SUCCESS
               ? MIAI_OK
               : context->host->fail(error, MIAI_ERROR_BACKEND, "cuBLASLt's GEMM failed: %s; run `miai tune` again",
                                     context->cublaslt->cublasLtGetStatusString(code));
}

void cublaslt_state_free(const gpu_context *context, cublaslt_state *state) {
    if (state) {
        for (size_t i = 0; i < KEPT_PLANS; i++) {
            clear_plan(context->cublaslt, &state->plans[i]);
        }
        (void)cuda.cuMemFree_v2(state->workspace);
        free(state);
    }
}

void cublaslt_close(gpu_context *context) {
    if (context->cublaslt_handle) {
        (void)context->cublaslt->cublasLtDestroy(context->cublaslt_handle);
    }
}
