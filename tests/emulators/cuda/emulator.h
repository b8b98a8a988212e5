/* What the emulator's three libraries share. All of it lives in libcuda, which the other two link. */
#ifndef MIAI_TESTS_EMULATORS_CUDA_EMULATOR_H
#define MIAI_TESTS_EMULATORS_CUDA_EMULATOR_H

#include "../engine/engine.h"
#include "kernel.h"

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

/* The first field of every object that a handle names. Its memory is never reused, so a dead one is always seen. */
typedef struct object {
    const char *kind;
    CUcontext context; /* NULL if it belongs to none */
    bool is_alive;
    struct object *made_before;
} object;

EXPORT void *emulator_object_new(const char *kind, size_t bytes, CUcontext context);

/* An argument must be a live object of this kind, and if it has a context, that must be the current one. */
EXPORT void emulator_expect(const void *handle, const char *kind, const char *function);
#define EXPECT(handle, kind) emulator_expect(handle, kind, __func__)
#define DESTROY(handle, kind) (EXPECT(handle, kind), (handle)->base.is_alive = false)

/* The calling thread's context, which it must have. */
EXPORT CUcontext emulator_context(const char *function);

/* Whether CUDA_EMULATOR_FAULT plants this fault, either everywhere or in this kernel. `kernel` may be NULL. */
EXPORT bool emulator_has_fault(const char *fault, const char *kernel);

/* Adds a line to the file that CUDA_EMULATOR_LOG names. */
EXPORT void emulator_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Returns NULL if the source is no kernel for this architecture, as in sm_90, and then says why in `message`. */
EXPORT const kernel_info *emulator_compile(const char *source, int architecture, char message[MESSAGE_BYTES]);

/* What stands for PTX is this line and then the source. A cubin is the same after CUBIN_START and its zero byte. */
#define IMAGE_LINE "// For sm_%d, by NVRTC %d\n"
#define CUBIN_START "\177ELF"

/* A batch of column-major matrices in device memory. Strides count elements. */
typedef struct device_matrix {
    CUdeviceptr address;
    size_t rows;
    size_t columns;
    size_t column_stride;
    size_t batch_stride;
    size_t element_bytes;
} device_matrix;

typedef struct library_gemm {
    device_matrix matrices[3]; /* A, B and their product */
    size_t batch;
    CUdeviceptr workspace;
    size_t workspace_bytes;
} library_gemm;

EXPORT CUresult emulator_enqueue_gemm(CUstream stream, const library_gemm *gemm);

#endif
