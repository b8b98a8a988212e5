#include "gpu/builder.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Formats in the weight cache. */
enum {
    UNPACKED,
    PACKED_F32,
    PACKED_F16
};

const int gpu_nhwc[4] = {0, 2, 3, 1};

void gpu_fail(gpu_builder *b, miai_status status, const char *format, ...) {
    if (b->status == MIAI_OK) {
        char message[512];
        va_list values;
        va_start(values, format);
        (void)vsnprintf(message, sizeof message, format, values);
        va_end(values);
        b->status = b->device->host->fail(b->error, status, "%s", message);
    }
}

static void ask_host(const gpu_builder *b, const miai_knob *knobs, size_t count, int64_t *values) {
    miai_knob offered[MIAI_MAX_KNOBS] = {0};
    int64_t chosen[MIAI_MAX_KNOBS] = {0};
    size_t offered_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (knobs[i].name) {
            offered[offered_count] = knobs[i];
            chosen[offered_count++] = values[i];
        }
    }
    b->device->host->choose(b->device->host, gpu_step_node(b), offered, offered_count, chosen);
    for (size_t i = 0, next = 0; i < count; i++) {
        values[i] = knobs[i].name ? chosen[next++] : values[i];
    }
}

static uint64_t hash_of_knobs(const miai_knob *knobs, size_t count) {
    uint64_t hash = count;
    for (size_t i = 0; i < count; i++) {
        hash = knobs[i].name ? gpu_hash(knobs[i].name, strlen(knobs[i].name), hash + knobs[i].choice_count) : hash;
    }
    return hash;
}

/* Only the `compile` slot may ask the host, so its answers are kept for a rebuild. They apply to the same knobs. */
void gpu_choose(gpu_builder *b, const miai_knob *knobs, size_t count, int64_t *values) {
    gpu_program *program = b->program;
    size_t bytes = count * sizeof *values;
    gpu_tuning tuning = {.knobs = hash_of_knobs(knobs, count)};
    memcpy(tuning.values, values, bytes);
    if (b->is_rebuild && program->tunings && program->tunings[b->step].knobs == tuning.knobs) {
        memcpy(values, program->tunings[b->step].values, bytes);
    }
    if (b->is_rebuild || !b->device->is_open) {
        return;
    }
    ask_host(b, knobs, count, values);
    if (b->device->precision != MIAI_PRECISION_HALF || memcmp(tuning.values, values, bytes) == 0) {
        return;
    }
    memcpy(tuning.values, values, bytes);
    program->tunings = program->tunings ? program->tunings : calloc(program->step_count, sizeof *program->tunings);
    if (program->tunings) {
        program->tunings[b->step] = tuning;
    } else {
        gpu_fail(b, MIAI_ERROR_MEMORY, "out of memory");
    }
}

void gpu_limit_group_size(gpu_builder *b, size_t threads) {
    b->max_group_size = 1;
    while (b->max_group_size <= threads / 2) {
        b->max_group_size *= 2;
    }
}

void gpu_name_step(gpu_builder *b, const char *format, ...) {
    gpu_step *step = &b->program->steps[b->step];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(step->name, sizeof step->name, format, values);
    va_end(values);
}

void gpu_check_buffer(gpu_builder *b, size_t count, size_t bytes) {
    if (count > INT32_MAX || bytes > b->device->limits.buffer_bytes) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "a buffer of %zu bytes is more than the device takes; use a smaller batch",
                 bytes);
    }
}

gpu_view gpu_temporary(gpu_builder *b, miai_dtype dtype, bool is_f16, size_t count) {
    gpu_view view = {.storage = &b->placeholder, .dtype = dtype, .is_f16 = is_f16};
    size_t bytes = count * gpu_element_bytes(view);
    gpu_check_buffer(b, count, bytes);
    gpu_storage *storage = b->status == MIAI_OK ? calloc(1, sizeof *storage) : NULL;
    if (!storage) {
        gpu_fail(b, MIAI_ERROR_MEMORY, "out of memory");
        return view;
    }
    *storage = (gpu_storage){.next = b->program->storages, .bytes = bytes};
    view.storage = b->program->storages = storage;
    return view;
}

static gpu_view with_weights(gpu_builder *b, gpu_view view, cache_key key, gpu_pack_fn pack, const void *user) {
    if (b->status == MIAI_OK) {
        b->status =
            gpu_device_weights(b->device, key, view.storage->bytes, pack, user, &view.storage->weights, b->error);
    }
    return view;
}

gpu_view gpu_weights(gpu_builder *b, uint64_t key, bool is_f16, size_t count, gpu_pack_fn pack, const void *user) {
    cache_key packed = {key, is_f16 ? PACKED_F16 : PACKED_F32};
    return with_weights(b, gpu_temporary(b, MIAI_F32, is_f16, count), packed, pack, user);
}

gpu_view gpu_broadcast(gpu_view view, const miai_node *node, int rank) {
    strides_broadcast(node->rank, node->shape, view.strides, rank, view.strides);
    return view;
}

static void copy_constant(void *packed, const void *user) {
    const miai_node *constant = user;
    memcpy(packed, constant->data, miai_node_bytes(constant));
}

gpu_view gpu_view_of(gpu_builder *b, const miai_node *node) {
    gpu_view *view = &b->views[node->index];
    if (!view->storage) {
        *view = gpu_temporary(b, node->dtype, false, miai_node_count(node));
        *view =
            node->data ? with_weights(b, *view, (cache_key){node->content_id, UNPACKED}, copy_constant, node) : *view;
        strides_dense(node->rank, node->shape, NULL, view->strides);
    }
    return *view;
}

void gpu_order_of(gpu_builder *b, const miai_node *node, int order[MIAI_MAX_RANK]) {
    gpu_view view = gpu_view_of(b, node);
    int64_t distances[MIAI_MAX_RANK];
    for (int axis = 0; axis < node->rank; axis++) {
        int64_t inherited = axis > 0 ? distances[axis - 1] : INT64_MAX;
        distances[axis] = view.strides[axis] != 0 ? llabs(view.strides[axis]) : inherited;
        int place = axis;
        for (; place > 0 && distances[order[place - 1]] < distances[axis]; place--) {
            order[place] = order[place - 1];
        }
        order[place] = axis;
    }
}

gpu_view gpu_port(gpu_builder *b, const miai_node *node, size_t port) {
    gpu_view view = gpu_temporary(b, node->dtype, false, miai_node_count(node));
    view.storage->slot = port < b->program->graph->input_count ? GPU_SLOT_INPUTS : GPU_SLOT_OUTPUTS;
    view.storage->port = port;
    view.storage->has_slot = true;
    strides_dense(node->rank, node->shape, NULL, view.strides);
    return view;
}

gpu_view gpu_place(gpu_builder *b, const miai_node *node, gpu_order order) {
    size_t place = b->output_place[node->index];
    if (place > 0) {
        return b->views[node->index] = gpu_port(b, node, b->program->graph->input_count + place - 1);
    }
    gpu_view view = gpu_temporary(b, node->dtype, b->is_f16[node->index], miai_node_count(node));
    strides_dense(node->rank, node->shape, order, view.strides);
    return b->views[node->index] = view;
}

gpu_launch *gpu_add_launch(gpu_builder *b) {
    gpu_program *program = b->program;
    if (b->status == MIAI_OK && program->launch_count == b->launch_capacity) {
        b->launch_capacity = 2 * b->launch_capacity + 8;
        gpu_launch *larger = realloc(program->launches, b->launch_capacity * sizeof *larger);
        if (!larger) {
            gpu_fail(b, MIAI_ERROR_MEMORY, "out of memory");
            return NULL;
        }
        program->launches = larger;
    }
    if (b->status != MIAI_OK) {
        return NULL;
    }
    program->launches[program->launch_count] = (gpu_launch){.step = b->step};
    return &program->launches[program->launch_count++];
}

void gpu_library_gemm(gpu_builder *b, gpu_gemm_shape shape, gpu_view lhs, gpu_view rhs, gpu_view result) {
    const gpu_view operands[] = {lhs, rhs, result};
    const gpu_driver *driver = b->device->driver;
    shape.is_f16 = lhs.is_f16;
    if (!driver->library_name || lhs.is_f16 != rhs.is_f16 || (lhs.is_f16 && !driver->library_takes_f16)) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "there is no library GEMM for these operands");
    }
    for (size_t i = 0; i < 3; i++) {
        shape.offset[i] += (size_t)operands[i].offset;
    }
    if (b->status == MIAI_OK && driver->library_load) {
        b->status = driver->library_load(b->device->context, &shape, b->error);
    }
    gpu_launch *launch = gpu_add_launch(b);
    for (size_t i = 0; launch && i < 3; i++) {
        launch->gemm = shape;
        launch->buffers[launch->buffer_count++] = operands[i].storage;
    }
}
