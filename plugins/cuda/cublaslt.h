/* cuBLASLt's GEMM, as a candidate for the tuner. */
#ifndef MIAI_CUDA_CUBLASLT_H
#define MIAI_CUDA_CUBLASLT_H

#include "cuda/context.h"

/* What one queue keeps between GEMMs. */
typedef struct cublaslt_state cublaslt_state;

/* The driver's `library_load`. */
miai_status cublaslt_prepare(gpu_context *context, const gpu_gemm_shape *shape, miai_error *error);

/* These need the context to be current. `*state` starts as NULL. */
miai_status cublaslt_gemm(const gpu_context *context, cublaslt_state **state, CUstream stream,
                          const gpu_gemm_shape *shape, gpu_buffer *const buffers[3], miai_error *error);
void cublaslt_state_free(const gpu_context *context, cublaslt_state *state);
void cublaslt_close(gpu_context *context);

#endif
