/* Enqueuing a run, waiting for it, and timing its parts. */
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
    free((void *)queue->events);
    free(queue->roles);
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

miai_status opencl_reserve_commands(gpu_queue *queue, miai_error *error) {
    if (queue->command_count + OPENCL_COMMANDS_PER_CALL <= queue->command_capacity) {
        return MIAI_OK;
    }
    size_t capacity = 2 * queue->command_capacity + 16;
    cl_event *events = realloc((void *)queue->events, capacity * sizeof(cl_event));
    queue->events = events ? events : queue->events;
    command_role *roles = events ? realloc(queue->roles, capacity * sizeof *roles) : NULL;
    if (!roles) {
        return queue->owner->host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    queue->roles = roles;
    queue->command_capacity = capacity;
    return MIAI_OK;
}

void opencl_keep_command(gpu_queue *queue, cl_event event, command_role role) {
    if (event) {
        queue->events[queue->command_count] = event;
        queue->roles[queue->command_count++] = role;
    }
}

miai_status opencl_upload(gpu_queue *queue, gpu_buffer *io_buffer, size_t bytes, miai_error *error) {
    miai_status status = opencl_reserve_commands(queue, error);
    if (status != MIAI_OK) {
        return status;
    }
    cl_event event = NULL;
    cl_int code = opencl.clEnqueueWriteBuffer(queue->current, io_buffer->memory, CL_FALSE, 0, bytes,
                                              io_buffer->host_memory, 0, NULL, &event);
    opencl_keep_command(queue, event, COMMAND_UNTIMED);
    return check(queue, code, "uploading the inputs", error);
}

miai_status opencl_dispatch(gpu_queue *queue, const gpu_dispatch *work, miai_error *error) {
    miai_status status = opencl_reserve_commands(queue, error);
    if (status != MIAI_OK) {
        return status;
    }
    size_t threads[3];
    for (size_t axis = 0; axis < 3; axis++) {
        threads[axis] = work->groups[axis] * work->work_group_size[axis];
    }
    cl_kernel kernel = work->kernel->kernel;
    cl_event event = NULL;
    pthread_mutex_lock(&work->kernel->lock);
    cl_int code = opencl.clSetKernelArg(kernel, (cl_uint)work->buffer_count, work->parameter_count * sizeof(uint32_t),
                                        work->parameters);
    for (cl_uint i = 0; code == CL_SUCCESS && i < work->buffer_count; i++) {
        code = opencl.clSetKernelArg(kernel, i, sizeof(cl_mem), &work->buffers[i]->memory);
    }
    if (code == CL_SUCCESS) {
        code = opencl.clEnqueueNDRangeKernel(queue->current, kernel, 3, NULL, threads, work->work_group_size, 0, NULL,
                                             &event);
    }
    pthread_mutex_unlock(&work->kernel->lock);
    opencl_keep_command(queue, event, COMMAND_IS_LAUNCH);
    return check(queue, code, "starting a kernel", error);
}

miai_status opencl_download(gpu_queue *queue, gpu_buffer *io_buffer, size_t bytes, miai_error *error) {
    miai_status status = opencl_reserve_commands(queue, error);
    if (status != MIAI_OK) {
        return status;
    }
    cl_event event = NULL;
    cl_int code = opencl.clEnqueueReadBuffer(queue->current, io_buffer->memory, CL_FALSE, 0, bytes,
                                             io_buffer->host_memory, 0, NULL, &event);
    opencl_keep_command(queue, event, COMMAND_UNTIMED);
    return check(queue, code, "downloading the outputs", error);
}

miai_status opencl_commit(gpu_queue *queue, miai_error *error) {
    return check(queue, opencl.clFlush(queue->current), "starting a run", error);
}

/* clFinish would not do: it reports no aborted command, and rusticl's returns early after a clFlush. */
cl_int opencl_await(const cl_event *events, size_t count) {
    cl_int waited = count > 0 ? opencl.clWaitForEvents(1, &events[count - 1]) : CL_SUCCESS;
    for (size_t i = 0; i < count; i++) {
        cl_int state = CL_COMPLETE;
        cl_int code = opencl.clGetEventInfo(events[i], CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
        if (code != CL_SUCCESS || state < 0) {
            return code != CL_SUCCESS ? code : state;
        }
    }
    return waited;
}

static cl_int read_clock(cl_event event, cl_profiling_info moment, cl_ulong *nanoseconds) {
    return opencl.clGetEventProfilingInfo(event, moment, sizeof *nanoseconds, nanoseconds, NULL);
}

static cl_int read_durations(const gpu_queue *queue, double *seconds) {
    cl_int code = CL_SUCCESS;
    cl_ulong start = 0;
    for (size_t i = 0; code == CL_SUCCESS && i < queue->command_count; i++) {
        if (queue->roles[i] & COMMAND_STARTS_LAUNCH) {
            code = read_clock(queue->events[i], CL_PROFILING_COMMAND_START, &start);
        }
        if (code == CL_SUCCESS && (queue->roles[i] & COMMAND_ENDS_LAUNCH)) {
            cl_ulong end = 0;
            code = read_clock(queue->events[i], CL_PROFILING_COMMAND_END, &end);
            *seconds++ = end > start ? 1e-9 * (double)(end - start) : 0;
        }
    }
    return code;
}

miai_status opencl_wait(gpu_queue *queue, double *seconds, miai_error *error) {
    cl_int code = opencl_await(queue->events, queue->command_count);
    code = code == CL_SUCCESS && seconds ? read_durations(queue, seconds) : code;
    while (queue->command_count > 0) {
        opencl.clReleaseEvent(queue->events[--queue->command_count]);
    }
    return check(queue, code, "a run", error);
}
