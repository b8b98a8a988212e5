/* Device memory. */
#include "cuda/context.h"

#include <stdlib.h>

static miai_status new_buffer(gpu_context *context, size_t bytes, const void *content, bool is_io, gpu_buffer **made,
                              miai_error *error) {
    gpu_buffer *buffer = calloc(1, sizeof *buffer);
    if (!buffer) {
        return cuda_out_of_memory(context, error);
    }
    buffer->owner = context;
    cuda_calls calls = cuda_enter_context(context);
    CUDA_CALL(&calls, cuMemAlloc_v2, &buffer->address, bytes);
    if (is_io) {
        CUDA_CALL(&calls, cuMemHostAlloc, &buffer->host_memory, bytes, CU_MEMHOSTALLOC_PORTABLE);
    }
    if (content) { /* even a plain cuMemcpyHtoD may return before the data is there for other streams */
        CUDA_CALL(&calls, cuMemcpyHtoDAsync_v2, buffer->address, content, bytes, context->transfers);
        CUDA_CALL(&calls, cuStreamSynchronize, context->transfers);
    }
    miai_status status = cuda_finish(&calls, "making a buffer", error);
    if (calls.code == CUDA_SUCCESS) {
        *made = buffer;
    } else {
        cuda_buffer_free(buffer);
    }
    return status;
}

miai_status cuda_buffer_new(gpu_context *context, size_t bytes, const void *content, gpu_buffer **made,
                            miai_error *error) {
    return new_buffer(context, bytes, content, false, made, error);
}

miai_status cuda_io_buffer_new(gpu_context *context, size_t bytes, gpu_buffer **made, void **host_memory,
                               miai_error *error) {
    gpu_buffer *buffer = NULL;
    miai_status status = new_buffer(context, bytes, NULL, true, &buffer, error);
    if (buffer) {
        *made = buffer;
        *host_memory = buffer->host_memory;
    }
    return status;
}

void cuda_buffer_free(gpu_buffer *buffer) {
    cuda_calls calls = cuda_enter_context(buffer->owner);
    if (buffer->host_memory) {
        (void)cuda.cuMemFreeHost(buffer->host_memory);
    }
    if (buffer->address) {
        (void)cuda.cuMemFree_v2(buffer->address);
    }
    cuda_leave(&calls);
    free(buffer);
}

miai_status cuda_buffer_read(gpu_context *context, gpu_buffer *buffer, size_t bytes, void *to, miai_error *error) {
    cuda_calls calls = cuda_enter_context(context);
    CUDA_CALL(&calls, cuMemcpyDtoHAsync_v2, to, buffer->address, bytes, context->transfers);
    CUDA_CALL(&calls, cuStreamSynchronize, context->transfers);
    return cuda_finish(&calls, "downloading a tensor", error);
}
