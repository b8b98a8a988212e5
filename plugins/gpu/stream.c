/* Running programs: one upload, the launches, one download, one wait. Tensors on the device take no part in
 * the transfers, and large ones in pinned memory have their own. A run that leaves float16's range is repeated by its
 * wait. */
#include "common/sizes.h"
#include "gpu/gpu.h"
#include "gpu/half/widen.h"
#include "gpu/program.h"

#include <stdlib.h>
#include <string.h>

#define LEAST_DIRECT_BYTES 65536 /* below this, copying a tensor costs less than a transfer of its own */

typedef struct slot {
    gpu_buffer *buffer;
    size_t bytes;
    void *host_memory; /* for the inputs and the outputs */
} slot;

/* Where an input or output lies in one run. */
typedef struct port {
    gpu_buffer *buffer;
    size_t offset;  /* in bytes */
    char *transfer; /* its place in the host memory of its slot; NULL for a tensor on the device, or a pinned one */
    void *pinned;   /* the caller's memory, if the device reaches it directly */
    size_t bytes;
} port;

typedef struct gpu_stream {
    gpu_queue *queue;
    slot *slots;
    size_t slot_count;
    port *ports; /* the inputs, the outputs, then the verdicts */
    size_t port_capacity;
    size_t moved_bytes[GPU_FIRST_FREE_SLOT];
    double *launch_seconds;
    size_t launch_capacity;
    const gpu_program *running;
    size_t clear_note_bytes; /* the start of the notes' slot that is known to be zeros */
    bool clears_first;       /* the run starts with an extra launch, which clears the notes */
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
    free(stream->ports);
    free(stream->launch_seconds);
    free(stream);
}

/* A slot that has grown before gets room to spare, as a cache grows a little in every run. */
static miai_status grow_slot(const gpu_device *device, slot *grown, bool is_io, size_t bytes, miai_error *error) {
    if (grown->buffer) {
        bytes = smaller(bytes + bytes / 16, device->limits.buffer_bytes);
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
    size_t port_count = program->graph->input_count + program->graph->output_count + 1;
    size_t launch_count = program->launch_count + 1;
    if (stream->port_capacity < port_count) {
        free(stream->ports);
        stream->ports = calloc(port_count, sizeof *stream->ports);
        stream->port_capacity = stream->ports ? port_count : 0;
    }
    if (stream->launch_capacity < launch_count) {
        free(stream->launch_seconds);
        stream->launch_seconds = calloc(launch_count, sizeof *stream->launch_seconds);
        stream->launch_capacity = stream->launch_seconds ? launch_count : 0;
    }
    return stream->launch_capacity >= launch_count && stream->port_capacity >= port_count;
}

static miai_status reserve(const gpu_device *device, gpu_stream *stream, const gpu_program *program,
                           miai_error *error) {
    if (!grow_lists(stream, program)) {
        return out_of_memory(device, error);
    }
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < program->slot_count; i++) {
        bool is_missing = !stream->slots[i].buffer && i != GPU_SLOT_NOTES;
        if (is_missing || stream->slots[i].bytes < program->slot_bytes[i]) {
            stream->clear_note_bytes = i == GPU_SLOT_NOTES ? 0 : stream->clear_note_bytes;
            status = grow_slot(device, &stream->slots[i], gpu_is_port_slot(i), program->slot_bytes[i], error);
        }
    }
    return status;
}

miai_status gpu_stream_reserve(void *device, void *made, const void *compiled, miai_error *error) {
    return reserve(device, made, gpu_newest(compiled), error);
}

static port staged_port(const slot *shared, size_t offset, size_t bytes) {
    return (port){
        .buffer = shared->buffer, .offset = offset, .transfer = (char *)shared->host_memory + offset, .bytes = bytes};
}

/* Packs the tensors that are in host memory into their slot. `on_device` may be NULL. */
static void place_ports(gpu_stream *stream, size_t slot_index, port *ports, const miai_node *const *nodes, size_t count,
                        void *const *on_device) {
    const slot *shared = &stream->slots[slot_index];
    size_t end = 0;
    for (size_t i = 0; i < count; i++) {
        if (on_device && on_device[i]) {
            ports[i] = (port){.buffer = on_device[i]};
        } else {
            size_t offset = round_up(end, MIAI_ALIGNMENT);
            ports[i] = staged_port(shared, offset, miai_node_bytes(nodes[i]));
            end = offset + ports[i].bytes;
        }
    }
    stream->moved_bytes[slot_index] = end;
}

static void find_pinned(const gpu_device *device, port *ports, const void *const *memory, size_t count) {
    const gpu_pinned_memory *pinned = device->driver->pinned;
    for (size_t i = 0; pinned && i < count; i++) {
        if (ports[i].bytes >= LEAST_DIRECT_BYTES && pinned->contains(device->context, memory[i], ports[i].bytes)) {
            ports[i].pinned = (void *)memory[i];
            ports[i].transfer = NULL;
        }
    }
}

static port place_of(const gpu_stream *stream, const gpu_storage *storage) {
    if (storage->weights) {
        return (port){.buffer = storage->weights->buffer};
    }
    return gpu_is_port_slot(storage->slot) ? stream->ports[storage->port]
                                           : (port){.buffer = stream->slots[storage->slot].buffer};
}

static miai_status enqueue_gemm(const gpu_driver *driver, const gpu_stream *stream, const gpu_launch *launch,
                                miai_error *error) {
    gpu_buffer *buffers[3];
    gpu_gemm_shape shape = launch->gemm;
    for (size_t i = 0; i < 3; i++) {
        port place = place_of(stream, launch->buffers[i]);
        buffers[i] = place.buffer;
        shape.offset[i] += place.offset / (shape.is_f16 && i < 2 ? sizeof(uint16_t) : sizeof(float));
    }
    return driver->library_gemm(stream->queue, &shape, buffers, error);
}

static miai_status enqueue(const gpu_driver *driver, const gpu_stream *stream, const gpu_launch *launch,
                           miai_error *error) {
    if (!launch->kernel) {
        return enqueue_gemm(driver, stream, launch, error);
    }
    gpu_buffer *buffers[GPU_MAX_BUFFERS];
    uint32_t parameters[GPU_MAX_PARAMETERS];
    memcpy(parameters, launch->parameters, launch->parameter_count * sizeof *parameters);
    for (size_t i = 0; i < launch->buffer_count; i++) {
        port place = place_of(stream, launch->buffers[i]);
        buffers[i] = place.buffer;
        parameters[launch->offsets[i].parameter] += (uint32_t)(place.offset / launch->offsets[i].element_bytes);
    }
    gpu_dispatch work = {.kernel = launch->kernel,
                         .buffers = buffers,
                         .buffer_count = launch->buffer_count,
                         .parameters = parameters,
                         .parameter_count = launch->parameter_count,
                         .local_bytes = launch->local_bytes};
    memcpy(work.groups, launch->groups, sizeof work.groups);
    memcpy(work.work_group_size, launch->work_group_size, sizeof work.work_group_size);
    return driver->dispatch(stream->queue, &work, error);
}

static miai_status move_part(const gpu_pinned_memory *pinned, gpu_queue *queue, bool is_upload, port part,
                             miai_error *error) {
    void *memory = part.pinned ? part.pinned : part.transfer;
    if (part.bytes == 0) {
        return MIAI_OK;
    }
    return is_upload ? pinned->upload(queue, part.buffer, part.offset, memory, part.bytes, error)
                     : pinned->download(queue, part.buffer, part.offset, memory, part.bytes, error);
}

/* Each pinned port moves alone, and the staged ports between two of them together. */
static miai_status move_in_parts(const gpu_pinned_memory *pinned, gpu_queue *queue, bool is_upload, const port *ports,
                                 size_t count, miai_error *error) {
    miai_status status = MIAI_OK;
    port staged = {0};
    for (size_t i = 0; status == MIAI_OK && i < count; i++) {
        if (ports[i].pinned) {
            status = move_part(pinned, queue, is_upload, staged, error);
            status = status == MIAI_OK ? move_part(pinned, queue, is_upload, ports[i], error) : status;
            staged = (port){0};
        } else if (ports[i].transfer) {
            staged = staged.transfer ? staged : ports[i];
            staged.bytes = ports[i].offset + ports[i].bytes - staged.offset;
        }
    }
    return status == MIAI_OK ? move_part(pinned, queue, is_upload, staged, error) : status;
}

static miai_status move_slot(const gpu_driver *driver, const gpu_stream *stream, size_t slot_index, const port *ports,
                             size_t count, miai_error *error) {
    bool is_upload = slot_index == GPU_SLOT_INPUTS;
    size_t bytes = stream->moved_bytes[slot_index];
    for (size_t i = 0; i < count; i++) {
        if (ports[i].pinned) {
            return move_in_parts(driver->pinned, stream->queue, is_upload, ports, count, error);
        }
    }
    if (bytes == 0) {
        return MIAI_OK;
    }
    return (is_upload ? driver->upload : driver->download)(stream->queue, stream->slots[slot_index].buffer, bytes,
                                                           error);
}

/* No driver can take back a launch, so cancelling only stops more from being queued. */
static miai_status enqueue_all(const gpu_device *device, const gpu_program *program, const miai_run_args *args,
                               miai_error *error) {
    const gpu_driver *driver = device->driver;
    const gpu_stream *stream = args->stream;
    const miai_graph *graph = program->graph;
    miai_status status = move_slot(driver, stream, GPU_SLOT_INPUTS, stream->ports, graph->input_count, error);
    if (status == MIAI_OK && stream->clears_first) {
        status = enqueue(driver, stream, &program->launches[program->launch_count - 1], error);
    }
    for (size_t i = 0; status == MIAI_OK && i < program->launch_count; i++) {
        status = miai_run_is_cancelled(device->host, args) ? MIAI_ERROR_CANCELLED
                                                           : enqueue(driver, stream, &program->launches[i], error);
    }
    if (status == MIAI_OK) {
        const port *outputs = stream->ports + graph->input_count;
        status = move_slot(driver, stream, GPU_SLOT_OUTPUTS, outputs, graph->output_count + 1, error);
    }
    return status == MIAI_OK ? driver->commit(stream->queue, error) : status;
}

/* Chooses the newest form of the program, which may need more room than was reserved, and places its ports. */
static miai_status prepare(const gpu_device *device, const gpu_program *compiled, const miai_run_args *args,
                           miai_error *error) {
    gpu_stream *stream = args->stream;
    const gpu_program *program = stream->running = gpu_newest(compiled);
    const miai_graph *graph = program->graph;
    miai_status status = program == compiled ? MIAI_OK : reserve(device, stream, program, error);
    if (status != MIAI_OK) {
        return status;
    }
    port *outputs = stream->ports + graph->input_count;
    place_ports(stream, GPU_SLOT_INPUTS, stream->ports, graph->inputs, graph->input_count, args->input_tensors);
    place_ports(stream, GPU_SLOT_OUTPUTS, outputs, graph->outputs, graph->output_count, args->output_tensors);
    find_pinned(device, stream->ports, args->inputs, graph->input_count);
    find_pinned(device, outputs, (const void *const *)args->outputs, graph->output_count);
    const slot *shared = &stream->slots[GPU_SLOT_OUTPUTS];
    size_t end = stream->moved_bytes[GPU_SLOT_OUTPUTS];
    outputs[graph->output_count] = staged_port(shared, end, program->verdict_count);
    stream->moved_bytes[GPU_SLOT_OUTPUTS] += program->verdict_count;
    return MIAI_OK;
}

static miai_status start(const gpu_device *device, const miai_run_args *args, miai_error *error) {
    gpu_stream *stream = args->stream;
    stream->clears_first = stream->clear_note_bytes < stream->running->note_bytes;
    miai_status status = device->driver->begin(stream->queue, args->step_seconds != NULL, error);
    if (status == MIAI_OK && (status = enqueue_all(device, stream->running, args, error)) != MIAI_OK) {
        (void)device->driver->wait(stream->queue, NULL, NULL);
        stream->clear_note_bytes = 0;
    }
    return status;
}

miai_status gpu_submit(void *opened, const void *compiled, const miai_run_args *args, miai_error *error) {
    const miai_graph *graph = ((const gpu_program *)compiled)->graph;
    const gpu_stream *stream = args->stream;
    miai_status status = prepare(opened, compiled, args, error);
    for (size_t i = 0; status == MIAI_OK && i < graph->input_count; i++) {
        if (stream->ports[i].transfer) {
            memcpy(stream->ports[i].transfer, args->inputs[i], miai_node_bytes(graph->inputs[i]));
        }
    }
    return status == MIAI_OK ? start(opened, args, error) : status;
}

static miai_status finish(const gpu_device *device, const miai_run_args *args, miai_error *error) {
    gpu_stream *stream = args->stream;
    miai_status status = device->driver->wait(stream->queue, args->step_seconds ? stream->launch_seconds : NULL, error);
    stream->clear_note_bytes = status == MIAI_OK ? larger(stream->clear_note_bytes, stream->running->note_bytes) : 0;
    return status;
}

/* A repeat finds the inputs where the run did: their slot has not grown, and no launch writes them. */
static miai_status finish_in_range(gpu_device *device, const miai_run_args *args, miai_error *error) {
    const gpu_stream *stream = args->stream;
    const miai_graph *graph = stream->running->graph;
    miai_status status = finish(device, args, error);
    for (size_t repeats = 0; status == MIAI_OK; repeats++) {
        const char *verdicts = stream->ports[graph->input_count + graph->output_count].transfer;
        bool must_repeat = false;
        status = gpu_judge_run(device, stream->running, (const uint8_t *)verdicts, repeats, &must_repeat, error);
        if (!must_repeat) {
            break;
        }
        status = status == MIAI_OK ? prepare(device, stream->running, args, error) : status;
        status = status == MIAI_OK ? start(device, args, error) : status;
        status = status == MIAI_OK ? finish(device, args, error) : status;
    }
    return status;
}

miai_status gpu_wait(void *opened, const void *compiled, const miai_run_args *args, miai_error *error) {
    const miai_graph *graph = ((const gpu_program *)compiled)->graph;
    const gpu_stream *stream = args->stream;
    miai_status status = finish_in_range(opened, args, error);
    if (status != MIAI_OK) {
        return status;
    }
    for (size_t i = 0; i < graph->output_count; i++) {
        const char *transfer = stream->ports[graph->input_count + i].transfer;
        if (transfer) {
            memcpy(args->outputs[i], transfer, miai_node_bytes(graph->outputs[i]));
        }
    }
    if (args->step_seconds) {
        const gpu_program *program = stream->running;
        memset(args->step_seconds, 0, program->step_count * sizeof *args->step_seconds);
        for (size_t i = 0; i < program->launch_count; i++) {
            args->step_seconds[program->launches[i].step] += stream->launch_seconds[stream->clears_first + i];
        }
    }
    return MIAI_OK;
}
