#include "core/runtime/run.h"

#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/base/os/system.h"
#include "core/runtime/finite.h"
#include "core/runtime/inputs.h"

#include <string.h>

static bool lies_in(uintptr_t address, const uint8_t *buffer, size_t bytes) {
    return buffer && address - (uintptr_t)buffer < bytes;
}

miai_status context_check_data(const miai_context *context, const miai_tensor *inputs, size_t count,
                               miai_error *error) {
    if (!inputs && count > 0) {
        return error_null_data(error, "list of inputs");
    }
    for (size_t i = 0; i < count; i++) {
        uintptr_t address = (uintptr_t)inputs[i].data;
        const char *fault = NULL;
        if (shape_check(inputs[i].dtype, inputs[i].rank, inputs[i].shape, NULL, NULL) != MIAI_OK ||
            tensor_count(&inputs[i]) == 0) {
            continue;
        }
        if (address == 0) {
            fault = "has no data";
        } else if (address % miai_dtype_size(inputs[i].dtype) != 0) {
            fault = "is not aligned to its element size";
        } else if (lies_in(address, context->arena, context->arena_bytes) ||
                   lies_in(address, context->joined, context->joined_bytes)) {
            fault = "is a result of this context, which the run would overwrite; copy it first";
        }
        if (fault) {
            return error_set(error, MIAI_ERROR_USAGE, "input %zu ('%s') %s", i, inputs[i].name ? inputs[i].name : "",
                             fault);
        }
    }
    return MIAI_OK;
}

static uint8_t *buffer_at(const miai_context *context, size_t index) {
    return context->arena + context->current->plan->buffers[index].offset;
}

static void *address_of(const miai_context *context, const miai_node *node) {
    if (node->op != MIAI_OP_INPUT) {
        return buffer_at(context, node->index);
    }
    /* An empty input may come without data, but backends never see NULL. */
    const void *data = context->inputs[context->current->plan->input_positions[node->index]].data;
    return data ? (void *)data : context->arena;
}

static miai_status submit_stage(miai_context *context, const plan_stage *stage, size_t first_step, miai_error *error) {
    const plan *current = context->current->plan;
    const segment *part = stage->part;
    void **outputs = context->addresses + part->view.input_count;
    for (size_t i = 0; i < part->view.input_count; i++) {
        context->addresses[i] = address_of(context, part->reads[i]);
    }
    for (size_t i = 0; i < part->view.output_count; i++) {
        outputs[i] = address_of(context, part->writes[i]);
    }
    context->last_args = (miai_run_args){
        .inputs = (const void *const *)context->addresses,
        .outputs = outputs,
        .workspace = buffer_at(context, current->graph->node_count + (size_t)(stage - current->stages)),
        .stream = context->streams[part->backend],
        .step_seconds =
            context->step_seconds && stage->program.reports_steps ? context->step_seconds + first_step : NULL,
    };
    context->last_start = context->step_seconds ? system_seconds() : 0;
    return program_submit(&stage->program, &context->last_args, error);
}

static miai_status wait_stage(miai_context *context, const plan_stage *stage, size_t first_step, miai_error *error) {
    miai_status status = program_wait(&stage->program, &context->last_args, error);
    if (context->step_seconds && !stage->program.reports_steps) {
        context->step_seconds[first_step] = system_seconds() - context->last_start;
    }
    return status;
}

/* Copies the outputs that no stage computes, because they are an input or a constant. */
static void copy_sources(const miai_context *context, const plan *current) {
    for (size_t i = 0; i < current->graph->output_count; i++) {
        const miai_node *node = current->graph->outputs[i].node;
        if (node->input_count == 0 && miai_node_count(node) > 0) {
            memcpy(buffer_at(context, node->index), node->data ? node->data : address_of(context, node),
                   miai_node_bytes(node));
        }
    }
}

static miai_status start_plan(miai_context *context, const miai_tensor *inputs, size_t input_count, miai_error *error) {
    miai_status status = context_bind(context, inputs, input_count, error);
    if (status != MIAI_OK) {
        return status;
    }
    const plan *current = context->current->plan;
    if (context->observer.before) {
        context->observer.before(context->observer.user, context);
    }
    copy_sources(context, current);
    /* Each stage needs the one before it, so only the last is left in flight. */
    for (size_t i = 0, step = 0; status == MIAI_OK && i < current->parts.count; i++) {
        status = submit_stage(context, &current->stages[i], step, error);
        if (status == MIAI_OK && i + 1 < current->parts.count) {
            status = wait_stage(context, &current->stages[i], step, error);
        }
        step += current->stages[i].program.step_count;
    }
    return status;
}

static miai_status check_requirements(const miai_context *context, const plan *current, miai_error *error) {
    const graph *g = current->graph;
    for (size_t i = g->result_count; i < g->output_count; i++) {
        if (memchr(buffer_at(context, g->outputs[i].node->index), 0, miai_node_count(g->outputs[i].node))) {
            return error_set(error, MIAI_ERROR_INPUT, "%s: %s", context->session->source, g->outputs[i].unmet_message);
        }
    }
    return MIAI_OK;
}

static void publish_results(miai_context *context, const plan *current) {
    const graph *declared = context->session->graph;
    for (size_t i = 0, next = 0; i < declared->result_count; i++) {
        miai_tensor *result = &context->results[i];
        result->data = NULL;
        if (context->wanted[i]) {
            const miai_node *node = current->graph->outputs[next++].node;
            *result = (miai_tensor){declared->outputs[i].name, node->dtype, node->rank, {0}, NULL};
            memcpy(result->shape, node->shape, sizeof result->shape);
            result->data = buffer_at(context, node->index);
        }
    }
}

static miai_status check_finite_results(const miai_context *context, miai_error *error) {
    const miai_session *session = context->session;
    for (size_t i = 0; session->finite && i < session->graph->result_count; i++) {
        miai_error cause;
        if (session->finite[i] && context->wanted[i] && finite_check(&context->results[i], &cause) != MIAI_OK) {
            bool is_half = session->config->precision == MIAI_PRECISION_HALF;
            return error_set(
                error, MIAI_ERROR_NOT_FINITE,
                "%s: %s%s. To find the node where that starts and save a case that replays it, give the same "
                "inputs to `miai check --reproducer DIR`; a program writes them with miai_tensor_save",
                session->source, cause.message, is_half ? ", which precision full may avoid" : "");
        }
    }
    return MIAI_OK;
}

static miai_status end_plan(miai_context *context, miai_error *error) {
    const plan *current = context->current->plan;
    miai_status status = MIAI_OK;
    if (current->parts.count > 0) {
        const plan_stage *last = &current->stages[current->parts.count - 1];
        status = wait_stage(context, last, current->step_count - last->program.step_count, error);
    }
    if (status == MIAI_OK && context->observer.after) {
        context->observer.after(context->observer.user, context);
    }
    status = status == MIAI_OK ? check_requirements(context, current, error) : status;
    if (status == MIAI_OK) {
        publish_results(context, current);
    }
    return status;
}

/* ---- Batches that run in slices ---- */

/* Also fills `whole`. Inputs that do not match are left for context_bind to refuse. A profiled run is never sliced. */
static bool needs_slices(miai_context *context, const miai_tensor *inputs, size_t input_count) {
    const miai_session *session = context->session;
    miai_error unused;
    return session->slice_rows > 0 && !context->step_seconds &&
           inputs_match(session->graph, &session->input_positions, inputs, input_count, context->whole,
                        context->symbol_sizes, &unused) == MIAI_OK &&
           context->whole[0].shape[0] > session->slice_rows;
}

/* Copies a slice's results to their rows in `joined`, and points `results` at the whole batch. */
static void join_results(miai_context *context, int64_t first_row, int64_t batch) {
    const graph_output *planned = context->current->plan->graph->outputs;
    uint8_t *place = context->joined;
    for (size_t i = 0; i < context->session->graph->result_count; i++) {
        miai_tensor *result = &context->results[i];
        if (context->wanted[i]) {
            size_t bytes = tensor_bytes(result);
            memcpy(place + bytes / (size_t)result->shape[0] * (size_t)first_row, result->data, bytes);
            result->data = place;
            result->shape[0] = batch;
            place += joined_result_bytes(planned++->node, batch);
        }
    }
}

/* Fills `sliced` from `first_row` on, and returns its row count. Slices are nearly equal, with the larger ones first.
 */
static int64_t cut_slice(miai_context *context, int64_t first_row) {
    int64_t batch = context->whole[0].shape[0];
    int64_t most = context->session->slice_rows;
    int64_t slices_left = (batch - first_row + most - 1) / most;
    int64_t rows = (batch - first_row + slices_left - 1) / slices_left;
    for (size_t i = 0; i < context->session->graph->input_count; i++) {
        miai_tensor *part = &context->sliced[i];
        *part = context->whole[i];
        size_t skipped = tensor_bytes(part) / (size_t)batch * (size_t)first_row;
        part->data = skipped ? (const uint8_t *)part->data + skipped : part->data;
        part->shape[0] = rows;
    }
    return rows;
}

/* A model may declare its rows independent and still give them a size that depends on the batch. */
static miai_status check_row_shapes(const miai_context *context, bool is_first, uint64_t *first_hash,
                                    miai_error *error) {
    const graph *g = context->current->plan->graph;
    uint64_t hash = 0;
    bool has_rows = true;
    for (size_t i = 0; i < g->result_count; i++) {
        const miai_node *result = g->outputs[i].node;
        has_rows = has_rows && result->shape[0] == context->sliced[0].shape[0];
        hash = hash_bytes(result->shape + 1, sizeof result->shape - sizeof *result->shape, hash);
    }
    *first_hash = is_first ? hash : *first_hash;
    if (has_rows && hash == *first_hash) {
        return MIAI_OK;
    }
    return error_set(
        error, MIAI_ERROR_MODEL,
        "%s: metadata.miai.independent_rows is true, but the size of an output's rows depends on the batch",
        context->session->source);
}

static miai_status run_slice(miai_context *context, int64_t first_row, uint64_t *row_shapes, miai_error *error) {
    int64_t batch = context->whole[0].shape[0];
    miai_status status = start_plan(context, context->sliced, context->session->graph->input_count, error);
    status = status == MIAI_OK ? end_plan(context, error) : status;
    status = status == MIAI_OK ? check_row_shapes(context, first_row == 0, row_shapes, error) : status;
    status = status == MIAI_OK ? context_reserve_joined(context, batch, error) : status;
    if (status == MIAI_OK) {
        join_results(context, first_row, batch);
    }
    return status;
}

static miai_status run_slices(miai_context *context, miai_error *error) {
    miai_status status = MIAI_OK;
    uint64_t row_shapes = 0;
    for (int64_t done = 0, rows = 0; status == MIAI_OK && done < context->whole[0].shape[0]; done += rows) {
        rows = cut_slice(context, done);
        status = run_slice(context, done, &row_shapes, error);
    }
    return status;
}

miai_status context_bind_first_slice(miai_context *context, const miai_tensor *inputs, size_t count,
                                     miai_error *error) {
    if (!needs_slices(context, inputs, count)) {
        return context_bind(context, inputs, count, error);
    }
    (void)cut_slice(context, 0);
    return context_bind(context, context->sliced, count, error);
}

int64_t context_find_slice(miai_context *context, int64_t row) {
    int64_t first_row = 0;
    for (int64_t rows = cut_slice(context, 0); first_row + rows <= row; rows = cut_slice(context, first_row)) {
        first_row += rows;
    }
    return first_row;
}

/* ---- The API ---- */

miai_status miai_submit(miai_context *context, const miai_tensor *inputs, size_t input_count, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    miai_status status = context_check_idle(context, error);
    if (status != MIAI_OK) {
        return status;
    }
    context->state = CONTEXT_IDLE;
    status = context_check_data(context, inputs, input_count, error);
    if (status != MIAI_OK) {
        return status;
    }
    context->is_sliced = needs_slices(context, inputs, input_count);
    status = context->is_sliced ? run_slices(context, error) : start_plan(context, inputs, input_count, error);
    context->state = status == MIAI_OK ? CONTEXT_IN_FLIGHT : CONTEXT_IDLE;
    return status;
}

miai_status miai_wait(miai_context *context, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!context) {
        return error_null_argument(error, "context");
    }
    if (context->state != CONTEXT_IN_FLIGHT) {
        return error_set(error, MIAI_ERROR_USAGE, "the context has no run in flight");
    }
    context->state = CONTEXT_IDLE;
    miai_status status = context->is_sliced ? MIAI_OK : end_plan(context, error);
    status = status == MIAI_OK ? check_finite_results(context, error) : status;
    context->state = status == MIAI_OK ? CONTEXT_HAS_RESULTS : CONTEXT_IDLE;
    return status;
}

miai_status miai_run(miai_context *context, const miai_tensor *inputs, size_t input_count, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    miai_status status = miai_submit(context, inputs, input_count, error);
    return status == MIAI_OK ? miai_wait(context, error) : status;
}

const miai_tensor *miai_output(const miai_context *context, const char *name) {
    if (!context || !name || context->state != CONTEXT_HAS_RESULTS) {
        return NULL;
    }
    const graph_output *output = map_get_text(&context->session->result_positions, name);
    const miai_tensor *result = output ? &context->results[output - context->session->graph->outputs] : NULL;
    return result && result->data ? result : NULL;
}
