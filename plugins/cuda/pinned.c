/* Pinned host memory for the caller's inputs and outputs. */
#include "cuda/context.h"

#include <stdlib.h>

struct pinned_block {
    pinned_block *next;
    void *memory;
    size_t bytes;
};

void *cuda_pinned_new(gpu_context *context, size_t bytes) {
    pinned_block *block = calloc(1, sizeof *block);
    if (!block) {
        return NULL;
    }
    cuda_calls calls = cuda_enter_context(context);
    CUDA_CALL(&calls, cuMemHostAlloc, &block->memory, bytes, CU_MEMHOSTALLOC_PORTABLE);
    cuda_leave(&calls);
    if (calls.code != CUDA_SUCCESS) {
        free(block);
        return NULL;
    }
    block->bytes = bytes;
    pthread_mutex_lock(&context->pinned_lock);
    block->next = context->pinned;
    context->pinned = block;
    pthread_mutex_unlock(&context->pinned_lock);
    return block->memory;
}

void cuda_pinned_free(gpu_context *context, void *memory) {
    pthread_mutex_lock(&context->pinned_lock);
    pinned_block **link = &context->pinned;
    while ((*link)->memory != memory) {
        link = &(*link)->next;
    }
    pinned_block *block = *link;
    *link = block->next;
    pthread_mutex_unlock(&context->pinned_lock);
    free(block);
    cuda_calls calls = cuda_enter_context(context);
    (void)cuda.cuMemFreeHost(memory);
    cuda_leave(&calls);
}

bool cuda_is_pinned(gpu_context *context, const void *memory, size_t bytes) {
    bool is_inside = false;
    pthread_mutex_lock(&context->pinned_lock);
    for (const pinned_block *block = context->pinned; block && !is_inside; block = block->next) {
        size_t offset = (uintptr_t)memory - (uintptr_t)block->memory; /* wraps for memory before the block */
        is_inside = offset < block->bytes && bytes <= block->bytes - offset;
    }
    pthread_mutex_unlock(&context->pinned_lock);
    return is_inside;
}
