/* Running programs: one upload, the launches, one download, one wait. */
#include "gpu/gpu.h"
#include "gpu/program.h"

#include <stdlib.h>
#include <string.h>

typedef struct slot {
    gpu_buffer *buffer;
    size_t bytes;
    void *host_memory; /* for the inputs and the outputs */
} slot;

typedef struct gpu_stream {
    gpu_queue *queue;
    slot *slots;
    size_t slot_count;
    double *launch_seconds;
    size_t launch_capacity;
} gpu_stream;

static miai_status out_of_memory(const gpu_device *device, miai_error *error) {
    return device->host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
}

miai_status gpu_stream_new(void *opened, void **made, miai_error *error) {
    const gpu_device *device = opened;
    gpu_stream *stream = calloc(1, sizeof *stream);
    if (!stream) {
        return out_of_memory(device, error);
    }
    miai_status status = device->driver->queue_new(device->context, &stream->queue, error);
    if (status != MIAI_OK) {
        free(stream);
        return status;
    }
    *made = stream;
    return MIAI_OK;
}

void gpu_stream_free(void *opened, void *made) {
    const gpu_driver *driver = ((const gpu_device *)opened)->driver;
    gpu_stream *stream = made;
    for (size_t i = 0; i < stream->slot_count; i++) {
        if (stream->slots[i].buffer) {
            driver->buffer_free(stream->slots[i].buffer);
        }
    }
    driver->queue_free(stream->queue);
    free(stream->slots);
    free(stream->launch_seconds);
    free(stream);
}

static miai_status grow_slot(const gpu_device *device, slot *grown, bool is_io, size_t bytes, miai_error *error) {
    if (grown->buffer) {
        device->driver->buffer_free(grown->buffer);
    }
    slot larger = {.bytes = bytes ? bytes : 1};
    miai_status status =
        is_io ? device->driver->io_buffer_new(device->context, larger.bytes, &larger.buffer, &larger.host_memory, error)
              : device->driver->buffer_new(device->context, larger.bytes, NULL, &larger.buffer, error);
    *grown = status == MIAI_OK ? larger : (slot){0};
    return status;
}

static bool grow_lists(gpu_stream *stream, const gpu_program *program) {
    if (stream->slot_count < program->slot_count) {
        slot *slots = realloc(stream->slots, program->slot_count * sizeof *slots);
        if (!slots) {
            return false;
        }
        memset(slots + stream->slot_count, 0, (program->slot_count - stream->slot_count) * sizeof *slots);
        stream->slots = slots;
        stream->slot_count = program->slot_count;
    }
    if (stream->launch_capacity < program->launch_count) {
        free(stream->launch_seconds);
        stream->launch_seconds = calloc(program->launch_count, sizeof *stream->launch_seconds);
        stream->launch_capacity = stream->launch_seconds ? program->launch_count : 0;
    }
    return stream->launch_capacity >= program->launch_count;
}

miai_status gpu_stream_reserve(void *device, void *made, const void *compiled, miai_error *error) {
    gpu_stream *stream = made;
    const gpu_program *program = compiled;
    if (!grow_lists(stream, program)) {
        return out_of_memory(device, error);
    }
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < program->slot_count; i++) {
        if (!stream->slots[i].buffer || stream->slots[i].bytes < program->slot_bytes[i]) {
            status = grow_slot(device, &stream->slots[i], i < GPU_FIRST_FREE_SLOT, program->slot_bytes[i], error);
        }
    }
    return status;
}

static miai_status enqueue(const gpu_driver *driver, const gpu_stream *stream, const gpu_launch *launch,
                           miai_error *error) {
    gpu_buffer *buffers[GPU_MAX_BUFFERS];
    for (size_t i = 0; i < launch->buffer_count; i++) {
        const gpu_storage *storage = launch->buffers[i];
        buffers[i] = storage->weights ? storage->weights->buffer : stream->slots[storage->slot].buffer;
    }
    if (!launch->kernel) {
        return driver->library_gemm(stream->queue, &launch->gemm, buffers, error);
    }
    gpu_dispatch work = {
        launch->kernel, buffers, launch->buffer_count, launch->parameters, launch->parameter_count, {0}, {0}};
    memcpy(work.groups, launch->groups, sizeof work.groups);
    memcpy(work.work_group_size, launch->work_group_size, sizeof work.work_group_size);
    return driver->dispatch(stream->queue, &work, error);
}

/* No driver can take back a launch, so cancelling only stops more from being queued. */
static miai_status enqueue_all(const gpu_device *device, const gpu_program *program, const miai_run_args *args,
                               miai_error *error) {
    const gpu_driver *driver = device->driver;
    const gpu_stream *stream = args->stream;
    size_t input_bytes = program->slot_bytes[GPU_SLOT_INPUTS];
    miai_status status = input_bytes
                             ? driver->upload(stream->queue, stream->slots[GPU_SLOT_INPUTS].buffer, input_bytes, error)
                             : MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < program->launch_count; i++) {
        status = miai_run_is_cancelled(device->host, args) ? MIAI_ERROR_CANCELLED
                                                           : enqueue(driver, stream, &program->launches[i], error);
    }
    if (status == MIAI_OK) {
        status = driver->download(stream->queue, stream->slots[GPU_SLOT_OUTPUTS].buffer,
                                  program->slot_bytes[GPU_SLOT_OUTPUTS], error);
    }
    return status == MIAI_OK ? driver->commit(stream->queue, error) : status;
}

miai_status gpu_submit(void *opened, const void *compiled, const miai_run_args *args, miai_error *error) {
    const gpu_driver *driver = ((const gpu_device *)opened)->driver;
    const gpu_program *program = compiled;
    const gpu_stream *stream = args->stream;
    for (size_t i = 0; i < program->graph->input_count; i++) {
        memcpy((char *)stream->slots[GPU_SLOT_INPUTS].host_memory + program->input_offsets[i], args->inputs[i],
               miai_node_bytes(program->graph->inputs[i]));
    }
    miai_status status = driver->begin(stream->queue, args->step_seconds != NULL, error);
    if (status == MIAI_OK && (status = enqueue_all(opened, program, args, error)) != MIAI_OK) {
        (void)driver->wait(stream->queue, NULL, NULL);
    }
    return status;
}

miai_status gpu_wait(void *opened, const void *compiled, const miai_run_args *args, miai_error *error) {
    const gpu_driver *driver = ((const gpu_device *)opened)->driver;
    const gpu_program *program = compiled;
    const gpu_stream *stream = args->stream;
    miai_status status = driver->wait(stream->queue, args->step_seconds ? stream->launch_seconds : NULL, error);
    if (status != MIAI_OK) {
        return status;
    }
    for (size_t i = 0; i < program->graph->output_count; i++) {
        memcpy(args->outputs[i], (char *)stream->slots[GPU_SLOT_OUTPUTS].host_memory + program->output_offsets[i],
               miai_node_bytes(program->graph->outputs[i]));
    }
    if (args->step_seconds) {
        memset(args->step_seconds, 0, program->step_count * sizeof *args->step_seconds);
        for (size_t i = 0; i < program->launch_count; i++) {
            args->step_seconds[program->launches[i].step] += stream->launch_seconds[i];
        }
    }
    return MIAI_OK;
}
