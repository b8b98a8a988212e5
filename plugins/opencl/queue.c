/* Enqueuing a run, and timing its parts. */
#include "opencl/opencl.h"

#include <stdlib.h>

static miai_status check(const gpu_queue *queue, cl_int code, const char *action, miai_error *error) {
    return opencl_check(queue->owner->host, code, action, error);
}

miai_status opencl_queue_new(gpu_context *context, gpu_queue **made, miai_error *error) {
    gpu_queue *queue = calloc(1, sizeof *queue);
    if (!queue) {
        return context->host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    cl_int code = CL_SUCCESS;
    queue->owner = context;
    queue->plain = opencl.clCreateCommandQueue(context->context, context->device, 0, &code);
    if (code == CL_SUCCESS) {
        *made = queue;
    } else {
        free(queue);
    }
    return opencl_check(context->host, code, "making a queue", error);
}

void opencl_queue_free(gpu_queue *queue) {
    opencl.clReleaseCommandQueue(queue->plain);
    if (queue->profiling) {
        opencl.clReleaseCommandQueue(queue->profiling);
    }
    free(queue->timed);
    free(queue);
}

miai_status opencl_begin(gpu_queue *queue, bool timed, miai_error *error) {
    cl_int code = CL_SUCCESS;
    if (timed && !queue->profiling) {
        queue->profiling =
            opencl.clCreateCommandQueue(queue->owner->context, queue->owner->device, CL_QUEUE_PROFILING_ENABLE, &code);
    }
    queue->current = timed ? queue->profiling : queue->plain;
    return check(queue, code, "making a queue", error);
}

miai_status opencl_next_timed(gpu_queue *queue, timed_work **work, miai_error *error) {
    *work = NULL;
    if (queue->current != queue->profiling) {
        return MIAI_OK;
    }
    if (queue->timed_count == queue->timed_capacity) {
        size_t capacity = 2 * queue->timed_capacity + 16;
        timed_work *larger = realloc(queue->timed, capacity * sizeof *larger);
        if (!larger) {
            return queue->owner->host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
        }
        queue->timed = larger;
        queue->timed_capacity = capacity;
    }
    *work = &queue->timed[queue->timed_count++];
    **work = (timed_work){0};
    return MIAI_OK;
}

miai_status opencl_upload(gpu_queue *queue, gpu_buffer *io_buffer, size_t bytes, miai_error *error) {
    cl_int code = opencl.clEnqueueWriteBuffer(queue->current, io_buffer->memory, CL_FALSE, 0, bytes,
                                              io_buffer->host_memory, 0, NULL, NULL);
    return check(queue, code, "uploading the inputs", error);
}

miai_status opencl_dispatch(gpu_queue *queue, const gpu_dispatch *work, miai_error *error) {
    timed_work *timed = NULL;
    miai_status status = opencl_next_timed(queue, &timed, error);
    if (status != MIAI_OK) {
        return status;
    }
    size_t threads[3];
    for (size_t axis = 0; axis < 3; axis++) {
        threads[axis] = work->groups[axis] * work->work_group_size[axis];
    }
    cl_kernel kernel = work->kernel->kernel;
    pthread_mutex_lock(&work->kernel->lock);
    cl_int code = opencl.clSetKernelArg(kernel, (cl_uint)work->buffer_count, work->parameter_count * sizeof(uint32_t),
                                        work->parameters);
    for (cl_uint i = 0; code == CL_SUCCESS && i < work->buffer_count; i++) {
        code = opencl.clSetKernelArg(kernel, i, sizeof(cl_mem), &work->buffers[i]->memory);
    }
    if (code == CL_SUCCESS) {
        code = opencl.clEnqueueNDRangeKernel(queue->current, kernel, 3, NULL, threads, work->work_group_size, 0, NULL,
                                             timed ? &timed->first : NULL);
    }
    pthread_mutex_unlock(&work->kernel->lock);
    return check(queue, code, "starting a kernel", error);
}

miai_status opencl_download(gpu_queue *queue, gpu_buffer *io_buffer, size_t bytes, miai_error *error) {
    cl_int code = opencl.clEnqueueReadBuffer(queue->current, io_buffer->memory, CL_FALSE, 0, bytes,
                                             io_buffer->host_memory, 0, NULL, NULL);
    return check(queue, code, "downloading the outputs", error);
}

miai_status opencl_commit(gpu_queue *queue, miai_error *error) {
    return check(queue, opencl.clFlush(queue->current), "starting a run", error);
}

static cl_int read_duration(const timed_work *work, double *seconds) {
    cl_ulong start = 0;
    cl_ulong end = 0;
    cl_int code = opencl.clGetEventProfilingInfo(work->first, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
    if (code == CL_SUCCESS) {
        code = opencl.clGetEventProfilingInfo(work->last ? work->last : work->first, CL_PROFILING_COMMAND_END,
                                              sizeof end, &end, NULL);
    }
    *seconds = end > start ? 1e-9 * (double)(end - start) : 0;
    return code;
}

miai_status opencl_wait(gpu_queue *queue, double *seconds, miai_error *error) {
    cl_int code = opencl.clFinish(queue->current);
    for (size_t i = 0; i < queue->timed_count; i++) {
        const timed_work *work = &queue->timed[i];
        code = code == CL_SUCCESS && seconds ? read_duration(work, &seconds[i]) : code;
        if (work->first) {
            opencl.clReleaseEvent(work->first);
        }
        if (work->last) {
            opencl.clReleaseEvent(work->last);
        }
    }
    queue->timed_count = 0;
    return check(queue, code, "a run", error);
}
