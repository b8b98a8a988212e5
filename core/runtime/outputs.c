#include "core/runtime/outputs.h"

#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/runtime/bound_values.h"
#include "core/runtime/canonical.h"

#include <string.h>

miai_status miai_context_bind_output(miai_context *context, const char *name, void *data, size_t bytes,
                                     miai_error *error) {
    size_t position = 0;
    miai_status status = context_check_idle(context, error);
    status = status == MIAI_OK ? context_find_output(context, name, &position, error) : status;
    if (status != MIAI_OK) {
        return status;
    }
    if ((uintptr_t)data % miai_dtype_size(context->session->graph->outputs[position].node->dtype) != 0) {
        return error_set(error, MIAI_ERROR_USAGE, "the memory for output '%s' is not aligned to its element size",
                         name);
    }
    context->destinations[position].bound = (memory_span){data, data ? bytes : 0};
    return MIAI_OK;
}

void miai_context_set_output_allocator(miai_context *context, miai_output_fn allocate, void *user) {
    if (context) {
        context->allocate_output = allocate;
        context->allocator_user = user;
    }
}

static miai_status refuse_memory(const char *name, const char *fault, miai_error *error) {
    return error_set(error, MIAI_ERROR_USAGE, "the memory for output '%s' %s", name, fault);
}

static miai_status check_is_foreign(const miai_context *context, const void *data, const char *name,
                                    miai_error *error) {
    return context_owns(context, data) ? refuse_memory(name, "is a result of this context, which the run reuses", error)
                                       : MIAI_OK;
}

miai_status outputs_check_bindings(const miai_context *context, miai_error *error) {
    const graph *g = context->session->graph;
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < g->result_count; i++) {
        const memory_span *bound = &context->destinations[i].bound;
        if (context->wanted[i] && bound->bytes > 0) {
            status = check_is_foreign(context, bound->data, g->outputs[i].name, error);
        }
    }
    return status;
}

/* ---- Choosing the memory ---- */

void outputs_forget(miai_context *context) {
    for (size_t i = 0; i < context->session->graph->result_count; i++) {
        context->destinations[i] = (destination){.bound = context->destinations[i].bound};
        context->results[i].data = NULL;
    }
}

static miai_status take_bound(destination *place, const miai_tensor *result, miai_error *error) {
    place->used = (memory_span){place->bound.data, tensor_bytes(result)};
    if (place->used.bytes <= place->bound.bytes) {
        return MIAI_OK;
    }
    return error_set(error, MIAI_ERROR_USAGE, "output '%s' is %s and takes %zu bytes, but it is bound to only %zu",
                     result->name, shape_describe(result->dtype, result->rank, result->shape).text, place->used.bytes,
                     place->bound.bytes);
}

static miai_status take_allocated(miai_context *context, size_t position, miai_error *error) {
    const miai_tensor *result = &context->results[position];
    bool was_entered = system_pause_float_modes();
    memory_span given = {context->allocate_output(context->allocator_user, position, result), tensor_bytes(result)};
    system_resume_float_modes(was_entered);
    if (given.bytes > 0 && !given.data) {
        return error_set(error, MIAI_ERROR_MEMORY, "the output allocator gave no memory for the %zu bytes of '%s'",
                         given.bytes, result->name);
    }
    if (given.bytes > 0 && (uintptr_t)given.data % miai_dtype_size(result->dtype) != 0) {
        return refuse_memory(result->name, "is not aligned to its element size", error);
    }
    context->destinations[position].used = given;
    return given.bytes > 0 ? check_is_foreign(context, given.data, result->name, error) : MIAI_OK;
}

static bool spans_overlap(memory_span a, memory_span b) {
    uintptr_t distance = (uintptr_t)a.data - (uintptr_t)b.data;
    return a.bytes > 0 && b.bytes > 0 && (distance < b.bytes || -distance < a.bytes);
}

static miai_status check_is_apart(const miai_context *context, size_t position, miai_error *error) {
    for (size_t i = 0; i < context->session->graph->result_count; i++) {
        if (i != position && spans_overlap(context->destinations[i].used, context->destinations[position].used)) {
            return error_set(error, MIAI_ERROR_USAGE, "the memory for output '%s' overlaps that for output '%s'",
                             context->results[position].name, context->results[i].name);
        }
    }
    return MIAI_OK;
}

static bool overlaps_an_input(const miai_context *context, memory_span output) {
    const miai_tensor *inputs = context->is_sliced ? context->whole : context->inputs;
    for (size_t i = 0; i < context->graph->input_count; i++) {
        if (spans_overlap(output, (memory_span){(void *)inputs[i].data, tensor_bytes(&inputs[i])})) {
            return true;
        }
    }
    return false;
}

/* Leaves the result's data NULL unless kernels can write to the caller's memory. */
static miai_status use_callers_memory(miai_context *context, size_t position, miai_error *error) {
    destination *place = &context->destinations[position];
    miai_status status = place->bound.data ? take_bound(place, &context->results[position], error)
                                           : take_allocated(context, position, error);
    status = status == MIAI_OK ? check_is_apart(context, position, error) : status;
    if (status == MIAI_OK && place->used.data && !overlaps_an_input(context, place->used)) {
        place->is_direct = true;
        context->results[position].data = place->used.data;
    }
    return status;
}

/* The other results stay in the arena, or for a sliced batch are joined in a buffer of their own. */
static miai_status use_own_memory(miai_context *context, miai_error *error) {
    const plan *current = context->current->plan;
    const graph_output *planned = current->graph->outputs;
    int64_t batch = context->is_sliced ? context->whole[0].shape[0] : 0;
    if (context->is_sliced && context_reserve_joined(context, batch, error) != MIAI_OK) {
        return MIAI_ERROR_MEMORY;
    }
    for (size_t i = 0, offset = 0; i < context->session->graph->result_count; i++) {
        const miai_node *node = context->wanted[i] ? planned++->node : NULL;
        if (node && !context->destinations[i].is_direct) {
            context->results[i].data =
                context->is_sliced ? context->joined + offset : context->arena + current->buffers[node->index].offset;
            offset += context->is_sliced ? joined_result_bytes(node, batch) : 0;
        }
    }
    return MIAI_OK;
}

miai_status outputs_place(miai_context *context, size_t position, const miai_tensor *like, miai_error *error) {
    destination *place = &context->destinations[position];
    if (place->is_chosen) {
        return MIAI_OK;
    }
    place->is_chosen = true;
    context->results[position] = *like;
    context->results[position].name = context->session->graph->outputs[position].name;
    context->results[position].data = NULL;
    if (context->output_values[position]) {
        return bound_values_place(context, position, error);
    }
    return place->bound.data || context->allocate_output ? use_callers_memory(context, position, error) : MIAI_OK;
}

miai_status outputs_choose_memory(miai_context *context, miai_error *error) {
    const graph_output *planned = context->current->plan->graph->outputs;
    outputs_forget(context);
    miai_status status = MIAI_OK;
    bool all_direct = true;
    for (size_t i = 0; status == MIAI_OK && i < context->session->graph->result_count; i++) {
        if (context->wanted[i]) {
            miai_tensor result = tensor_of_node(planned++->node);
            result.shape[0] = context->is_sliced ? context->whole[0].shape[0] : result.shape[0];
            status = outputs_place(context, i, &result, error);
        }
        all_direct = all_direct && (!context->wanted[i] || context->destinations[i].is_direct);
    }
    return status == MIAI_OK && !all_direct ? use_own_memory(context, error) : status;
}

/* ---- Filling it ---- */

/* Where the current plan's rows of a result belong. */
static uint8_t *rows_of(const miai_context *context, size_t position, const miai_node *node) {
    size_t skipped =
        context->first_row ? miai_node_bytes(node) / (size_t)node->shape[0] * (size_t)context->first_row : 0;
    return (uint8_t *)context->results[position].data + skipped;
}

void outputs_redirect(miai_context *context) {
    const graph *g = context->current->plan->graph;
    const graph_output *planned = g->outputs;
    memset(context->redirected, 0, g->node_count * sizeof *context->redirected);
    for (size_t i = 0; i < context->session->graph->result_count; i++) {
        const miai_node *node = context->wanted[i] ? planned++->node : NULL;
        if (node && context->destinations[i].is_direct && miai_node_count(node) > 0) {
            context->redirected[node->index] = rows_of(context, i, node);
        }
    }
}

uint8_t *outputs_address(const miai_context *context, const miai_node *node) {
    uint8_t *callers = context->redirected[node->index];
    return callers ? callers : context->arena + context->current->plan->buffers[node->index].offset;
}

/* That is a slice's results in the arena, and all but one of the results that share a node. */
miai_status outputs_gather(const miai_context *context, miai_error *error) {
    const graph_output *planned = context->current->plan->graph->outputs;
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < context->session->graph->result_count; i++) {
        const miai_node *node = context->wanted[i] ? planned++->node : NULL;
        if (node) {
            status = context_copy(context, rows_of(context, i, node), outputs_address(context, node),
                                  miai_node_bytes(node), error);
        }
    }
    return status;
}

void outputs_make_canonical(miai_context *context) {
    for (size_t i = 0; i < context->session->graph->result_count; i++) {
        const miai_tensor *result = &context->results[i];
        twin *kept = context_twin_at(context, result->data);
        if (kept && atomic_load(&kept->is_only_on_device)) {
            kept->is_made_canonical = true;
            kept->dtype = result->dtype;
        } else if (result->data) {
            make_canonical((void *)result->data, result->dtype, tensor_bytes(result));
        }
    }
}

void outputs_deliver(miai_context *context) {
    for (size_t i = 0; i < context->session->graph->result_count; i++) {
        const destination *place = &context->destinations[i];
        if (place->used.data && !place->is_direct) {
            context->results[i].data = memcpy(place->used.data, context->results[i].data, place->used.bytes);
        }
    }
}
