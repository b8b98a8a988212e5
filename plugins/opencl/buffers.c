/* Device memory. */
#include "opencl/opencl.h"

#include <stdlib.h>

/* `code` is what enqueuing the command returned. A blocking call need not report that its own command was aborted. */
static cl_int finish_command(cl_int code, cl_event event) {
    if (code == CL_SUCCESS) {
        code = opencl_await(&event, 1);
        opencl.clReleaseEvent(event);
    }
    return code;
}

static miai_status hand_over(gpu_buffer *buffer, cl_int code, gpu_buffer **made, miai_error *error) {
    miai_status status = opencl_check(buffer->owner->host, code, "making a buffer", error);
    if (status == MIAI_OK) {
        *made = buffer;
    } else {
        opencl_buffer_free(buffer);
    }
    return status;
}

miai_status opencl_buffer_new(gpu_context *context, size_t bytes, const void *content, gpu_buffer **made,
                              miai_error *error) {
    gpu_buffer *buffer = calloc(1, sizeof *buffer);
    if (!buffer) {
        return context->host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    cl_int code = CL_SUCCESS;
    cl_mem_flags flags = content ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE;
    buffer->owner = context;
    buffer->memory = opencl.clCreateBuffer(context->context, flags, bytes, (void *)content, &code);
    return hand_over(buffer, code, made, error);
}

/* The host side is pinned memory, which drivers transfer without blocking and without an extra copy. */
miai_status opencl_io_buffer_new(gpu_context *context, size_t bytes, gpu_buffer **made, void **host_memory,
                                 miai_error *error) {
    gpu_buffer *buffer = NULL;
    miai_status status = opencl_buffer_new(context, bytes, NULL, &buffer, error);
    if (!buffer) {
        return status;
    }
    cl_int code = CL_SUCCESS;
    buffer->pinned =
        opencl.clCreateBuffer(context->context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes, NULL, &code);
    if (code == CL_SUCCESS) {
        cl_event event = NULL;
        void *mapped = opencl.clEnqueueMapBuffer(context->mapping_queue, buffer->pinned, CL_TRUE,
                                                 CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, NULL, &event, &code);
        code = finish_command(code, event);
        *host_memory = buffer->host_memory = code == CL_SUCCESS ? mapped : NULL;
    }
    return hand_over(buffer, code, made, error);
}

void opencl_buffer_free(gpu_buffer *buffer) {
    if (buffer->host_memory) {
        cl_event event = NULL;
        cl_int code = opencl.clEnqueueUnmapMemObject(buffer->owner->mapping_queue, buffer->pinned, buffer->host_memory,
                                                     0, NULL, &event);
        (void)finish_command(code, event);
    }
    if (buffer->pinned) {
        opencl.clReleaseMemObject(buffer->pinned);
    }
    if (buffer->memory) {
        opencl.clReleaseMemObject(buffer->memory);
    }
    free(buffer);
}

miai_status opencl_buffer_read(gpu_context *context, gpu_buffer *buffer, size_t bytes, void *to, miai_error *error) {
    cl_event event = NULL;
    cl_int code =
        opencl.clEnqueueReadBuffer(context->mapping_queue, buffer->memory, CL_TRUE, 0, bytes, to, 0, NULL, &event);
    return opencl_check(context->host, finish_command(code, event), "downloading a tensor", error);
}
