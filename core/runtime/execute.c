#include "core/runtime/execute.h"

#include "core/base/os/host.h"
#include "core/base/os/system.h"
#include "core/runtime/outputs.h"

#include <string.h>

/* Backends call this too, so that the callback always runs in the caller's float modes. */
static bool ask_if_cancelled(void *user) {
    const miai_context *context = user;
    if (!context->is_cancelled) {
        return false;
    }
    bool was_entered = system_pause_float_modes();
    bool is_cancelled = context->is_cancelled(context->cancel_user);
    system_resume_float_modes(was_entered);
    return is_cancelled;
}

miai_status execute_check_cancelled(miai_context *context, miai_error *error) {
    return ask_if_cancelled(context) ? program_report_cancelled(error) : MIAI_OK;
}

static void *address_of(const miai_context *context, const miai_node *node) {
    if (node->op == MIAI_OP_RUN_SEED) {
        return (void *)&context->run_seed;
    }
    if (node->op != MIAI_OP_INPUT) {
        return outputs_address(context, node);
    }
    /* An empty input may come without data, but backends never see NULL. */
    const void *data = context->running.inputs[context->current->plan->input_positions[node->index]].data;
    return data ? (void *)data : context->arena;
}

/* For each of a segment's addresses, finds the tensor that stands in for it on the device, or else readies the host's
 * memory. */
static miai_status find_tensors(miai_context *context, const plan_segment *compiled, void **tensors,
                                miai_error *error) {
    const miai_graph *view = &compiled->part->view;
    const backend *owner = compiled->program.owner;
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < view->input_count + view->output_count; i++) {
        twin *found = context_twin_at(context, context->addresses[i]);
        status = i < view->input_count ? twin_for_reading(found, owner, &tensors[i], error)
                                       : twin_for_writing(context_is_observed(context) ? NULL : found, context->session,
                                                          owner, &tensors[i], error);
    }
    return status;
}

static miai_status submit_segment(miai_context *context, const plan_segment *compiled, size_t first_step,
                                  miai_error *error) {
    const plan *current = context->current->plan;
    const segment *part = compiled->part;
    void **outputs = context->addresses + part->view.input_count;
    for (size_t i = 0; i < part->view.input_count; i++) {
        context->addresses[i] = address_of(context, part->reads[i]);
    }
    for (size_t i = 0; i < part->view.output_count; i++) {
        outputs[i] = address_of(context, part->writes[i]);
    }
    void **tensors = context->keeps_tensors ? outputs + part->view.output_count : NULL;
    miai_status status = tensors ? find_tensors(context, compiled, tensors, error) : MIAI_OK;
    if (status != MIAI_OK) {
        return status;
    }
    context->last_args = (miai_run_args){
        .inputs = (const void *const *)context->addresses,
        .outputs = outputs,
        .workspace = context->arena +
                     current->buffers[current->graph->node_count + (size_t)(compiled - current->segments)].offset,
        .stream = context->streams[part->backend],
        .step_seconds =
            context->step_seconds && compiled->program.reports_steps ? context->step_seconds + first_step : NULL,
        .is_cancelled = context->is_cancelled ? ask_if_cancelled : NULL,
        .cancel_user = context,
        .input_tensors = tensors,
        .output_tensors = tensors ? tensors + part->view.input_count : NULL,
        .step_splits =
            context->step_splits && compiled->program.reports_steps ? context->step_splits + first_step : NULL,
    };
    context->last_start = context->step_seconds ? system_seconds() : 0;
    return program_submit(&compiled->program, &context->last_args, error);
}

static miai_status wait_segment(miai_context *context, const plan_segment *compiled, size_t first_step,
                                miai_error *error) {
    miai_status status = program_wait(&compiled->program, &context->last_args, error);
    if (context->step_seconds && !compiled->program.reports_steps) {
        context->step_seconds[first_step] = system_seconds() - context->last_start;
    }
    return status;
}

/* Copies the outputs that no segment computes, because they are an input or a constant. */
static miai_status copy_sources(const miai_context *context, const plan *current, miai_error *error) {
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < current->graph->output_count; i++) {
        const miai_node *node = current->graph->outputs[i].node;
        if (node->input_count == 0 && miai_node_count(node) > 0) {
            const void *source = node->data ? node->data : address_of(context, node);
            status = context_copy(context, outputs_address(context, node), source, miai_node_bytes(node), error);
        }
    }
    return status;
}

miai_status execute_start(miai_context *context, miai_error *error) {
    const plan *current = context->current->plan;
    if (context->observer.before) {
        context->observer.before(context->observer.user, context);
    }
    miai_status status = copy_sources(context, current, error);
    /* Each segment needs the one before it, so only the last is left in flight. */
    for (size_t i = 0, step = 0; status == MIAI_OK && i < current->parts.count; i++) {
        status = execute_check_cancelled(context, error);
        status = status == MIAI_OK ? submit_segment(context, &current->segments[i], step, error) : status;
        if (status == MIAI_OK && i + 1 < current->parts.count) {
            status = wait_segment(context, &current->segments[i], step, error);
        }
        step += current->segments[i].program.step_count;
    }
    return status;
}

miai_status execute_finish(miai_context *context, miai_error *error) {
    const plan *current = context->current->plan;
    miai_status status = MIAI_OK;
    if (current->parts.count > 0) {
        const plan_segment *last = &current->segments[current->parts.count - 1];
        status = wait_segment(context, last, current->step_count - last->program.step_count, error);
    }
    if (status == MIAI_OK && context->observer.after) {
        context->observer.after(context->observer.user, context);
    }
    return status;
}
