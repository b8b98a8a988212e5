/* Device memory. It is shared with the host, unless the GPU has its own: the host reaches that only by copies. */
#include "metal/metal.h"

#include "common/sizes.h"

#include <stdlib.h>
#include <string.h>

static miai_status new_memory(const gpu_context *context, size_t bytes, uint64_t mode, object *memory,
                              miai_error *error) {
    size_t length = context->has_own_memory ? round_up(bytes, METAL_COPY_UNIT) : bytes;
    void *pool = objc_pool_push();
    *memory = mtl_new_buffer_with_length(context->device, length, mode);
    objc_pool_pop(pool);
    return *memory ? MIAI_OK
                   : context->host->fail(
                         error, MIAI_ERROR_BACKEND,
                         "there is no room for a buffer of %zu bytes; use a smaller batch or precision half", bytes);
}

static void *contents_of(object shared) {
    void *pool = objc_pool_push();
    void *contents = mtl_contents(shared);
    objc_pool_pop(pool);
    return contents;
}

static miai_status copy_now(gpu_context *context, object from, object to, size_t bytes, miai_error *error) {
    pthread_mutex_lock(&context->transfers_lock);
    miai_status status = metal_copy(context->transfers, from, to, bytes, error);
    miai_status waited = metal_wait(context->transfers, NULL, status == MIAI_OK ? error : NULL);
    pthread_mutex_unlock(&context->transfers_lock);
    return status == MIAI_OK ? waited : status;
}

static miai_status fill(gpu_context *context, const gpu_buffer *buffer, size_t bytes, const void *content,
                        miai_error *error) {
    if (!context->has_own_memory) {
        memcpy(contents_of(buffer->memory), content, bytes);
        return MIAI_OK;
    }
    object staging = NULL;
    miai_status status = new_memory(context, bytes, MTL_RESOURCE_STORAGE_MODE_SHARED, &staging, error);
    if (status == MIAI_OK) {
        memcpy(contents_of(staging), content, bytes);
        status = copy_now(context, staging, buffer->memory, bytes, error);
    }
    metal_release(staging);
    return status;
}

static miai_status hand_over(gpu_buffer *buffer, miai_status status, gpu_buffer **made) {
    if (status == MIAI_OK) {
        *made = buffer;
    } else {
        metal_buffer_free(buffer);
    }
    return status;
}

miai_status metal_buffer_new(gpu_context *context, size_t bytes, const void *content, gpu_buffer **made,
                             miai_error *error) {
    gpu_buffer *buffer = calloc(1, sizeof *buffer);
    if (!buffer) {
        return context->host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    uint64_t mode = context->has_own_memory ? MTL_RESOURCE_STORAGE_MODE_PRIVATE : MTL_RESOURCE_STORAGE_MODE_SHARED;
    miai_status status = new_memory(context, bytes, mode, &buffer->memory, error);
    status = status == MIAI_OK && content ? fill(context, buffer, bytes, content, error) : status;
    return hand_over(buffer, status, made);
}

miai_status metal_io_buffer_new(gpu_context *context, size_t bytes, gpu_buffer **made, void **host_memory,
                                miai_error *error) {
    gpu_buffer *buffer = NULL;
    miai_status status = metal_buffer_new(context, bytes, NULL, &buffer, error);
    if (!buffer) {
        return status;
    }
    if (context->has_own_memory) {
        status = new_memory(context, bytes, MTL_RESOURCE_STORAGE_MODE_SHARED, &buffer->staging, error);
    }
    if (status == MIAI_OK) {
        *host_memory = contents_of(buffer->staging ? buffer->staging : buffer->memory);
    }
    return hand_over(buffer, status, made);
}

void metal_buffer_free(gpu_buffer *buffer) {
    metal_release(buffer->memory);
    metal_release(buffer->staging);
    free(buffer);
}

miai_status metal_buffer_read(gpu_context *context, gpu_buffer *buffer, size_t bytes, void *to, miai_error *error) {
    if (!context->has_own_memory) {
        memcpy(to, contents_of(buffer->memory), bytes);
        return MIAI_OK;
    }
    object staging = NULL;
    miai_status status = new_memory(context, bytes, MTL_RESOURCE_STORAGE_MODE_SHARED, &staging, error);
    status = status == MIAI_OK ? copy_now(context, buffer->memory, staging, bytes, error) : status;
    if (status == MIAI_OK) {
        memcpy(to, contents_of(staging), bytes);
    }
    metal_release(staging);
    return status;
}
